//! From an open record to its decision, and out to the exporters.

use super::fate::{ClosedBy, Fate, Memo, Outcome};
use super::key::Key;
use super::note::Notice;
use super::open::{Basis, Open};
use super::output::{Decision, Filed, Output};
use super::policy::Policy;
use super::shard::Shard;
use super::spans::Spans;
use super::table::{NEVER, Place};
use crate::export::route::Release;
use crate::export::stamp::DecisionSpan;
use crate::name::Name;
use crate::otlp::scan::NO_PARENT;
use crate::sampling::draw::draw;
use crate::sampling::gate::{Candidate, Ticket};
use crate::sampling::rules::{Facts, Rating};
use crate::sampling::verdict::Verdict;
use crate::time::{Millis, SECOND};

/// A record that has closed, and needs a verdict. It is valid while its shard stays locked.
#[derive(Clone, Copy)]
pub struct Closed {
    place: Place,
    closed_by: ClosedBy,
}

/// A question for a fleet's ledger.
#[derive(Debug, Clone)]
pub struct Claim {
    /// How the record ends if nothing refuses it and no other replica has decided.
    pub memo: Memo,
    /// `None` when it failed sampling here, and only asks whether another replica chose it.
    pub ticket: Option<Ticket>,
    /// When to stop waiting for the ledger.
    pub give_up: Millis,
    /// The id as given, when a caller is asking.
    pub asked_as: Option<Box<str>>,
}

pub enum Settlement {
    Ours(Verdict),
    Theirs(Memo),
}

impl Shard {
    /// Closes up to `limit` records that are due. Those that need no verdict are dealt with here.
    pub fn close_due(
        &mut self,
        policy: &Policy,
        now: Millis,
        ledger_is_current: bool,
        limit: usize,
        out: &mut Output,
    ) -> Vec<Closed> {
        let mut closed = Vec::new();
        for _ in 0..limit {
            let Some(place) = self.open.pop_due(now) else { break };
            let head = &self.open[place].head;
            let (deadline, closed_by) = head.closes(policy);
            let give_up = deadline + policy.patience.unwrap_or(0);
            // Without the other replicas' facts, a rule that would choose the record might not be seen to match.
            let needs_ledger = || {
                head.may_be_chosen() && (head.app.is_none() || policy.sampling.app_rate(head.app.as_deref()).is_some())
            };
            if !ledger_is_current && now < give_up && needs_ledger() && closed_by != ClosedBy::MaxSize {
                self.open.set_deadline(place, give_up.min(now + SECOND / 2));
            } else {
                closed.extend(self.close(place, closed_by, policy, now, out));
            }
        }
        closed
    }

    /// Closes a record before it is due.
    pub fn close_early(
        &mut self,
        key: Key,
        closed_by: ClosedBy,
        policy: &Policy,
        now: Millis,
        out: &mut Output,
    ) -> Option<Closed> {
        let place = self.open.find(key).filter(|place| !self.open[*place].head.claimed)?;
        if self.open[place].head.defers() && self.open[place].spans.held().is_empty() {
            // Another replica will decide, and nothing here waits for that.
            self.dissolve(place, out);
            return None;
        }
        self.open.set_deadline(place, NEVER);
        self.close(place, closed_by, policy, now, out)
    }

    /// Each record that could be closed early: its key, app, opening time and memory, and whether its
    /// spans wait for another replica to decide.
    pub fn census(&self) -> impl Iterator<Item = (Key, Option<&Name>, Millis, usize, bool)> {
        let waiting = self.open.iter().filter(|(_, open)| !open.head.claimed);
        waiting.map(|(_, open)| {
            (
                open.head.key,
                open.head.app(),
                open.head.opened,
                open.bytes(),
                open.head.defers() && !open.spans.held().is_empty(),
            )
        })
    }

    fn close(
        &mut self,
        place: Place,
        closed_by: ClosedBy,
        policy: &Policy,
        now: Millis,
        out: &mut Output,
    ) -> Option<Closed> {
        let open = &self.open[place];
        let (head, closed) = (&open.head, Closed { place, closed_by });
        if head.tops.is_empty() {
            // Only other replicas had its spans.
            let held = self.dissolve(place, out).into_held();
            policy.routes.unjudged(None, held, &mut out.items);
            return None;
        }
        let answered = (head.basis == Basis::Answered).then(|| self.remembered.record(head.key)).flatten();
        if let Some(Fate { app, outcome: Outcome::Decided { verdict, ours, .. } }) = answered.map(|memo| &*memo.fate) {
            let outcome = Outcome::Decided { verdict: verdict.clone(), closed_by: Some(closed_by), ours: *ours };
            let fate = Fate { app: app.as_ref().or(head.app()).cloned(), outcome };
            self.finish(place, fate, policy, now, out);
            return None;
        }
        let matching = &policy.records.matching;
        if *matching == Default::default() {
            return Some(closed);
        }
        let facts = open.facts(policy);
        if matching.holds(&facts) {
            return Some(closed);
        }
        let awaits_llm = !facts.llm && matching.holds(&Facts { llm: true, ..facts });
        let fate = Fate { app: head.app().cloned(), outcome: Outcome::Outside { awaits_llm } };
        self.finish(place, fate, policy, now, out);
        None
    }

