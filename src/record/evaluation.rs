//! Evaluation spans: an evaluator's own. They bring costs and scores, and never form or join a record.

use super::errand::Errand;
use super::intake::Arrival;
use super::key::Key;
use super::memo::Memo;
use super::open::name_of;
use super::output::Output;
use super::policy::Policy;
use super::shard::Shard;
use super::spans::{IdSet, Mark};
use super::table::Place;
use crate::name::Name;
use crate::otlp::attributes::{AnyValue, SpanType, Stated};
use crate::otlp::scan::{NO_PARENT, Span, SpanId};
use crate::route::fate::{Fate, Outcome};
use crate::route::held::Held;
use crate::sampling::account::{CostSource, RecordId};
use crate::sampling::money::Money;
use crate::sampling::report::{Content, Report};

#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum BadReport {
    #[error("its currency is not USD")]
    Currency,
    #[error("its amount is not a finite number of 0 or more")]
    Amount,
}

impl Shard {
    /// Moves the evaluation spans out of `spans`, and deals with them.
    pub(super) fn take_evaluation(
        &mut self,
        key: Key,
        spans: &mut Vec<&Span<'_>>,
        arrival: &Arrival<'_>,
        out: &mut Output,
    ) {
        let policy = arrival.policy;
        let memos = self.remembered.find(key.id).filter(|memo| memo.key == key);
        let (known, others): (Vec<_>, Vec<_>) = memos.partition(|memo| memo.fate.outcome == Outcome::Evaluation);
        let known: IdSet = known.iter().map(|memo| memo.root).collect();
        let marked = || spans.iter().filter(|span| span.is_evaluation());
        if known.is_empty() && marked().next().is_none() {
            return;
        }
        // An evaluator that reuses the judged trace's id does not thereby own the trace.
        let has_own_root = !others.is_empty()
            || self.open.find(key).is_some_and(|place| self.open[place].head.has_root())
            || spans.iter().any(|span| span.parent == NO_PARENT && !span.is_evaluation());
        let whole = known.contains(&NO_PARENT) || !has_own_root && marked().any(|span| span.parent == NO_PARENT);

        let starts: IdSet = if whole { IdSet::from_iter([NO_PARENT]) } else { marked().map(|span| span.id).collect() };
        let edges = spans.iter().map(|span| (span.parent, span.id)).collect();
        let beneath = self.sweep(key, known.union(&starts).copied().collect(), edges, policy, out);
        let taken: Vec<_> = spans.extract_if(.., |span| whole || beneath.contains(&span.id)).collect();

        let starts = if whole { starts } else { taken.iter().map(|span| span.id).collect() };
        for &start in starts.difference(&known) {
            let memo = self.new_memo(key, 0.0, start, Fate { app: None, outcome: Outcome::Evaluation }, arrival.now);
            self.announce(memo, out);
        }
        read_reports(&taken, key.tenant, out);
        if policy.routes.keeps_everything {
            for run in taken.chunk_by(|a, b| a.attributes.app == b.attributes.app) {
                let app = name_of(run[0].attributes.app.value, &mut self.names);
                policy.routes.unjudged(app, &Held::copy(run, arrival.origins, true), &mut out.items);
            }
        }
    }

    /// Another replica has seen an evaluation span of this trace.
    pub(super) fn take_evaluation_memo(&mut self, memo: Memo, policy: &Policy, out: &mut Output) {
        self.sweep(memo.key, IdSet::from_iter([memo.root]), Vec::new(), policy, out);
        self.remember(memo);
    }

    /// Takes everything beneath `starts` out of the trace's open records, and returns those ids.
    /// `edges` are (parent, child) pairs not yet in the record; `NO_PARENT` starts the whole trace.
    fn sweep(
        &mut self,
        key: Key,
        starts: IdSet,
        edges: Vec<(SpanId, SpanId)>,
        policy: &Policy,
        out: &mut Output,
    ) -> IdSet {
        if starts.contains(&NO_PARENT) {
            if let Some(place) = self.open.find(key).filter(|place| self.open[*place].head.stated.is_none()) {
                self.release_as_evaluation(place, policy, out);
            }
            for id in self.contexts.find(key).map(|place| self.end_context(place, policy, out)).unwrap_or_default() {
                out.errands.push(Errand::Dissolve { record: Key { id, ..key } });
            }
            return starts;
        }
        let (requests, mut beneath) = (self.requests(key), descendants(starts, edges.clone()));
        for home in &requests.open {
            let place = self.open.find(requests.key(*home)).filter(|place| self.open[*place].head.stated.is_none());
            if let Some(place) = place {
                beneath = self.sweep_record(place, beneath, &edges, policy, out);
            }
        }
        beneath
    }

