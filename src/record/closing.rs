//! From an open record to its decision, and out to the exporters.

use super::errand::Errand;
use super::fleet::Claim;
use super::key::Key;
use super::memo::Memo;
use super::open::{Basis, LlmWait, Open};
use super::output::{Filed, Output, Ruling};
use super::policy::Policy;
use super::shard::Shard;
use super::spans::Spans;
use super::table::Place;
use crate::memory::Bulk;
use crate::name::Name;
use crate::otlp::had::HadBy;
use crate::otlp::scan::NO_PARENT;
use crate::route::Release;
use crate::route::fate::{ClosedBy, Fate, Outcome};
use crate::route::stamp::DecisionSpan;
use crate::sampling::draw::draw;
use crate::sampling::gate::Candidate;
use crate::sampling::rules::Rating;
use crate::sampling::verdict::Verdict;
use crate::time::Steady;

/// A record that has closed, and needs a verdict. It is valid while its shard stays locked.
#[derive(Clone, Copy)]
pub struct Closed {
    pub(super) place: Place,
    pub(super) closed_by: ClosedBy,
}

/// An open record, as far as choosing which to close early needs it.
pub struct Closable<'a> {
    pub key: Key,
    pub app: Option<&'a Name>,
    pub opened: Steady,
    pub bulk: Bulk,
    pub holds_payload: bool,
    /// Another replica should decide it.
    pub defers: bool,
    /// It is kept only in case an LLM span comes.
    pub awaits_llm: bool,
}

