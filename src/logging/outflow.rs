//! Writes the log on a thread of its own, so that a full disk or a stalled reader costs lines and nothing else.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

const WAITING_LINES: usize = 1024;
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Outflow {
    lines: SyncSender<Line>,
    lost: Arc<AtomicU64>,
}

enum Line {
    Text(Vec<u8>),
    /// Dropped when its turn comes.
    Marker(#[expect(dead_code, reason = "it is only dropped")] SyncSender<()>),
}

impl Outflow {
    pub fn to(mut target: impl Write + Send + 'static) -> Self {
        let ((lines, waiting), lost) = (mpsc::sync_channel(WAITING_LINES), Arc::new(AtomicU64::new(0)));
        let outflow = Self { lines, lost: lost.clone() };
        std::thread::spawn(move || {
            for line in waiting {
                let Line::Text(text) = line else { continue };
                if target.write_all(&text).is_err() {
                    lost.fetch_add(1, Relaxed);
                } else if let count @ 1.. = lost.swap(0, Relaxed) {
                    tracing::warn!("{count} lines of this log were lost, because it could not be written");
                }
            }
        });
        outflow
    }

    pub fn send(&self, text: Vec<u8>) {
        self.lost.fetch_add(self.lines.try_send(Line::Text(text)).is_err().into(), Relaxed);
    }

    pub fn wait_until_written(&self) {
        let (marker, reached) = mpsc::sync_channel(0);
        if self.lines.try_send(Line::Marker(marker)).is_ok() {
            let _ = reached.recv_timeout(PATIENCE);
        }
    }
}

/// Each write is a whole line.
impl Write for &Outflow {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.send(line.to_vec());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