    fn sweep_record(
        &mut self,
        place: Place,
        mut beneath: IdSet,
        edges: &[(SpanId, SpanId)],
        policy: &Policy,
        out: &mut Output,
    ) -> IdSet {
        // An evaluator's spans came lately, so only the last marks are looked at, however long the trace has run.
        let (spans, mut from) = (&self.open[place].spans, self.open[place].spans.marks().len());
        while let Some(earlier) = spans.first_mention(&beneath).filter(|first| *first < from) {
            from = earlier.min((2 * from).saturating_sub(spans.marks().len()));
            let marked = spans.marks()[from..].iter().map(|mark| (mark.parent, mark.id));
            beneath = descendants(beneath, edges.iter().copied().chain(marked).collect());
        }
        let is_beneath = |mark: &Mark| beneath.contains(&mark.id);
        match spans.marks()[from..].iter().filter(|mark| is_beneath(mark)).count() {
            0 => {}
            all if all == spans.marks().len() => self.release_as_evaluation(place, policy, out),
            _ => self.edit_open(place, policy, out, |open, _, out| {
                let app = open.head.app().cloned();
                policy.routes.unjudged(app, &open.unlearn(&beneath, policy), &mut out.items);
            }),
        }
        beneath
    }

    fn release_as_evaluation(&mut self, place: Place, policy: &Policy, out: &mut Output) {
        let app = self.open[place].head.app().cloned();
        policy.routes.unjudged(app, self.dissolve(place, out).held(), &mut out.items);
    }

    /// A stated record lies in a trace whose root is an evaluator's.
    pub(super) fn dissolve_evaluated(&mut self, record: Key, policy: &Policy, out: &mut Output) {
        let Some(place) = self.open.find(record) else { return };
        // A record with a parentless top is beside the evaluator's root, not beneath it.
        if self.open[place].head.tops.iter().all(|top| top.parent != NO_PARENT) {
            self.release_as_evaluation(place, policy, out);
        }
    }
}

/// `starts`, and all below them.
pub(super) fn descendants(mut found: IdSet, mut edges: Vec<(SpanId, SpanId)>) -> IdSet {
    edges.sort_unstable();
    let mut pending: Vec<SpanId> = found.iter().copied().collect();
    while let Some(id) = pending.pop() {
        let children = edges[edges.partition_point(|(parent, _)| *parent < id)..].iter();
        for (_, child) in children.take_while(|(parent, _)| *parent == id) {
            if found.insert(*child) {
                pending.push(*child);
            }
        }
    }
    found
}

fn judged_record(stated: &Stated<'_>) -> Option<RecordId> {
    stated.target_record_id.id().or_else(|| stated.record_id.id()).map(|id| RecordId::of(&id))
}

/// The spans are of one trace.
pub fn read_reports(spans: &[&Span<'_>], tenant: u32, out: &mut Output) {
    let stating = || spans.iter().filter_map(|span| Some((*span, span.attributes.stated.as_deref()?)));
    // A judge's own call may name neither its record nor its evaluation, though its root does.
    let root = stating().find(|(span, _)| span.attributes.span_type == SpanType::EvalRoot).map(|(_, stated)| stated);
    for (span, stated) in stating() {
        let record = judged_record(stated).or_else(|| judged_record(root?));
        let mut add = |kind: &[u8], content| {
            let sender = span.attributes.app.value.id().filter(|_| record.is_none()).map(|app| Name::new(&app));
            let id = Report::id_of(&[kind, &span.trace, &span.id]);
            out.reports.push(Report { id, record, content, tenant, sender });
        };
        if stated.cost.is_set() {
            let named = stated.eval_root_id.id().or_else(|| root?.eval_root_id.id());
            let evaluation = Report::id_of(&[named.as_ref().map_or(&span.trace, |id| id.as_bytes())]);
            let is_root = span.attributes.span_type == SpanType::EvalRoot || span.parent == NO_PARENT;
            let source =
                if is_root { CostSource::EvaluationRoot(evaluation) } else { CostSource::EvaluationPart(evaluation) };
            match amount(stated.cost, stated.currency) {
                Ok(amount) => add(b"cost", Content::Cost { amount, source }),
                Err(fault) => out.bad_reports.push(fault),
            }
        }
    }
}

fn amount(cost: AnyValue<'_>, currency: AnyValue<'_>) -> Result<Money, BadReport> {
    if currency.text().is_some_and(|currency| !currency.trim_ascii().eq_ignore_ascii_case(b"USD")) {
        return Err(BadReport::Currency);
    }
    cost.number().and_then(Money::from_usd).ok_or(BadReport::Amount)
}
