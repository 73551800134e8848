//! The thread that commits: as soon as someone waits, and for all the changes since the last time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::Duration;

use super::commits::Signals;
use super::writer::Writer;
use crate::clock;

/// Changes that nobody waits for, such as deliveries, are stored this often.
const UNASKED_EVERY: Duration = Duration::from_millis(200);

pub struct Writing {
    signals: Arc<Signals>,
    stopping: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

impl Writer {
    pub fn start(mut self) -> Writing {
        let (signals, stopping) = (self.signals.clone(), Arc::new(AtomicBool::new(false)));
        let stops = stopping.clone();
        let thread = std::thread::spawn(move || {
            while !stops.load(SeqCst) {
                if !self.is_busy() {
                    self.signals.wait_until_wanted(UNASKED_EVERY);
                }
                self.commit(clock::now().steady);
            }
            self.close(clock::now().steady);
        });
        Writing { signals, stopping, thread }
    }
}

impl Writing {
    /// Stores the last changes, and gives back what room it can.
    pub fn stop(self) {
        self.stopping.store(true, SeqCst);
        self.signals.want();
        let _ = self.thread.join();
    }
}
