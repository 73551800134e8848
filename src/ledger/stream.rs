//! The one stream on which replicas tell each other facts, decisions and reports.

use redis::aio::MultiplexedConnection;

use super::client::LedgerError;
use crate::logging::warn_seldom;
use crate::record::note::Note;
use crate::time::{MINUTE, Millis};

/// A replica that starts, or was away, reads this far back.
pub const RETAINED: Millis = MINUTE;
const ENTRY_BYTES: usize = 32 * 1024;
const ENTRIES_A_READ: usize = 64;
const START: &str = "-";

type Entries = Vec<(String, (Vec<u8>, Vec<u8>))>;

pub struct Stream {
    key: String,
    replica: [u8; 8],
    cursor: String,
}

impl Stream {
    pub fn new(prefix: &str, replica: u64) -> Self {
        Self { key: format!("{prefix}stream"), replica: replica.to_be_bytes(), cursor: START.into() }
    }

    pub fn rewind(&mut self) {
        self.cursor = START.into();
    }

    pub async fn tell(
        &self,
        connection: &mut MultiplexedConnection,
        notes: &[Note],
        server_time: Millis,
    ) -> Result<(), LedgerError> {
        if notes.is_empty() {
            return Ok(());
        }
        let (mut pipeline, mut entry) = (redis::pipe(), Vec::new());
        // A full server refuses XADD, and with it any trimming that XADD was to do.
        pipeline.cmd("XTRIM").arg(&self.key).arg("MINID").arg(server_time.saturating_sub(RETAINED));
        for (place, note) in notes.iter().enumerate() {
            entry = postcard::to_extend(note, entry).expect("notes encode");
            if entry.len() >= ENTRY_BYTES || place + 1 == notes.len() {
                pipeline.cmd("XADD").arg(&self.key).arg("*").arg(&self.replica).arg(&entry);
                entry.clear();
            }
        }
        Ok(pipeline.pexpire(&self.key, 2 * RETAINED as i64).exec_async(connection).await?)
    }

    /// Hands on what other replicas have said, an entry at a time. Returns whether that was all.
    pub async fn listen(
        &mut self,
        connection: &mut MultiplexedConnection,
        mut hear: impl FnMut(Vec<Note>),
    ) -> Result<bool, LedgerError> {
        let mut read = redis::cmd("XRANGE");
        read.arg(&self.key).arg(&self.cursor).arg("+").arg("COUNT").arg(ENTRIES_A_READ);
        let entries: Entries = read.query_async(connection).await?;
        for (id, (teller, bytes)) in &entries {
            self.cursor = format!("({id}");
            if *teller != self.replica {
                hear(decode(bytes));
            }
        }
        Ok(entries.len() < ENTRIES_A_READ)
    }
}

fn decode(mut bytes: &[u8]) -> Vec<Note> {
    let mut notes = Vec::new();
    while let Ok((note, rest)) = postcard::take_from_bytes(bytes) {
        notes.push(note);
        bytes = rest;
    }
    if !bytes.is_empty() {
        warn_seldom!(
            "ledger: an entry on the stream cannot be read; does another program use keys under ledger.prefix?"
        );
    }
    notes
}
