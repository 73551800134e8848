//! The call that settles claims and shares spend, and all that this replica would restore after a wipe.

use std::collections::{BTreeMap, VecDeque};

use redis::aio::MultiplexedConnection;
use redis::{Script, ScriptInvocation};

use super::client::LedgerError;
use super::protocol::{self, Reply, Row, Server, scope_name};
use crate::clock;
use crate::engine::fleet::Pending;
use crate::engine::member::{Answer, Member, Statement};
use crate::format::v1;
use crate::name::Name;
use crate::record::fleet::Claim;
use crate::sampling::money::Money;
use crate::sampling::pacing::{Class, Peers};
use crate::sampling::shape::Hour;
use crate::sampling::sharing::Contribution;
use crate::sampling::usage::Spend;
use crate::sampling::verdict::Cause;
use crate::sampling::versions::Mix;
use crate::time::{self, Day, HOUR, MINUTE, Millis, SECOND, Wall};

/// A replica silent for this long no longer adds to the demand; its spend stays.
const SILENT: Millis = 5 * SECOND;
/// A replica of the first release that has been silent for this long is gone, and not just restarting.
const GONE: Millis = 10 * MINUTE;

pub struct Exchange {
    script: Script,
    prefix: String,
    replica: u64,
    epoch: u64,
    rounds: u64,
    pub server_time: Wall,
    /// When a replica that cannot read tagged notes last wrote a row.
    v1_seen: Option<Wall>,
    /// The server may lack what is kept below.
    pub restoring: bool,
    day: Day,
    /// The other replicas' rows as last seen, by scope and owner.
    rows: BTreeMap<(Option<Name>, Vec<u8>), Vec<u8>>,
    /// The last minute's slots: when, in which scope, and for which record.
    slots: VecDeque<(Wall, Option<Name>, Vec<u8>)>,
    /// When every app's figures were last exchanged.
    apps_told: Option<Wall>,
    overrun_told: Money,
}

impl Exchange {
    pub fn new(prefix: &str, replica: u64) -> Self {
        let script = include_str!("round.lua");
        #[cfg(test)]
        let script = &super::tests::with_settable_clock(script);
        let (script, prefix) = (Script::new(script), prefix.to_owned());
        let (rows, slots) = Default::default();
        Self {
            script,
            prefix,
            replica,
            epoch: 0,
            rounds: 0,
            server_time: Wall::default(),
            v1_seen: None,
            restoring: false,
            day: 0,
            rows,
            slots,
            apps_told: None,
            overrun_told: Money::ZERO,
        }
    }

    pub fn has_v1_peer(&self) -> bool {
        self.v1_seen.is_some_and(|seen| seen.0 + GONE > self.server_time.0)
    }

    /// `None` until it has answered.
    pub fn server(&self) -> Option<Server> {
        (self.epoch != 0).then_some(Server { time: self.server_time.0, epoch: self.epoch })
    }

    /// Whether the next call is to carry every app's figures, and not only those of its claims. A new `overrun` must
    /// stop its app at once.
    pub fn tells_every_app(&self, day: Day, overrun: Money) -> bool {
        self.restoring
            || overrun != self.overrun_told
            || day != self.day
            || self.apps_told.is_none_or(|told| self.server_time.0.abs_diff(told.0) >= SECOND)
    }

    /// Has the next call carry every app's figures, which otherwise go once a second.
    pub fn tell_every_app(&mut self) {
        self.apps_told = None;
    }

    /// Returns an answer for each claim, or none if they must be made again.
    pub async fn call(
        &mut self,
        connection: &mut MultiplexedConnection,
        member: &Member,
        statement: Statement,
        claims: &[Pending],
        may_grant: bool,
    ) -> Result<Vec<Answer>, LedgerError> {
        if statement.today.day != self.day {
            (self.day, self.apps_told) = (statement.today.day, None);
            self.rows.clear();
        }
        let (epoch, rounds, server_time, figures, answers): Reply =
            self.invocation(member, &statement, claims, may_grant).invoke_async(connection).await?;
        let server_time = Wall(server_time);
        member.follow_ledger_clock(server_time, clock::now().wall);
        self.restoring = epoch != self.epoch;
        (self.epoch, self.rounds, self.server_time) = (epoch, rounds, server_time);
        if self.restoring {
            return Ok(Vec::new());
        }
        self.apps_told = if statement.has_every_app { Some(server_time) } else { self.apps_told };
        self.overrun_told = statement.contributions[0].spend.overrun;
        self.take_figures(member, &statement.contributions, figures).ok_or(LedgerError::Unreadable)?;
        let read = |(bytes, Pending { claim, .. }): (&Vec<u8>, &Pending)| {
            let answer = protocol::read_answer(bytes, self.replica, claim)?;
            self.keep_slots(claim, &answer, &statement.contributions);
            Some(answer)
        };
        answers.iter().zip(claims).map(read).collect::<Option<_>>().ok_or(LedgerError::Unreadable)
    }

