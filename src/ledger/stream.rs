//! The streams on which replicas tell each other facts, decisions and reports.
//!
//! Tagged notes go on a stream of their own. The first release's stream is always read, and while a replica of that
//! release is about, it gets a copy of every note that it could understand.

use redis::aio::MultiplexedConnection;

use super::client::LedgerError;
use crate::format::{self, Unreadable};
use crate::logging::warn_seldom;
use crate::record::fleet::Note;
use crate::time::{MINUTE, Millis, Wall};

/// A replica that starts, or was away, reads this far back.
pub const RETAINED: Millis = MINUTE;
const ENTRY_BYTES: usize = 32 * 1024;
const ENTRIES_A_READ: usize = 64;
const START: &str = "-";

type Entries = Vec<(String, (Vec<u8>, Vec<u8>))>;

pub struct Streams {
    tagged: Stream,
    v1: Stream,
}

struct Stream {
    key: String,
    /// Names this replica's entries.
    teller: Vec<u8>,
    cursor: String,
    put: fn(&Note, &mut Vec<u8>),
    read: fn(&[u8], &mut Vec<Note>) -> Result<(), Unreadable>,
}

impl Streams {
    pub fn new(prefix: &str, replica: u64) -> Self {
        let stream = |name, teller, put, read| Stream {
            key: format!("{prefix}{name}"),
            teller,
            cursor: START.into(),
            put,
            read,
        };
        Self {
            tagged: stream("notes", replica.to_be_bytes().into(), format::ledger::put_note, format::ledger::read_notes),
            // All copies go under one name, so every replica that has the originals skips them as its own.
            v1: stream("stream", b"copy".into(), format::v1::ledger::put_note, format::v1::ledger::read_notes),
        }
    }

    pub fn rewind(&mut self) {
        (self.tagged.cursor, self.v1.cursor) = (START.into(), START.into());
    }

    pub async fn tell(
        &self,
        connection: &mut MultiplexedConnection,
        notes: &[Note],
        with_copies: bool,
        server_time: Wall,
    ) -> Result<(), LedgerError> {
        if notes.is_empty() {
            return Ok(());
        }
        let mut pipeline = redis::pipe();
        for Stream { key, .. } in [&self.tagged, &self.v1] {
            // A full server refuses XADD, and with it any trimming that XADD was to do.
            pipeline.cmd("XTRIM").arg(key).arg("MINID").arg(server_time.0.saturating_sub(RETAINED));
        }
        for Stream { key, teller, put, .. } in [&self.tagged].into_iter().chain(with_copies.then_some(&self.v1)) {
            let mut entry = Vec::new();
            for (place, note) in notes.iter().enumerate() {
                put(note, &mut entry);
                if entry.len() >= ENTRY_BYTES || place + 1 == notes.len() {
                    pipeline.cmd("XADD").arg(key).arg("*").arg(teller).arg(&entry);
                    entry.clear();
                }
            }
            pipeline.pexpire(key, 2 * RETAINED as i64);
        }
        Ok(pipeline.exec_async(connection).await?)
    }

    /// Hands on what other replicas have said, an entry at a time. Returns whether that was all.
    pub async fn listen(
        &mut self,
        connection: &mut MultiplexedConnection,
        mut hear: impl FnMut(Vec<Note>),
    ) -> Result<bool, LedgerError> {
        let mut pipeline = redis::pipe();
        for stream in [&self.tagged, &self.v1] {
            pipeline.cmd("XRANGE").arg(&stream.key).arg(&stream.cursor).arg("+").arg("COUNT").arg(ENTRIES_A_READ);
        }
        let (tagged, v1): (Entries, Entries) = pipeline.query_async(connection).await?;
        for (stream, entries) in [(&mut self.tagged, &tagged), (&mut self.v1, &v1)] {
            for (id, (teller, bytes)) in entries {
                stream.cursor = format!("({id}");
                if *teller != stream.teller {
                    hear(stream.decode(bytes));
                }
            }
        }
        Ok(tagged.len().max(v1.len()) < ENTRIES_A_READ)
    }
}

impl Stream {
    fn decode(&self, bytes: &[u8]) -> Vec<Note> {
        let mut notes = Vec::new();
        if (self.read)(bytes, &mut notes).is_err() {
            warn_seldom!(
                "ledger: an entry on the stream cannot be read; does another program use keys under ledger.prefix?"
            );
        }
        notes
    }
}
