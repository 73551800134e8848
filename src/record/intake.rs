//! Where each arriving span belongs: in a record, after a decision, around other records, or with an evaluator.

use super::fate::{ClosedBy, Memo, Outcome};
use super::key::Key;
use super::note::{Note, Notice, Part};
use super::open::{Basis, Head, Open, Stated, is_root};
use super::output::Output;
use super::policy::Policy;
use super::shard::Shard;
use super::spans::{Held, IdSet, Mark, Saved};
use super::table::Place;
use crate::export::route::Release;
use crate::otlp::origin::Origin;
use crate::otlp::scan::Span;
use crate::sampling::account::RecordId;
use crate::time::Millis;

/// What the spans of one request have in common.
pub struct Arrival<'a> {
    pub policy: &'a Policy,
    pub origins: &'a [Origin],
    pub now: Millis,
    /// Orders records that close at the same moment.
    pub serial: u32,
}

impl Shard {
    /// Takes one trace's spans from a request. Those that state a record id are added to `stated`,
    /// for the shard of that id.
    pub fn take_trace<'s, 'a>(
        &mut self,
        key: Key,
        spans: &mut Vec<&'s Span<'a>>,
        arrival: &Arrival<'_>,
        stated: &mut Vec<(RecordId, &'s Span<'a>)>,
        out: &mut Output,
    ) {
        let is_known = self.remembered.find(key.id).next().is_some();
        if is_known || spans.iter().any(|span| span.is_evaluation()) {
            self.take_evaluation(key, spans, arrival, out);
        }
        let mut latest = None;
        for span in spans.extract_if(.., |span| span.record_id().is_some()) {
            let text = span.record_id();
            let record = match latest {
                Some((same, record)) if same == text => record,
                _ => {
                    let record = RecordId::of(&text.and_then(|id| id.id()).unwrap_or_default());
                    self.join(key, record, arrival.policy, arrival.now, out);
                    record
                }
            };
            latest = Some((text, record));
            stated.push((record, span));
        }
        if spans.is_empty() {
            return;
        }
        if self.contexts.find(key).is_some() || is_known && !self.context_fates(key).is_empty() {
            self.take_context(key, spans, arrival, out);
        } else {
            let memo = if is_known { self.remembered.record(key).cloned() } else { None };
            self.take(key, false, memo, spans, arrival, out);
        }
    }