    fn invocation(
        &self,
        member: &Member,
        statement: &Statement,
        claims: &[Pending],
        may_grant: bool,
    ) -> ScriptInvocation<'_> {
        let policy = member.policy();
        let waits = policy.company.patience() + MINUTE;
        let mut call = self.script.key(format!("{}epoch", self.prefix));
        call.arg(&self.prefix).arg(&self.replica.to_be_bytes()).arg(self.epoch).arg(self.rounds);
        let today = statement.today;
        call.arg(today.day).arg(today.starts.0).arg(if may_grant { today.ends.0 } else { 0 });
        call.arg(time::millis(policy.records.max_age) + waits).arg(time::millis(policy.records.idle) + 2 * waits);
        call.arg(time::millis(policy.sampling.conversation_idle).max(1));

        let (rows, slots) = if self.restoring { (self.rows.len(), self.slots.len()) } else { (0, 0) };
        call.arg(rows);
        for ((scope, owner), row) in self.rows.iter().take(rows) {
            call.arg(scope_name(scope.as_ref())).arg(owner).arg(row);
        }
        call.arg(slots);
        for (at, scope, record) in self.slots.iter().take(slots) {
            call.arg(scope_name(scope.as_ref())).arg(at.0).arg(record);
        }
        call.arg(statement.contributions.len());
        statement
            .contributions
            .iter()
            .for_each(|contribution| protocol::put_contribution(&mut call, contribution, statement.unbudgeted));
        call.arg(claims.len());
        claims.iter().for_each(|Pending { claim, .. }| {
            protocol::put_claim(&mut call, claim, app_place(claim, &statement.contributions))
        });
        call
    }

    fn take_figures(
        &mut self,
        member: &Member,
        contributions: &[Contribution],
        figures: Vec<(Vec<u8>, Vec<Vec<u8>>)>,
    ) -> Option<()> {
        let (mut scopes, mut unbudgeted, hour) = (Vec::new(), Money::ZERO, contributions.first()?.asked.0);
        for (Contribution { scope, .. }, (pace, owned)) in contributions.iter().zip(figures) {
            let mut rows = Vec::new();
            for [owner, bytes] in owned.as_chunks().0 {
                let row = protocol::read_row(bytes, scope.as_ref())?;
                self.v1_seen = self.v1_seen.max((!row.tail.reads_tagged_notes).then_some(row.at));
                unbudgeted += if scope.is_none() { row.tail.unbudgeted } else { Money::ZERO };
                self.rows.insert((scope.clone(), owner.clone()), bytes.clone());
                rows.push(row);
            }
            let peers = Peers { pace: Some(v1::ledger::read_pace(&pace).ok()?), ..self.peers(&rows, hour) };
            scopes.push((scope.clone(), rows.iter().fold(Spend::default(), |sum, row| sum.plus(row.spend)), peers));
        }
        member.set_peers((self.day, hour), scopes, unbudgeted, self.server_time);
        Some(())
    }

    fn peers(&self, rows: &[Row], hour: Hour) -> Peers {
        let live = || rows.iter().filter(|row| row.at.0 + SILENT > self.server_time.0).map(|row| &row.tail);
        let counted = rows.iter().filter(|row| row.tail.asked.0 == hour).map(|row| row.tail.asked.1);
        // The first release tells only its present demand, which must stand for all of the hour so far.
        let seconds = (self.server_time.0 % HOUR / SECOND) as f64;
        let guessed = live().filter(|tail| !tail.reads_tagged_notes).map(|tail| tail.demand.times(seconds).nanos);
        Peers {
            demand: live().fold(Default::default(), |sum, tail| tail.demand.plus(sum)),
            asked: counted.chain(guessed).fold([0.0; 2], |sum, more| [sum[0] + more[0], sum[1] + more[1]]),
            mix: Mix::joined(live().map(|tail| (&tail.mix, tail.demand.slots[Class::Paced as usize]))),
            pace: None,
        }
    }

    fn keep_slots(&mut self, claim: &Claim, answer: &Answer, contributions: &[Contribution]) {
        self.slots.drain(..self.slots.partition_point(|(at, ..)| at.0 + MINUTE < self.server_time.0));
        let took_overall = match answer {
            _ if !claim.ticket.as_ref().is_some_and(|ticket| ticket.needs_slot) => return,
            Answer::Stands => true,
            Answer::Refused(Cause::Budget { of_app, .. }) => !of_app,
            _ => return,
        };
        let places = [Some(app_place(claim, contributions)).filter(|place| *place > 0), took_overall.then_some(0)];
        for contribution in places
            .into_iter()
            .flatten()
            .map(|place| &contributions[place])
            .filter(|contribution| contribution.throttle.is_some())
        {
            self.slots.push_back((self.server_time, contribution.scope.clone(), protocol::record_name(claim)));
        }
    }
}

/// Contributions are in order, the overall one first.
fn app_place(claim: &Claim, contributions: &[Contribution]) -> usize {
    let app = claim.ticket.as_ref().map(|ticket| &ticket.scope);
    contributions.binary_search_by_key(&app, |contribution| contribution.scope.as_ref()).unwrap_or(0)
}
