//! What the fleet remembers for longer than its replicas live: each day's spend, and each hour's demand.
//!
//! They are fields of one hash. A replica reads them, merges them into what it knows, and writes back those of which it
//! knows more. Two that write at once may undo each other, which the next exchange mends.

use std::collections::BTreeMap;

use redis::RedisResult;
use redis::aio::MultiplexedConnection;

use super::client::LedgerError;
use super::protocol::{self, GRACE, ROWS_LAST, Server};
use crate::clock;
use crate::engine::member::Member;
use crate::format::past;
use crate::logging::warn_seldom;
use crate::name::Name;
use crate::sampling::sharing::Reach;
use crate::sampling::spending::DAYS_KEPT;
use crate::sampling::today::Today;
use crate::sampling::usage::Spend;
use crate::store::Commits;
use crate::time::{DAY, Day, MINUTE, Millis, SECOND, Wall};

/// How often what may still change is exchanged, and how often everything is.
const LATEST_EVERY: Millis = 5 * SECOND;
const WHOLE_EVERY: Millis = 5 * MINUTE;

pub struct Archive {
    prefix: String,
    replica: u64,
    commits: Commits,
    /// The day and the epoch in which everything was last exchanged.
    known: Option<(Day, u64)>,
    whole_at: Millis,
    latest_at: Millis,
    /// This replica's rows of yesterday, as the ledger has them.
    stated: BTreeMap<Option<Name>, Spend>,
}

/// A full server refuses writes until the round goes on to trim its streams. The next exchange makes up for them.
fn unless_refused<T>(result: RedisResult<T>) -> Result<Option<T>, LedgerError> {
    match result {
        Err(error) if !error.is_io_error() && !error.is_unrecoverable_error() => {
            warn_seldom!("ledger: the month's books cannot be written: {error}");
            Ok(None)
        }
        result => Ok(Some(result?)),
    }
}

impl Archive {
    pub fn new(prefix: &str, replica: u64, commits: Commits) -> Self {
        Self {
            prefix: prefix.to_owned(),
            replica,
            commits,
            known: None,
            whole_at: 0,
            latest_at: 0,
            stated: BTreeMap::new(),
        }
    }

    /// Until it does, this replica cannot tell what the month has left for that day.
    pub fn knows(&self, day: Day) -> bool {
        self.known.is_some_and(|(known, _)| known == day)
    }

    /// Has the next round exchange the latest figures, whenever the last one did.
    pub fn hurry(&mut self) {
        self.latest_at = 0;
    }

    pub async fn exchange_if_due(
        &mut self,
        connection: &mut MultiplexedConnection,
        member: &Member,
        server: Server,
    ) -> Result<(), LedgerError> {
        let today = member.today(clock::now());
        // In a new epoch, the others are writing back what they know for as long as nothing is granted.
        let whole = self.known != Some((today.day, server.epoch))
            || self.whole_at.abs_diff(server.epoch_began()) < GRACE
            || self.whole_at.abs_diff(server.time) >= WHOLE_EVERY;
        if !whole && self.latest_at.abs_diff(server.time) < LATEST_EVERY {
            return Ok(());
        }
        let (key, reach) = (format!("{}past", self.prefix), member.reach(whole));
        let stored = self.read(connection, member, &key, &reach).await?;
        // Rows that were lost in a wipe are written back only for the running day.
        if server.epoch_began() < today.starts.0 {
            self.exchange_yesterday(connection, member, today, server, whole).await?;
        }
        let mut fields = past::encode(&member.past(&reach));
        fields.retain(|(name, bytes)| stored.get(name) != Some(bytes));
        if !fields.is_empty() {
            self.commits.barrier().await?;
            let mut write = redis::pipe();
            write.cmd("HSET").arg(&key).arg(fields).pexpire(&key, (Millis::from(DAYS_KEPT) * DAY) as i64);
            unless_refused(write.exec_async(connection).await)?;
        }
        self.latest_at = server.time;
        if whole {
            (self.known, self.whole_at) = (Some((today.day, server.epoch)), server.time);
        }
        Ok(())
    }

    /// Hands the fields to the engine, and returns their bytes.
    async fn read(
        &self,
        connection: &mut MultiplexedConnection,
        member: &Member,
        key: &str,
        reach: &Reach,
    ) -> Result<BTreeMap<String, Vec<u8>>, LedgerError> {
        let names = past::field_names(reach);
        let values: Vec<Option<Vec<u8>>> = redis::cmd("HMGET").arg(key).arg(&names).query_async(connection).await?;
        let stored =
            BTreeMap::from_iter(names.into_iter().zip(values).filter_map(|(name, bytes)| Some((name, bytes?))));
        let mut theirs = Default::default();
        if stored.values().filter(|bytes| past::decode(bytes, &mut theirs).is_err()).count() > 0 {
            warn_seldom!(
                "ledger: a part of the month's books cannot be read; does another program use keys under ledger.prefix?"
            );
        }
        member.take_past(theirs, reach);
        Ok(stored)
    }

    /// Costs come, and reservations end, after their day has.
    async fn exchange_yesterday(
        &mut self,
        connection: &mut MultiplexedConnection,
        member: &Member,
        today: Today,
        server: Server,
        whole: bool,
    ) -> Result<(), LedgerError> {
        let (day, replica) = (today.day.saturating_sub(1), self.replica.to_be_bytes());
        if whole {
            self.stated.clear();
        }
        let mut own = member.own_spend(day);
        own.retain(|(scope, spend)| self.stated.get(scope) != Some(spend));
        if own.is_empty() {
            return Ok(());
        }
        self.commits.barrier().await?;
        let mut calls = redis::pipe();
        for (scope, spend) in &own {
            let key = protocol::spend_key(&self.prefix, day, scope.as_ref());
            if *spend != Spend::default() {
                calls.hset(&key, &replica, protocol::closed_row(scope.as_ref(), *spend, server.time)).ignore();
                calls.pexpire(&key, ROWS_LAST as i64).ignore();
            }
            calls.hgetall(&key);
        }
        let all_rows = calls.query_async::<Vec<BTreeMap<Vec<u8>, Vec<u8>>>>(connection).await;
        let Some(all_rows) = unless_refused(all_rows)? else { return Ok(()) };
        let mut heard = Vec::new();
        for ((scope, _), rows) in own.iter().zip(all_rows) {
            let mut others = Spend::default();
            for (_, row) in rows.iter().filter(|(owner, _)| **owner != replica) {
                others = others.plus(protocol::read_row(row, scope.as_ref()).ok_or(LedgerError::Unreadable)?.spend);
            }
            heard.push((scope.clone(), others));
        }
        member.hear_spend(day, heard, Wall(server.time));
        self.stated.extend(own);
        Ok(())
    }
}
