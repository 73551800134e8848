//! The stream on which a fleet keeps its history of scores.
//!
//! It is a journal that all replicas write and read. Now and then one of them restates all that it knows, and trims
//! what it had read before it began. A new replica reads from the start; after a wipe, each restates in turn.

use std::time::Duration;

use redis::aio::MultiplexedConnection;
use tokio::time::Instant;

use super::client::LedgerError;
use crate::config::MIB;
use crate::engine::Historian;
use crate::format::quality::{read_batch, write_batch};
use crate::logging::warn_seldom;
use crate::quality::{HistoryCursor, HistoryEntry};
use crate::time::{DAY, Millis};

/// About 30 KiB of records.
const ENTRIES_A_BATCH: usize = 256;
const BATCHES_A_READ: usize = 16;
/// A round is kept short, since claims wait for the next.
const RESTATED_A_ROUND: usize = MIB / 2;
/// Changes may take this much, or half as much as a restatement, before they are replaced by one.
const LEAST_TAIL: usize = MIB;
/// One replica restates at a time. If it stops, another may begin after this long.
const TURN_MS: Millis = 10_000;
const WAIT_WHEN_FULL: Duration = Duration::from_secs(600);
const START: &str = "-";
/// The field of the item that ends a restatement. Its value is how many bytes that took.
const RESTATED: &[u8] = b"restated";

type Items = Vec<(String, (Vec<u8>, Vec<u8>))>;

pub struct HistoryStream {
    key: String,
    turn_key: String,
    /// Not the replica's name: after a restart it may need what it said before.
    teller: [u8; 8],
    /// The id of the last item read.
    read_to: Option<String>,
    untold: Vec<HistoryEntry>,
    /// Whether this replica may know something that the stream lacks.
    must_restate: bool,
    restating: Option<Restating>,
    restated_bytes: usize,
    tail_bytes: usize,
    silent_until: Option<Instant>,
}

struct Restating {
    cursor: HistoryCursor,
    /// All before this item is part of what is being restated.
    covers: Option<String>,
    bytes: usize,
}

impl HistoryStream {
    pub fn new(prefix: &str) -> Self {
        Self {
            key: format!("{prefix}scores"),
            turn_key: format!("{prefix}scores:turn"),
            teller: rand::random(),
            read_to: None,
            untold: Vec::new(),
            must_restate: false,
            restating: None,
            restated_bytes: 0,
            tail_bytes: 0,
            silent_until: None,
        }
    }

    /// The server is new to this process, or has been emptied.
    pub fn rewind(&mut self, historian: &Historian) {
        (self.read_to, self.restating, self.tail_bytes) = (None, None, 0);
        self.must_restate = historian.with(|quality| !quality.is_empty());
    }