    pub fn candidate<'a>(&'a self, closed: Closed, policy: &'a Policy) -> Candidate<'a> {
        let open = &self.open[closed.place];
        let (head, facts) = (&open.head, open.facts(policy));
        let rate = |rating: &Option<Rating<'_>>| rating.map_or(1.0, |rating| rating.rate);
        let current = policy.sampling.rate(&facts);
        // A reload may lower an open record's rate, and never raises it.
        let lower =
            policy.superseded(head.generation).map(|old| old.rate(&facts)).filter(|old| rate(old) < rate(&current));
        Candidate {
            record: head.key.id,
            app: head.app(),
            draw: head.draw,
            by_conversation: head.basis == Basis::Conversation,
            rating: lower.unwrap_or(current),
            ceiling: head.ceiling,
            evaluators: policy.routes.evaluators(head.app()),
        }
    }

    /// When its root ended, in nanoseconds.
    pub fn ended(&self, closed: Closed) -> u64 {
        self.open[closed.place].head.top().map_or(0, |top| top.end)
    }

    /// Whether another replica may have chosen the record on facts that never reached this one.
    pub fn may_be_chosen_elsewhere(&self, closed: Closed) -> bool {
        let head = &self.open[closed.place].head;
        !head.has_root() && head.may_be_chosen()
    }

    pub fn decide(&mut self, closed: Closed, verdict: Verdict, policy: &Policy, now: Millis, out: &mut Output) {
        let head = &self.open[closed.place].head;
        let id = head.key.id;
        let outcome = Outcome::Decided { verdict, closed_by: Some(closed.closed_by), ours: true };
        let (memo, stated_id) = self.finish(closed.place, Fate { app: head.app().cloned(), outcome }, policy, now, out);
        out.decisions.push(Decision { id, stated_id, fate: memo.fate });
    }

    /// Leaves a closed record to wait for the ledger. Spans that come meanwhile still join it.
    pub fn claim(
        &mut self,
        closed: Closed,
        verdict: Verdict,
        ticket: Option<Ticket>,
        policy: &Policy,
        now: Millis,
    ) -> Claim {
        let head = &mut self.open[closed.place].head;
        head.claimed = true;
        let give_up = head.closes(policy).0.min(now) + policy.patience.unwrap_or(0);
        let outcome = Outcome::Decided { verdict, closed_by: Some(closed.closed_by), ours: true };
        let fate = Fate { app: head.app().cloned(), outcome };
        let (key, draw, root) = (head.key, head.draw, head.top().map_or(NO_PARENT, |top| top.id));
        Claim { memo: self.new_memo(key, draw, root, fate, now), ticket, give_up, asked_as: None }
    }

    /// Whether a claim still needs an answer: another replica's decision may have come first.
    pub fn awaits(&self, claim: &Claim) -> bool {
        let key = claim.memo.key;
        match claim.asked_as {
            Some(_) => self.answer(key).is_none(),
            None => self.open.find(key).is_some_and(|place| self.open[place].head.claimed),
        }
    }

    /// For a claim that it [awaits](Self::awaits).
    pub fn settle(&mut self, claim: Claim, settlement: Settlement, policy: &Policy, now: Millis, out: &mut Output) {
        let key = claim.memo.key;
        match (settlement, claim.asked_as, claim.memo.fate.closed_by()) {
            (Settlement::Theirs(memo), ..) => self.take_memo(memo, policy, now, out),
            (Settlement::Ours(verdict), Some(id), _) => {
                let fate = Fate {
                    app: claim.memo.fate.app.clone(),
                    outcome: Outcome::Decided { verdict, closed_by: None, ours: true },
                };
                let memo = self.new_memo(key, claim.memo.draw, NO_PARENT, fate, now);
                out.decisions.push(Decision { id: key.id, stated_id: Some(id), fate: memo.fate.clone() });
                self.bind_to_answer(&memo, policy, out);
                self.announce(memo, policy, out);
            }
            (Settlement::Ours(verdict), None, closed_by) => {
                if let (Some(place), Some(closed_by)) = (self.open.find(key), closed_by) {
                    self.decide(Closed { place, closed_by }, verdict, policy, now, out);
                }
            }
        }
    }

    pub fn answer(&self, key: Key) -> Option<&Verdict> {
        self.remembered.record(key)?.fate.verdict()
    }

