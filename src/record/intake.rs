//! Where each arriving span belongs: in a record, after a decision, around other records, or with an evaluator.

use std::collections::HashSet;

use bytes::Bytes;

use super::drawn::Drawn;
use super::errand::Errand;
use super::key::Key;
use super::memo::Memo;
use super::news::Gist;
use super::open::{Basis, Head, Identity, LlmWait, Open, is_root};
use super::output::Output;
use super::policy::Policy;
use super::root::{Further, RootTraits, Standing};
use super::shard::Shard;
use super::spans::Mark;
use super::table::Place;
use crate::otlp::had::HadBy;
use crate::otlp::origin::Origin;
use crate::otlp::scan::Span;
use crate::route::Release;
use crate::route::fate::{ClosedBy, Outcome};
use crate::route::held::Held;
use crate::sampling::account::RecordId;
use crate::time::Steady;

/// What the spans of one request have in common.
pub struct Arrival<'a> {
    pub policy: &'a Policy,
    pub origins: &'a [Origin],
    /// The request, if payload may stay in it until storage has written it.
    pub lender: Option<&'a Bytes>,
    pub now: Steady,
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
        let (mut latest, first_stated) = (None, stated.len());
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
        if arrival.policy.routes.holds_logs && latest.is_some() {
            self.learn_owners(key, &stated[first_stated..], arrival, out);
        }
        if spans.is_empty() {
            return;
        }
        if self.contexts.find(key).is_some() || is_known && !self.context_fates(key).is_empty() {
            self.take_context(key, spans, arrival, out);
        } else if is_known || self.may_bring_further_root(key, spans) {
            self.take_requests(key, spans, arrival, out);
        } else {
            self.take(key, false, None, spans, arrival, out);
        }
    }

    /// Takes the spans from a request that state one record id.
    pub fn take_stated(&mut self, key: Key, spans: &[&Span<'_>], arrival: &Arrival<'_>, out: &mut Output) {
        self.take(key, true, self.remembered.record(key).cloned(), spans, arrival, out);
    }

    pub(super) fn take(
        &mut self,
        key: Key,
        stated: bool,
        memo: Option<Memo>,
        spans: &[&Span<'_>],
        arrival: &Arrival<'_>,
        out: &mut Output,
    ) {
        let policy = arrival.policy;
        let (place, drawn) = match (self.open.find(key), memo) {
            (Some(place), _) => {
                let head = &self.open[place].head;
                (place, (head.basis < Basis::Record).then(|| Drawn::from(head.trace(), spans, policy)))
            }
            (None, Some(memo)) if !reopens(&memo, spans) => return self.follow(memo, stated, spans, arrival, out),
            (None, memo) => {
                let drawn = Drawn::from(key, spans, policy);
                let mut head = Head::new(key, drawn.draw, drawn.basis, policy, arrival.now);
                head.draw_with(drawn);
                (self.open_after(head, memo, arrival.serial), None)
            }
        };
        let before = Gist::of(&self.open[place].head, policy).map(|gist| (gist, self.open[place].spans.marks().len()));
        self.edit_open(place, policy, out, |open, names, out| {
            let head = &mut open.head;
            if stated && head.stated.as_ref().is_none_or(|known| known.id.is_empty()) {
                let id = spans[0].record_id().and_then(|id| id.id()).unwrap_or_default();
                head.stated.get_or_insert_with(Box::<Identity>::default).id = id.into();
            }
            if let Some(better) = drawn.filter(|drawn| drawn.basis > head.basis) {
                head.draw_with(better);
                open.drop_hopeless_payload(policy);
            }
            let routes = &policy.routes;
            let may_leave = open.head.may_be_chosen()
                || policy.company.may_be_context(&open.head) && spans.iter().all(|span| !span.attributes.llm);
            let holds_every_span = routes.holds_all || routes.holds_chosen && may_leave;
            let mut fresh = Vec::new();
            let tops = spans.iter().filter(|span| Standing::of(span) != Standing::WITHIN).map(|span| span.end);
            let root_end = tops.chain(open.head.request_top().map(|top| top.end)).max().filter(|_| !stated);
            if let Some(end) = root_end.filter(|_| open.head.request_top().is_none()) {
                open.mark_later_than(end);
            }
            let mut outdated = Vec::new();
            open.spans.reserve(spans.len());
            for &span in spans {
                let may_be_sent = holds_every_span || routes.has_eager;
                let mark = if may_be_sent { Mark::of(span) } else { Mark::of_facts(span) };
                let mark = mark.later_if(root_end.is_some_and(|end| span.start > end));
                if open.spans.has(span.id) {
                    if open.spans.repeats(&mark) {
                        continue;
                    }
                    // With no earlier copy held, it does no harm to take it for the later.
                    let held = open.spans.held().iter().filter(|held| held.id == span.id).map(|held| held.end);
                    let coming = fresh.iter().filter(|other: &&&Span<'_>| other.id == span.id).map(|other| other.end);
                    if held.chain(coming).any(|end| end >= span.end) {
                        open.spans.mark(mark);
                        outdated.push(span);
                        continue;
                    }
                    open.spans.take_held_if(|held| held.id == span.id);
                    fresh.retain(|other| other.id != span.id);
                }
                open.head.touched = arrival.now;
                open.learn(span, arrival.origins, policy, names);
                open.spans.mark(mark);
                if may_be_sent {
                    fresh.push(span);
                }
            }
            if routes.keeps_everything && !outdated.is_empty() {
                let held = Held::copy(&outdated, arrival.origins, true);
                routes.unjudged(open.head.app().cloned(), &held, &mut out.items);
            }
            keep_payload(open, fresh, holds_every_span, arrival, out);
        });
        if let Some(before) = before {
            self.tell_of_spans(place, before, policy, arrival.now, out);
        }
    }

    /// Opens a record, bound by the answer that a caller may already have been given for it.
    pub(super) fn open_after(&mut self, mut head: Head, memo: Option<Memo>, serial: u32) -> Place {
        match memo {
            Some(memo) if memo.fate.awaits_spans() => head.answer_with(&memo),
            // Its root has left unstamped.
            Some(_) => head.llm_wait = LlmWait::Over,
            None => {}
        }
        self.open_new(head, serial)
    }

    /// Late spans go where their record went.
    fn follow(&mut self, memo: Memo, stated: bool, spans: &[&Span<'_>], arrival: &Arrival<'_>, out: &mut Output) {
        let policy = arrival.policy;
        if stated {
            for trace in spans.chunk_by(|a, b| a.trace == b.trace) {
                out.errands.push(Errand::settled(trace[0].trace, memo.key, Some(&memo.fate)));
            }
        }
        self.add_late_spans(&memo, stated, spans, arrival, out);
        let is_late_root = |span: &&&Span<'_>| match Standing::of(span) {
            _ if span.id == memo.root || memo.fate.closed_by() == Some(ClosedBy::Root) => false,
            _ if is_root(span, stated) => true,
            standing => !stated && standing != Standing::WITHIN && !memo.traits.tops_a_request(),
        };
        let root = spans.iter().find(is_late_root).copied();
        // A root sent again would be judged, and paid for, again. Stores still get what is new in it, and so does a
        // judge that has had only word of its start.
        let is_new = |span: &&&Span<'_>| !memo.traits.is_of_same_content(span);
        let updated =
            spans.iter().filter(|span| span.id == memo.root).filter(is_new).max_by_key(|span| span.end).copied();
        let had_not_ended = memo.traits.end == 0 && updated.is_some_and(|span| span.end != 0);
        if policy.routes.wants(&memo.fate) {
            let (trace, mut seen) = (spans[0].trace, HashSet::new());
            let further = (!stated && memo.key.id.0 != trace).then_some(Further { trace, root: memo.root });
            let stated_id =
                spans[0].record_id().and_then(|id| id.id()).map(Box::from).or(further.map(Further::record_id));
            let fresh = spans.iter().filter(|span| span.id != memo.root && seen.insert((span.id, span.bytes)));
            for (spans, root, is_for_stores) in
                [(Vec::from_iter(fresh.copied()), root, false), (Vec::from_iter(updated), updated, !had_not_ended)]
            {
                let held = Held::copy(&spans, arrival.origins, true);
                let late = memo.late(stated_id.as_deref(), &held);
                policy
                    .routes
                    .release(Release { root: root.map(|span| span.id), is_for_stores, ..late }, &mut out.items);
            }
        }
        if let Some(root) = root.or(updated.filter(|span| span.end >= memo.traits.end)) {
            self.announce(Memo { root: root.id, traits: RootTraits::of(root), ..memo }, out);
        }
    }
}

/// Whether spans start a record in spite of a memo.
pub(super) fn reopens(memo: &Memo, spans: &[&Span<'_>]) -> bool {
    memo.fate.awaits_spans()
        || memo.fate.outcome == Outcome::Outside { awaits_llm: true } && spans.iter().any(|span| span.attributes.llm)
}

/// Holds new spans. Exporters that need not wait get them now, but for those that may yet be stamped.
fn keep_payload(open: &mut Open, spans: Vec<&Span<'_>>, holds_every: bool, arrival: &Arrival<'_>, out: &mut Output) {
    let (routes, head) = (&arrival.policy.routes, &open.head);
    let leaves_soon = routes.keeps_everything || head.error || head.draw < arrival.policy.usual_rate;
    let to_wait = |spans: &[&Span<'_>]| match arrival.lender {
        _ if spans.is_empty() => Vec::new(),
        Some(request) if !leaves_soon => Held::in_request(spans, arrival.origins, request),
        _ => Held::copy(spans, arrival.origins, leaves_soon),
    };
    if !routes.has_eager {
        return open.spans.hold_all(to_wait(&spans));
    }
    let root_has_left = head.llm_wait != LlmWait::NotBegun;
    let passes = |span: &&Span<'_>| {
        let may_be_top = span.end != 0 && (span.remote_parent || span.attributes.root_mark);
        !(may_be_top || is_root(span, head.stated.is_some()) || root_has_left && span.attributes.llm)
    };
    let (passing, waiting): (Vec<_>, Vec<_>) = spans.iter().copied().partition(passes);
    let passing = Held::copy(&passing, arrival.origins, true);
    routes.pass(&passing, &mut out.items);
    let mut passed = passing.into_iter().filter(|_| holds_every).map(|held| held.had_by(HadBy::Eager));
    let mut waiting = to_wait(&waiting).into_iter();
    for span in &spans {
        let held = if passes(span) { passed.next() } else { waiting.next() };
        held.into_iter().for_each(|held| open.spans.hold(held));
    }
}