    /// Returns whether another round should follow at once.
    pub async fn round(
        &mut self,
        connection: &mut MultiplexedConnection,
        historian: &Historian,
    ) -> Result<bool, LedgerError> {
        let has_heard_all = self.listen(connection, historian).await?;
        historian.with(|quality| quality.is_catching_up = !has_heard_all);
        match self.tell(connection, historian, has_heard_all).await {
            Ok(()) => Ok(!has_heard_all || self.restating.is_some()),
            // The budget needs the room more, and every replica still has the history.
            Err(error) if error.to_string().contains("OOM") => {
                warn_seldom!(
                    "ledger: the server is out of memory, so the history of scores is taken off it, and replicas share \
                     no scores for ten minutes; raise its maxmemory"
                );
                redis::cmd("XTRIM").arg(&self.key).arg("MAXLEN").arg(0).exec_async(connection).await?;
                (self.must_restate, self.restating) = (true, None);
                self.silent_until = Some(Instant::now() + WAIT_WHEN_FULL);
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }

    async fn listen(
        &mut self,
        connection: &mut MultiplexedConnection,
        historian: &Historian,
    ) -> Result<bool, LedgerError> {
        let from = self.read_to.as_ref().map_or(START.to_owned(), |id| format!("({id}"));
        let mut read = redis::cmd("XRANGE");
        read.arg(&self.key).arg(from).arg("+").arg("COUNT").arg(BATCHES_A_READ);
        let items: Items = read.query_async(connection).await?;
        let has_heard_all = items.len() < BATCHES_A_READ;
        historian.with(|quality| quality.is_catching_up |= !has_heard_all);
        for (id, (teller, bytes)) in items {
            self.read_to = Some(id);
            self.tail_bytes += bytes.len();
            if teller == RESTATED {
                self.restated_bytes = String::from_utf8_lossy(&bytes).parse().unwrap_or_default();
                self.tail_bytes = 0;
            } else if teller == self.teller {
            } else if let Some(entries) = read_batch(&bytes) {
                historian.with(|quality| entries.into_iter().for_each(|entry| quality.hear(entry)));
            } else {
                warn_seldom!("ledger: some scores cannot be read; does another program use keys under ledger.prefix?");
            }
        }
        Ok(has_heard_all)
    }

    async fn tell(
        &mut self,
        connection: &mut MultiplexedConnection,
        historian: &Historian,
        has_heard_all: bool,
    ) -> Result<(), LedgerError> {
        // What a failed round did not tell goes first.
        if self.untold.is_empty() {
            let (untold, overflowed) = historian.with(|quality| quality.take_untold());
            (self.untold, self.must_restate) = (untold, self.must_restate || overflowed);
        }
        if self.silent_until.is_some_and(|until| Instant::now() < until) {
            self.untold.clear();
            return Ok(());
        }
        let mut pipeline = redis::pipe();
        self.add(&mut pipeline, &self.untold);
        self.send(pipeline, connection, historian).await?;
        self.untold = Vec::new();

        let is_due = self.must_restate || self.tail_bytes > LEAST_TAIL.max(self.restated_bytes / 2);
        if self.restating.is_none() && is_due && has_heard_all {
            let mut ask = redis::cmd("SET");
            ask.arg(&self.turn_key).arg(&self.teller).arg("NX").arg("PX").arg(TURN_MS);
            if ask.query_async::<Option<String>>(connection).await?.is_some() {
                self.restating =
                    Some(Restating { cursor: HistoryCursor::default(), covers: self.read_to.clone(), bytes: 0 });
                self.must_restate = false;
            }
        }
        let Some(restating) = self.restating.take() else { return Ok(()) };
        let result = self.restate(restating, connection, historian).await;
        self.must_restate |= result.is_err();
        result
    }

    async fn restate(
        &mut self,
        mut restating: Restating,
        connection: &mut MultiplexedConnection,
        historian: &Historian,
    ) -> Result<(), LedgerError> {
        let (mut pipeline, limit) = (redis::pipe(), restating.bytes + RESTATED_A_ROUND);
        while restating.bytes < limit {
            let Some(mut slice) = historian.with(|quality| quality.restate(&mut restating.cursor)) else {
                // A pipeline runs on after an error, and nothing may be trimmed unless all was taken.
                self.send(pipeline, connection, historian).await?;
                let mut end = redis::pipe();
                end.cmd("XADD").arg(&self.key).arg("*").arg(RESTATED).arg(restating.bytes);
                if let Some(covered) = &restating.covers {
                    end.cmd("XTRIM").arg(&self.key).arg("MINID").arg(covered);
                }
                end.pexpire(&self.turn_key, 1);
                self.tail_bytes = 0;
                return self.send(end, connection, historian).await;
            };
            slice.retain(HistoryEntry::is_for_peers);
            restating.bytes += self.add(&mut pipeline, &slice);
        }
        pipeline.pexpire(&self.turn_key, TURN_MS as i64);
        self.send(pipeline, connection, historian).await?;
        self.restating = Some(restating);
        Ok(())
    }

    /// Returns how many bytes that adds.
    fn add(&self, pipeline: &mut redis::Pipeline, entries: &[HistoryEntry]) -> usize {
        let add = |batch: Vec<u8>| {
            pipeline.cmd("XADD").arg(&self.key).arg("*").arg(&self.teller).arg(&batch);
            batch.len()
        };
        entries.chunks(ENTRIES_A_BATCH).map(write_batch).map(add).sum()
    }

    async fn send(
        &self,
        mut pipeline: redis::Pipeline,
        connection: &mut MultiplexedConnection,
        historian: &Historian,
    ) -> Result<(), LedgerError> {
        if pipeline.is_empty() {
            return Ok(());
        }
        let kept = Millis::from(historian.with(|quality| quality.config().keep_days) + 1) * DAY;
        Ok(pipeline.pexpire(&self.key, kept as i64).exec_async(connection).await?)
    }
}
