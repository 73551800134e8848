//! The streams on which replicas tell each other facts, decisions and reports.
//!
//! Tagged notes go on a stream of their own. The first release's stream is always read, and while a replica of that
//! release is about, it gets a copy of every note that it could understand.

use redis::aio::MultiplexedConnection;
use redis::{FromRedisValue, Pipeline, Value};

use super::client::LedgerError;
use crate::format::{self, Unreadable};
use crate::logging::warn_seldom;
use crate::record::fleet::Note;
use crate::time::{MINUTE, Millis, Wall};

/// A replica that starts, or was away, reads this far back.
pub const RETAINED: Millis = MINUTE;
const ENTRY_BYTES: usize = 32 * 1024;
/// So many are encoded between two looks at an entry's size.
const NOTES_AT_ONCE: usize = 32;
const ENTRIES_A_READ: usize = 64;
/// Each costs a command to step over. Any more are read back, and left aside.
const OWN_STEPPED_OVER: usize = 32;
const START: &str = "-";

type Entries = Vec<(String, (Vec<u8>, Vec<u8>))>;

pub struct Streams {
    tagged: Stream,
    v1: Stream,
    /// The ids of what this replica last added to `tagged`, which it need not read back.
    just_told: Vec<String>,
    has_heard_all: bool,
}

pub struct Telling<'a> {
    /// What is told again, and what is new.
    pub notes: [&'a [Note]; 2],
    /// For a replica of the first release.
    pub with_copies: bool,
    pub server_time: Wall,
}

struct Stream {
    key: String,
    /// Names this replica's entries.
    teller: Vec<u8>,
    cursor: String,
    put: fn(&[Note], &mut Vec<u8>),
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
            tagged: stream(
                "notes",
                replica.to_be_bytes().into(),
                format::ledger::put_notes,
                format::ledger::read_notes,
            ),
            // All copies go under one name, so every replica that has the originals skips them as its own.
            v1: stream("stream", b"copy".into(), put_copies, format::v1::ledger::read_notes),
            just_told: Vec::new(),
            has_heard_all: false,
        }
    }

    pub fn rewind(&mut self) {
        (self.tagged.cursor, self.v1.cursor) = (START.into(), START.into());
        self.has_heard_all = false;
    }

    /// Hands on what other replicas have said, an entry at a time, and tells these notes, all in one trip. Returns
    /// whether it has heard all.
    pub async fn talk(
        &mut self,
        connection: &mut MultiplexedConnection,
        telling: Telling<'_>,
        mut hear: impl FnMut(Vec<Note>),
    ) -> Result<bool, LedgerError> {
        let mut own = std::mem::take(&mut self.just_told);
        own.truncate(if self.has_heard_all { OWN_STEPPED_OVER } else { 0 });
        let own = Vec::from_iter(own.iter().map(|id| format!("({id}")));
        let mut pipeline = redis::pipe();
        let has_notes = telling.notes.iter().any(|notes| !notes.is_empty());
        if has_notes {
            self.add_trims(telling.server_time, &mut pipeline);
        }
        let reads = self.add_reads(&own, &mut pipeline);
        if has_notes {
            self.add_writes(telling, &mut pipeline);
        }
        let mut replies: Vec<Value> = pipeline.query_async(connection).await?;
        self.just_told = read_replies(replies.split_off(reads.min(replies.len())))?;

        let mut stretches: Vec<Entries> = read_replies(replies)?;
        let v1 = stretches.pop().unwrap_or_default();
        // What follows a stretch that was cut short is read again.
        let has_all_tagged = stretches.iter().all(|entries| self.tagged.hand_on(entries, &mut hear));
        self.has_heard_all = self.v1.hand_on(&v1, &mut hear) && has_all_tagged;
        if has_all_tagged
            && stretches.last().is_some_and(Vec::is_empty)
            && let Some(last) = own.last()
        {
            self.tagged.cursor.clone_from(last);
        }
        Ok(self.has_heard_all)
    }

    /// A full server refuses XADD, and with it any trimming that XADD was to do. Replies take its memory too, so this
    /// goes before the reads.
    fn add_trims(&self, server_time: Wall, pipeline: &mut Pipeline) {
        for Stream { key, .. } in [&self.tagged, &self.v1] {
            pipeline.cmd("XTRIM").arg(key).arg("MINID").arg(server_time.0.saturating_sub(RETAINED)).ignore();
        }
    }

    /// One for each stretch of the tagged stream around this replica's `own` entries, and one for the other stream.
    /// Returns how many.
    fn add_reads(&self, own: &[String], pipeline: &mut Pipeline) -> usize {
        let before = pipeline.len();
        let mut read = |key: &str, from: &str, to: &str| {
            pipeline.cmd("XRANGE").arg(key).arg(from).arg(to).arg("COUNT").arg(ENTRIES_A_READ);
        };
        let mut from = &self.tagged.cursor;
        for id in own {
            read(&self.tagged.key, from, id);
            from = id;
        }
        read(&self.tagged.key, from, "+");
        read(&self.v1.key, &self.v1.cursor, "+");
        pipeline.len() - before
    }

    /// Their replies are the ids of the new tagged entries.
    fn add_writes(&self, Telling { notes, with_copies, .. }: Telling<'_>, pipeline: &mut Pipeline) {
        for Stream { key, teller, put, .. } in [&self.tagged].into_iter().chain(with_copies.then_some(&self.v1)) {
            let (mut entry, mut rest) = (Vec::new(), notes.iter().flat_map(|it| it.chunks(NOTES_AT_ONCE)).peekable());
            while let Some(some) = rest.next() {
                put(some, &mut entry);
                if entry.len() >= ENTRY_BYTES || rest.peek().is_none() {
                    pipeline.cmd("XADD").arg(key).arg("*").arg(teller).arg(&entry);
                    if *key != self.tagged.key {
                        pipeline.ignore();
                    }
                    entry.clear();
                }
            }
            pipeline.pexpire(key, 2 * RETAINED as i64).ignore();
        }
    }
}

fn read_replies<T: FromRedisValue>(replies: Vec<Value>) -> Result<Vec<T>, LedgerError> {
    T::from_redis_values(replies).map_err(|_| LedgerError::Unreadable)
}

fn put_copies(notes: &[Note], out: &mut Vec<u8>) {
    notes.iter().for_each(|note| format::v1::ledger::put_note(note, out));
}

impl Stream {
    /// Returns whether these were all that had been asked for.
    fn hand_on(&mut self, entries: &Entries, hear: &mut impl FnMut(Vec<Note>)) -> bool {
        for (id, (teller, bytes)) in entries {
            self.cursor = format!("({id}");
            if *teller != self.teller {
                hear(self.decode(bytes));
            }
        }
        entries.len() < ENTRIES_A_READ
    }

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
