//! The call that settles claims and shares spend, and all that this replica would restore after a wipe.

use std::collections::{BTreeMap, VecDeque};

use redis::aio::MultiplexedConnection;
use redis::{Script, ScriptInvocation};

use super::client::LedgerError;
use super::protocol::{self, Reply, scope_name};
use crate::engine::Engine;
use crate::engine::fleet::{Answer, Pending, Standing};
use crate::name::Name;
use crate::record::Claim;
use crate::sampling::figures::Share;
use crate::sampling::money::Money;
use crate::sampling::pacing::Peers;
use crate::sampling::verdict::Cause;
use crate::time::{self, Day, MINUTE, Millis, SECOND};

/// A replica silent for this long no longer adds to the demand; its spend stays.
const SILENT: Millis = 5 * SECOND;

pub struct Books {
    script: Script,
    prefix: String,
    replica: u64,
    epoch: u64,
    rounds: u64,
    pub server_time: Millis,
    /// The server may lack what is kept below.
    pub restoring: bool,
    day: Day,
    /// The other replicas' rows as last seen, by scope and owner.
    rows: BTreeMap<(Option<Name>, Vec<u8>), Vec<u8>>,
    /// The last minute's slots: when, in which scope, and for which record.
    slots: VecDeque<(Millis, Option<Name>, Vec<u8>)>,
    /// When every app's figures were last exchanged.
    apps_told: Millis,
}

impl Books {
    pub fn new(prefix: &str, replica: u64) -> Self {
        let (script, prefix) = (Script::new(include_str!("round.lua")), prefix.to_owned());
        let (rows, slots) = Default::default();
        Self {
            script,
            prefix,
            replica,
            epoch: 0,
            rounds: 0,
            server_time: 0,
            restoring: false,
            day: 0,
            rows,
            slots,
            apps_told: 0,
        }
    }

    /// Has the next call carry every app's figures, which otherwise go once a second.
    pub fn tell_every_app(&mut self) {
        self.apps_told = 0;
    }

    /// Returns an answer for each claim, or none if they must be made again.
    pub async fn call(
        &mut self,
        connection: &mut MultiplexedConnection,
        engine: &Engine,
        mut standing: Standing,
        claims: &[Pending],
    ) -> Result<Vec<Answer>, LedgerError> {
        if standing.day != self.day {
            (self.day, self.apps_told) = (standing.day, 0);
            self.rows.clear();
        }
        let tells_all = self.restoring || self.server_time.abs_diff(self.apps_told) >= SECOND;
        let is_claimed =
            |app: &Name| claims.iter().flat_map(|pending| &pending.claim.ticket).any(|ticket| ticket.scope == *app);
        standing.shares.retain(|share| tells_all || share.scope.as_ref().is_none_or(is_claimed));

        let (epoch, rounds, server_time, figures, answers): Reply =
            self.invocation(engine, &standing, claims).invoke_async(connection).await?;
        let wall = time::now();
        engine.follow_ledger_clock(server_time as i64 - wall as i64, wall);
        self.restoring = epoch != self.epoch;
        (self.epoch, self.rounds, self.server_time) = (epoch, rounds, server_time);
        if self.restoring {
            return Ok(Vec::new());
        }
        self.apps_told = if tells_all { server_time } else { self.apps_told };
        self.take_figures(engine, &standing.shares, figures).ok_or(LedgerError::Unreadable)?;
        let read = |(bytes, Pending { claim, .. }): (&Vec<u8>, &Pending)| {
            let answer = protocol::read_answer(bytes, self.replica, claim)?;
            self.keep_slots(claim, &answer, &standing.shares);
            Some(answer)
        };
        answers.iter().zip(claims).map(read).collect::<Option<_>>().ok_or(LedgerError::Unreadable)
    }

    fn invocation(&self, engine: &Engine, standing: &Standing, claims: &[Pending]) -> ScriptInvocation<'_> {
        let policy = engine.policy();
        let waits = policy.patience.unwrap_or(0) + MINUTE;
        let mut call = self.script.key(format!("{}epoch", self.prefix));
        call.arg(&self.prefix).arg(&self.replica.to_be_bytes()).arg(self.epoch).arg(self.rounds).arg(standing.day);
        call.arg(time::millis(policy.records.max_age) + waits).arg(time::millis(policy.records.idle) + 2 * waits);
        call.arg(time::millis(policy.sampling.conversation_idle).max(1));

        let (rows, slots) = if self.restoring { (self.rows.len(), self.slots.len()) } else { (0, 0) };
        call.arg(rows);
        for ((scope, owner), row) in self.rows.iter().take(rows) {
            call.arg(scope_name(scope.as_ref())).arg(owner).arg(row);
        }
        call.arg(slots);
        for (at, scope, record) in self.slots.iter().take(slots) {
            call.arg(scope_name(scope.as_ref())).arg(at).arg(record);
        }
        call.arg(standing.shares.len());
        standing.shares.iter().for_each(|share| protocol::put_share(&mut call, share, standing.unbudgeted));
        call.arg(claims.len());
        claims.iter().for_each(|Pending { claim, .. }| {
            protocol::put_claim(&mut call, claim, app_share(claim, &standing.shares))
        });
        call
    }

    fn take_figures(&mut self, engine: &Engine, shares: &[Share], figures: Vec<(Vec<u8>, Vec<Vec<u8>>)>) -> Option<()> {
        let (mut scopes, mut unbudgeted) = (Vec::new(), Money::ZERO);
        for (share, (pace, rows)) in shares.iter().zip(figures) {
            let mut peers = Peers { pace: Some(postcard::from_bytes(&pace).ok()?), ..Peers::default() };
            for [owner, bytes] in rows.as_chunks().0 {
                let row = protocol::read_row(bytes)?;
                peers.spend = peers.spend.plus(row.spend);
                if row.at + SILENT > self.server_time {
                    peers.demand = peers.demand.plus(row.demand);
                }
                unbudgeted += if share.scope.is_none() { row.unbudgeted } else { Money::ZERO };
                self.rows.insert((share.scope.clone(), owner.clone()), bytes.clone());
            }
            scopes.push((share.scope.clone(), peers));
        }
        engine.set_peers(self.day, scopes, unbudgeted);
        Some(())
    }

    fn keep_slots(&mut self, claim: &Claim, answer: &Answer, shares: &[Share]) {
        self.slots.drain(..self.slots.partition_point(|(at, ..)| at + MINUTE < self.server_time));
        let took_overall = match answer {
            _ if !claim.ticket.as_ref().is_some_and(|ticket| ticket.needs_slot) => return,
            Answer::Stands => true,
            Answer::Refused(Cause::Budget { of_app, .. }) => !of_app,
            _ => return,
        };
        let places = [Some(app_share(claim, shares)).filter(|place| *place > 0), took_overall.then_some(0)];
        for share in
            places.into_iter().flatten().map(|place| &shares[place]).filter(|share| share.limits.throttle.is_some())
        {
            self.slots.push_back((self.server_time, share.scope.clone(), protocol::record_name(claim)));
        }
    }
}

/// Shares are in order, the overall one first.
fn app_share(claim: &Claim, shares: &[Share]) -> usize {
    let app = claim.ticket.as_ref().map(|ticket| &ticket.scope);
    shares.binary_search_by_key(&app, |share| share.scope.as_ref()).unwrap_or(0)
}