    /// For a caller that asks before the record's spans have closed, or with no spans at all.
    pub fn candidate_asked<'a>(
        &self,
        key: Key,
        id: &str,
        app: Option<&'a Name>,
        salt: &str,
        policy: &'a Policy,
    ) -> Candidate<'a> {
        // Payload that was dropped on the strength of a draw cannot come back, so that draw stands.
        let head = self.open.find(key).map(|place| &self.open[place].head).filter(|head| head.basis >= Basis::Record);
        Candidate {
            record: key.id,
            app,
            draw: head.map_or_else(|| draw(salt.as_bytes(), id.as_bytes()), |head| head.draw),
            by_conversation: head.is_some_and(|head| head.basis == Basis::Conversation),
            rating: policy.sampling.rate_by_app(app.map(|app| &**app)),
            ceiling: head.map_or(1.0, |head| head.ceiling),
            evaluators: 0,
        }
    }

    pub fn claim_asked(
        &mut self,
        key: Key,
        id: &str,
        candidate: &Candidate<'_>,
        verdict: Verdict,
        now: Millis,
    ) -> Claim {
        let fate =
            Fate { app: candidate.app.cloned(), outcome: Outcome::Decided { verdict, closed_by: None, ours: true } };
        let memo = self.new_memo(key, candidate.draw, NO_PARENT, fate, now);
        Claim { memo, ticket: None, give_up: now, asked_as: Some(id.into()) }
    }

    fn bind_to_answer(&mut self, memo: &Memo, policy: &Policy, out: &mut Output) {
        let Some(place) = self.open.find(memo.key) else { return };
        self.edit_open(place, policy, out, |open, _, _, out| {
            open.head.answer_with(memo);
            open.head.claimed = false;
            file_waiting(open, Some(memo), out);
        });
    }

    /// Follows what another replica has decided or found.
    pub fn take_memo(&mut self, memo: Memo, policy: &Policy, now: Millis, out: &mut Output) {
        let known = self.remembered.record(memo.key).filter(|known| known.fate.verdict().is_some());
        let mut fate = memo.fate.for_peers();
        if let Some(known) = known.filter(|_| fate.is_of_record()) {
            // What this replica has acted on stands; only the closing and the root can be news.
            if !known.fate.awaits_spans() && known.root == memo.root || fate.awaits_spans() {
                return;
            }
            let closed_by = known.fate.closed_by().or(fate.closed_by());
            fate = Fate::clone(&known.fate);
            if let Outcome::Decided { closed_by: unknown, .. } = &mut fate.outcome {
                *unknown = closed_by;
            }
        }
        let mut memo = self.new_memo(memo.key, memo.draw, memo.root, fate, now);
        if memo.fate.outcome == Outcome::Evaluation {
            return self.take_evaluation_memo(memo, policy, out);
        }
        if memo.fate.awaits_spans() {
            self.bind_to_answer(&memo, policy, out);
        } else if let Some(place) = self.open.find(memo.key) {
            let mut open = self.take_open(place, &mut out.log);
            // The other replica has sent its copy of the root.
            open.spans.take_held_if(|held| held.id == memo.root);
            let late_root = open.head.has_root().then(|| open.head.tops[0].id).filter(|id| *id != memo.root);
            memo.root = late_root.unwrap_or(memo.root);
            release(*open, &memo, false, policy, out);
        }
        self.remember(memo, &mut out.log);
    }

    /// Returns the memo, and the id that the record stated.
    fn finish(
        &mut self,
        place: Place,
        fate: Fate,
        policy: &Policy,
        now: Millis,
        out: &mut Output,
    ) -> (Memo, Option<Box<str>>) {
        let open = self.take_open(place, &mut out.log);
        let root = open.head.top().map_or(NO_PARENT, |top| top.id);
        let memo = self.new_memo(open.head.key, open.head.draw, root, fate, now);
        let stated_id = release(*open, &memo, true, policy, out);
        self.announce(memo.clone(), policy, out);
        (memo, stated_id)
    }

    /// Ends an open record with no decision, and returns its spans.
    pub(super) fn dissolve(&mut self, place: Place, out: &mut Output) -> Spans {
        let mut open = self.take_open(place, &mut out.log);
        file_waiting(&mut open, None, out);
        let traces = open.head.stated.iter().flat_map(|stated| &stated.traces);
        out.notices.extend(traces.map(|trace| Notice::settled(*trace, open.head.key, None)));
        open.spans
    }
}

fn file_waiting(open: &mut Open, memo: Option<&Memo>, out: &mut Output) {
    for (report, received_here) in open.head.rare.iter_mut().flat_map(|rare| rare.reports.drain(..)) {
        out.filed.push(match memo {
            Some(memo) => Filed::under(memo, report, received_here),
            None => Filed::unmatched(report, received_here),
        });
    }
}

/// Sends a record's spans where its fate says, and returns the id that it stated.
fn release(mut open: Open, memo: &Memo, closed_here: bool, policy: &Policy, out: &mut Output) -> Option<Box<str>> {
    file_waiting(&mut open, Some(memo), out);
    let Open { head, spans } = open;
    let stated = head.stated.as_deref();
    let traces = stated.iter().flat_map(|stated| &stated.traces);
    out.notices.extend(traces.map(|trace| Notice::settled(*trace, head.key, Some(&memo.fate))));
    let decision = head.top().filter(|_| closed_here).map(|top| DecisionSpan {
        record: head.key.id,
        stated,
        trace: stated.and_then(|stated| stated.traces.get(usize::from(top.trace))).copied().unwrap_or(head.key.id.0),
        root: top,
    });
    let release = Release { fate: &memo.fate, spans: spans.into_held(), root: Some(memo.root), decision };
    policy.routes.release(release, &mut out.items);
    head.stated.map(|stated| stated.id)
}