impl Shard {
    /// Closes up to `limit` records that are due. Those that need no verdict are dealt with here.
    pub fn close_due(
        &mut self,
        policy: &Policy,
        now: Steady,
        has_heard_all: bool,
        limit: usize,
        out: &mut Output,
    ) -> Vec<Closed> {
        self.tell_news(now, out);
        let mut closed = Vec::new();
        for _ in 0..limit {
            let Some(place) = self.open.pop_due(now) else { break };
            let head = &self.open[place].head;
            // A lobby is emptied into a record, which must not be one of those that await their verdicts.
            if head.is_lobby() && !closed.is_empty() {
                self.open.set_deadline(place, now);
                break;
            }
            let closed_by = head.closes(policy).1;
            let may_wait = !has_heard_all && closed_by != ClosedBy::MaxSize;
            match may_wait.then(|| head.put_off(policy, now)).flatten() {
                Some(later) => self.open.set_deadline(place, later),
                None => closed.extend(self.close(place, closed_by, policy, now, out)),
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
        now: Steady,
        out: &mut Output,
    ) -> Option<Closed> {
        let place = self.open.find(key).filter(|place| !self.open[*place].head.claimed)?;
        if self.open[place].head.defers() && self.open[place].spans.held().is_empty() {
            // Another replica will decide, and nothing here waits for that.
            self.dissolve(place, out);
            return None;
        }
        self.open.set_deadline(place, None);
        self.close(place, closed_by, policy, now, out)
    }

    pub fn census(&self) -> impl Iterator<Item = Closable<'_>> {
        self.open.iter().filter(|(_, open)| !open.head.claimed).map(|(_, open)| Closable {
            key: open.head.key,
            app: open.head.app(),
            opened: open.head.opened,
            bulk: open.bulk(),
            holds_payload: !open.spans.held().is_empty(),
            defers: open.head.defers(),
            awaits_llm: open.head.llm_wait == LlmWait::Waiting,
        })
    }

    fn close(
        &mut self,
        place: Place,
        closed_by: ClosedBy,
        policy: &Policy,
        now: Steady,
        out: &mut Output,
    ) -> Option<Closed> {
        if self.open[place].head.is_lobby() {
            self.empty_lobby(place, policy, out);
            return None;
        }
        let has_settled = matches!(closed_by, ClosedBy::Root | ClosedBy::RemoteRoot);
        if has_settled {
            self.send_strays_to_lobby(place, policy, now, out);
            self.open.set_deadline(place, None);
        }
        let open = &self.open[place];
        let (head, closed) = (&open.head, Closed { place, closed_by });
        if head.tops.is_empty() {
            // It has only log events, or only other replicas had its spans.
            policy.routes.unjudged(None, self.dissolve(place, out).held(), &mut out.items);
            return None;
        }
        let answered = (head.basis == Basis::Answered).then(|| self.remembered.record(head.key)).flatten();
        if let Some(Fate { app, outcome: Outcome::Decided { verdict, ours, .. } }) = answered.map(|memo| &*memo.fate) {
            let outcome = Outcome::Decided {
                verdict: verdict.clone(),
                closed_by: Some(closed_by),
                ours: *ours,
                requests: head.upstream(),
            };
            let fate = Fate { app: app.as_ref().or(head.app()).cloned(), outcome };
            let outline = head.outline();
            let (memo, stated_id) = self.finish(place, fate, policy, now, out);
            out.described.push(Ruling { id: memo.key.id, stated_id, fate: memo.fate, outline });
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
        let awaits_llm = matching.lacks_only_llm(&facts);
        if awaits_llm && has_settled && !policy.records.llm_wait.is_zero() {
            self.await_llm(place, policy, out);
            return None;
        }
        let fate = Fate { app: head.app().cloned(), outcome: Outcome::Outside { awaits_llm } };
        let (memo, _) = self.finish(place, fate, policy, now, out);
        out.outside.push(memo.fate);
        None
    }

    /// A streamed call may outlast the root. Most such traces are health checks, so stores do not wait.
    fn await_llm(&mut self, place: Place, policy: &Policy, out: &mut Output) {
        self.edit_open(place, policy, out, |open, _, out| {
            open.head.llm_wait = LlmWait::Waiting;
            if policy.routes.keeps_everything {
                let held = open.spans.take_held_if(|_| true);
                policy.routes.unjudged(open.head.app().cloned(), &held, &mut out.items);
                if policy.routes.holds_chosen && open.head.may_be_chosen() {
                    held.into_iter().for_each(|held| open.spans.hold(held.had_by(HadBy::Stores)));
                }
            }
        });
    }

    pub fn candidate<'a>(&'a self, closed: Closed, policy: &'a Policy) -> Candidate<'a> {
        let open = &self.open[closed.place];
        let (head, facts) = (&open.head, open.facts(policy));
        let rate = |rating: &Option<Rating<'_>>| rating.map_or(1.0, |rating| rating.rate);
        let current = policy.sampling.rate(&facts);
        // A reload may lower an open record's rate, and never raises it.
        let began_under = head.generation.and_then(|generation| policy.superseded(generation));
        let lower = began_under.map(|old| old.rate(&facts)).filter(|old| rate(old) < rate(&current));
        Candidate {
            record: head.key.id.of_tenant(head.key.tenant),
            app: head.app(),
            version: head.label("version"),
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

    pub fn decide(&mut self, closed: Closed, verdict: Verdict, policy: &Policy, now: Steady, out: &mut Output) {
        let head = &self.open[closed.place].head;
        let (id, outline) = (head.key.id, head.outline());
        let requests = if policy.gives_weight { head.upstream() } else { 0.0 };
        let outcome = Outcome::Decided { verdict, closed_by: Some(closed.closed_by), ours: true, requests };
        let (memo, stated_id) = self.finish(closed.place, Fate { app: head.app().cloned(), outcome }, policy, now, out);
        out.rulings.push(Ruling { id, stated_id, fate: memo.fate, outline });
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
            record: key.id.of_tenant(key.tenant),
            app,
            version: None,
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
        now: Steady,
    ) -> Claim {
        let fate = Fate {
            app: candidate.app.cloned(),
            outcome: Outcome::Decided { verdict, closed_by: None, ours: true, requests: 1.0 },
        };
        let memo = self.new_memo(key, candidate.draw, NO_PARENT, fate, now);
        Claim { memo, ticket: None, give_up: now, asked_as: Some(id.into()) }
    }

    pub(super) fn bind_to_answer(&mut self, memo: &Memo, policy: &Policy, out: &mut Output) {
        let Some(place) = self.open.find(memo.key) else { return };
        self.edit_open(place, policy, out, |open, _, out| {
            open.head.answer_with(memo);
            open.head.claimed = false;
            file_waiting(open, Some(memo), out);
        });
    }

    /// Returns the memo, and the id that the record stated.
    fn finish(
        &mut self,
        place: Place,
        fate: Fate,
        policy: &Policy,
        now: Steady,
        out: &mut Output,
    ) -> (Memo, Option<Box<str>>) {
        let mut open = self.take_open(place);
        let (root, traits) = open.root();
        let memo = Memo { traits, ..self.new_memo(open.head.key, open.head.draw, root, fate, now) };
        if let Some(further) = open.head.further().filter(|_| memo.fate.is_chosen()) {
            self.point_to(further, memo.key.tenant, traits, true, now, out);
        }
        self.remember_calls(&open, &memo, out);
        let stated_id = release(&mut open, &memo, true, policy, out);
        self.announce(memo.clone(), out);
        self.keep(*open, &memo, policy, now, out);
        (memo, stated_id)
    }

    /// Ends an open record with no decision, and returns its spans.
    pub(super) fn dissolve(&mut self, place: Place, out: &mut Output) -> Spans {
        let mut open = self.take_open(place);
        file_waiting(&mut open, None, out);
        let traces = open.head.stated.iter().flat_map(|stated| &stated.traces);
        out.errands.extend(traces.map(|trace| Errand::settled(*trace, open.head.key, None)));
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
pub(super) fn release(
    open: &mut Open,
    memo: &Memo,
    closed_here: bool,
    policy: &Policy,
    out: &mut Output,
) -> Option<Box<str>> {
    file_waiting(open, Some(memo), out);
    let Open { head, spans } = open;
    let (stated, stated_id) = (head.stated.as_deref(), head.stated_id());
    let traces = stated.iter().flat_map(|stated| &stated.traces);
    out.errands.extend(traces.map(|trace| Errand::settled(*trace, head.key, Some(&memo.fate))));
    let decision = head.top().filter(|_| closed_here && policy.routes.tells_of(&memo.fate)).map(|top| DecisionSpan {
        record: head.key.id,
        stated_id: stated_id.clone(),
        app_version: stated.and_then(|stated| stated.app_version.clone()),
        app_id: stated.and_then(|stated| stated.app_id.clone()),
        trace: stated
            .and_then(|stated| stated.traces.get(usize::from(top.trace)))
            .copied()
            .unwrap_or(head.trace().id.0),
        root: top.id,
        end: top.end,
        origin: top.origin.clone(),
        bears_stamp: false,
    });
    let release = Release {
        root: Some(memo.root),
        feedback: head.feedback(),
        decision,
        ..memo.late(stated_id.as_deref(), spans.held())
    };
    policy.routes.release(release, &mut out.items);
    stated_id
}