    /// Takes the spans from a request that state one record id.
    pub fn take_stated(&mut self, key: Key, spans: &[&Span<'_>], arrival: &Arrival<'_>, out: &mut Output) {
        self.take(key, true, self.remembered.record(key).cloned(), spans, arrival, out);
    }

    fn take(
        &mut self,
        key: Key,
        stated: bool,
        memo: Option<Memo>,
        spans: &[&Span<'_>],
        arrival: &Arrival<'_>,
        out: &mut Output,
    ) {
        let policy = arrival.policy;
        let place = match (self.open.find(key), memo) {
            (Some(place), _) => place,
            (None, Some(memo)) if !reopens(&memo, spans) => return self.follow(memo, stated, spans, arrival, out),
            (None, memo) => self.open_after(key, memo, policy, arrival.now, arrival.serial),
        };
        self.edit_open(place, policy, out, |open, saved, names, out| {
            let head = &mut open.head;
            if stated && head.stated.as_ref().is_none_or(|known| known.id.is_empty()) {
                let id = spans[0].record_id().and_then(|id| id.id()).unwrap_or_default();
                head.stated.get_or_insert_with(Box::<Stated>::default).id = id.into();
            }
            head.make_draw(spans, policy);
            drop_hopeless_payload(open, saved, policy);

            let routes = &policy.routes;
            let may_leave = open.head.may_be_chosen()
                || open.head.may_be_context(policy) && spans.iter().all(|span| !span.attributes.llm);
            let holds_every_span = routes.holds_all || routes.holds_chosen && may_leave;
            let (first_new, mut passing) = (open.spans.marks().len(), Vec::new());
            open.spans.reserve(spans.len());
            for span in spans {
                if open.spans.has(span.id) {
                    continue;
                }
                open.head.touched = arrival.now;
                open.learn(span, arrival.origins, policy, names);
                open.spans.mark(Mark::of(span));
                if holds_every_span || routes.has_eager {
                    let mut held = Held::copy(span, arrival.origins);
                    held.passed = routes.has_eager && !(span.remote_parent || is_root(span, stated));
                    if held.passed {
                        passing.push(held.clone());
                    }
                    if holds_every_span || !held.passed {
                        open.spans.hold(held);
                    }
                }
            }
            routes.pass(passing, &mut out.items);
            if policy.in_fleet() {
                let marks = if policy.keys.counts_tokens { &open.spans.marks()[first_new..] } else { &[] };
                out.notes.push(Note::Part(Box::new(Part::of(&open.head, marks))));
            }
        });
    }

    /// Opens a record, bound by the answer that a caller may already have been given for it.
    fn open_after(&mut self, key: Key, memo: Option<Memo>, policy: &Policy, now: Millis, serial: u32) -> Place {
        let mut head = Head::new(key, policy, now);
        if let Some(memo) = memo.filter(|memo| memo.fate.awaits_spans()) {
            head.answer_with(&memo);
        }
        self.open_new(head, serial)
    }

    /// Late spans go where their record went.
    fn follow(&mut self, memo: Memo, stated: bool, spans: &[&Span<'_>], arrival: &Arrival<'_>, out: &mut Output) {
        let policy = arrival.policy;
        if stated {
            for trace in spans.chunk_by(|a, b| a.trace == b.trace) {
                out.notices.push(Notice::settled(trace[0].trace, memo.key, Some(&memo.fate)));
            }
        }
        // A root sent again would be judged, and paid for, again.
        let fresh = spans.iter().filter(|span| span.id != memo.root);
        let root = fresh.clone().find(|span| is_root(span, stated)).map(|span| span.id);
        let root = root.filter(|_| memo.fate.closed_by() != Some(ClosedBy::Root));
        if policy.routes.wants(&memo.fate) {
            let mut seen = IdSet::default();
            let spans =
                fresh.filter(|span| seen.insert(span.id)).map(|span| Held::copy(span, arrival.origins)).collect();
            policy.routes.release(Release { fate: &memo.fate, spans, root, decision: None }, &mut out.items);
        }
        if let Some(root) = root {
            self.announce(Memo { root, ..memo }, policy, out);
        }
    }

    /// Takes in what another replica knows of an open record.
    pub fn take_part(&mut self, part: Part, policy: &Policy, now: Millis, out: &mut Output) {
        let (key, memo) = (part.key, self.remembered.record(part.key).cloned());
        let settled = memo.as_ref().map(|memo| &*memo.fate).filter(|fate| !fate.awaits_spans());
        for &trace in &part.traces {
            // Even after the decision, the trace may have been taken here for a record of its own.
            out.notices.push(Notice::Joined { trace: Key { id: RecordId(trace), ..key }, record: key.id });
            out.notices.extend(settled.map(|fate| Notice::settled(trace, key, Some(fate))));
        }
        let of_other_spans = |memo: &Memo| memo.key == key && memo.is_of_whole_trace();
        let is_no_record = part.traces.is_empty()
            && (self.contexts.find(key).is_some() || self.remembered.find(key.id).any(of_other_spans));
        let place = match self.open.find(key) {
            Some(place) => place,
            None if is_no_record || settled.is_some() => return,
            None => self.open_after(key, memo, policy, now, 0),
        };
        self.edit_open(place, policy, out, |open, saved, _, _| {
            open.head.touched = now;
            part.merge_into(open);
            drop_hopeless_payload(open, saved, policy);
        });
    }
}

/// Whether spans start a record in spite of a memo.
fn reopens(memo: &Memo, spans: &[&Span<'_>]) -> bool {
    memo.fate.awaits_spans()
        || memo.fate.outcome == Outcome::Outside { awaits_llm: true } && spans.iter().any(|span| span.attributes.llm)
}

fn drop_hopeless_payload(open: &mut Open, saved: &mut Saved, policy: &Policy) {
    let may_leave = open.head.may_be_chosen() || open.head.may_be_context(policy);
    if open.spans.held().is_empty() || policy.routes.holds_all || may_leave {
        return;
    }
    if !open.spans.take_held_if(|held| held.passed || !policy.routes.has_eager).is_empty() {
        saved.held = 0;
    }
}

impl Head {
    /// In a fleet, a trace with no LLM span may surround a record that another replica has yet to tell of.
    fn may_be_context(&self, policy: &Policy) -> bool {
        policy.in_fleet() && self.stated.is_none() && !self.llm
    }

    pub(super) fn answer_with(&mut self, memo: &Memo) {
        (self.draw, self.basis) = (memo.draw, Basis::Answered);
        self.ceiling = if memo.fate.is_chosen() { 1.0 } else { 0.0 };
    }
}
