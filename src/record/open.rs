//! One open record: the facts gathered from its spans, and when it is due to close.

use std::time::Duration;

use smallvec::SmallVec;

use super::drawn::Drawn;
use super::key::Key;
use super::labelling::Labelling;
use super::memo::Memo;
use super::output::Outline;
use super::policy::{Generation, Policy};
use super::root::{Further, Standing};
use super::spans::{IdSet, Mark, Spans};
use super::table::Keyed;
use super::tops::{Rank, Top, TopKind, Tops};
use crate::memory::Bulk;
use crate::name::{Name, Names};
use crate::otlp::attributes::{AnyValue, SpanType};
use crate::otlp::feedback::Feedback;
use crate::otlp::had::HadBy;
use crate::otlp::origin::Origin;
use crate::otlp::scan::{NO_PARENT, Span, TraceId};
use crate::route::fate::ClosedBy;
use crate::route::held::Held;
use crate::sampling::report::Report;
use crate::sampling::rules::Facts;
use crate::time::{self, Steady};

/// The struct, its slot, and its share of the index and of the deadlines.
const RECORD_BYTES: usize = 364;
const MAX_TRACES: usize = 255;

pub struct Open {
    pub head: Head,
    pub spans: Spans,
}

/// All but the spans. It is small, and a journal stores it whole at each change.
#[derive(Clone)]
pub struct Head {
    pub key: Key,
    /// Bytes of all spans received, held or not.
    pub size: u32,
    pub opened: Steady,
    pub touched: Steady,
    pub draw: f64,
    pub basis: Basis,
    /// Payload is held only while the draw is below this, so no higher rate may ever be applied.
    pub ceiling: f64,
    pub error: bool,
    pub llm: bool,
    /// The longest span's nanoseconds.
    pub longest: u64,
    /// From the earliest LLM span that names one, with when that span started.
    pub llm_app: Option<(Name, u64)>,
    /// The root alone once it has come; until then, candidates to stand in for it.
    pub tops: Tops,
    pub stated: Option<Box<Identity>>,
    pub rare: Option<Box<Rare>>,
    pub labelling: Labelling,
    /// `None` if it began before a restart.
    pub generation: Option<Generation>,
    /// Closed, and waiting for the ledger's answer.
    pub claimed: bool,
    pub llm_wait: LlmWait,
}

/// Of a trace that lacked only an LLM span when it was due. Exporters that keep everything got its spans then.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum LlmWait {
    NotBegun,
    Waiting,
    /// One has come.
    Over,
}

/// What the draw was made from, in rising order of authority.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Basis {
    /// The id alone, while a salt may still come.
    Unsalted,
    /// The record, while a conversation id may still come.
    RecordForNow,
    Record,
    Conversation,
    /// A decision that a caller has already been given.
    Answered,
}

/// For a record whose spans state its id.
#[derive(Clone, Default)]
pub struct Identity {
    /// Empty while only other replicas have its spans.
    pub id: Box<str>,
    pub traces: SmallVec<[TraceId; 1]>,
    pub app_version: Option<Name>,
    pub app_id: Option<Name>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Rare {
    pub passed_tests: Vec<u32>,
    /// Those of them that only the top of its request passed. It is a refinement, and is not stored.
    pub passed_by_top_alone: Vec<u32>,
    /// Reports that came before the decision, each with whether this replica received it.
    pub reports: Vec<(Report, bool)>,
    /// The best top at any other replica.
    pub rival: Option<Rank>,
    /// How many requests its root stands for, where a sampler upstream has said.
    pub upstream: Option<f64>,
    pub further: Option<Further>,
    /// What has been posted here, for the root.
    pub feedback: Option<Feedback>,
}

impl Keyed for Open {
    fn key(&self) -> Key {
        self.head.key
    }
}

impl Identity {
    /// The trace's place in the list, which it joins if there is room.
    pub fn join(&mut self, trace: TraceId) -> u8 {
        if !self.traces.contains(&trace) && self.traces.len() < MAX_TRACES {
            self.traces.push(trace);
        }
        self.traces.iter().position(|known| *known == trace).unwrap_or(0) as u8
    }
}

/// A span with no end time is a word that it has begun, and closes nothing.
pub fn is_root(span: &Span<'_>, stated: bool) -> bool {
    span.end != 0 && if stated { span.attributes.span_type == SpanType::RecordRoot } else { span.parent == NO_PARENT }
}

pub fn name_of(value: AnyValue<'_>, names: &mut Names) -> Option<Name> {
    value.id().map(|text| names.get(&text))
}

impl Head {
    pub fn new(key: Key, draw: f64, basis: Basis, policy: &Policy, now: Steady) -> Self {
        Self {
            key,
            size: 0,
            opened: now,
            touched: now,
            draw,
            basis,
            ceiling: policy.ceiling,
            error: false,
            llm: false,
            longest: 0,
            llm_app: None,
            tops: Tops::default(),
            stated: None,
            rare: None,
            labelling: Labelling::default(),
            generation: Some(policy.generation),
            claimed: false,
            llm_wait: LlmWait::NotBegun,
        }
    }

    pub fn rare(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    pub fn may_be_chosen(&self) -> bool {
        self.basis < Basis::Record || self.draw < self.ceiling
    }

    pub(super) fn draw_with(&mut self, drawn: Drawn) {
        (self.draw, self.basis, self.ceiling) = (drawn.draw, drawn.basis, self.ceiling.min(drawn.ceiling));
    }

    pub(super) fn answer_with(&mut self, memo: &Memo) {
        (self.draw, self.basis) = (memo.draw, Basis::Answered);
        self.ceiling = if memo.fate.is_chosen() { 1.0 } else { 0.0 };
    }

    pub fn pass_tests(&mut self, ids: impl Iterator<Item = u32>) {
        self.span_passes(ids, false);
    }

    fn span_passes(&mut self, ids: impl Iterator<Item = u32>, is_top: bool) {
        for id in ids {
            let Rare { passed_tests, passed_by_top_alone, .. } = self.rare();
            passed_by_top_alone.retain(|known| is_top || *known != id);
            if !passed_tests.contains(&id) {
                passed_tests.push(id);
                passed_by_top_alone.extend(is_top.then_some(id));
            }
        }
    }

    pub fn has_root(&self) -> bool {
        self.tops.first().is_some_and(|top| top.kind == TopKind::Root)
    }

    /// The root, or the span that stands in for it.
    pub fn top(&self) -> Option<&Top> {
        // A further root is told by the first, so that is preferred to a longer span, which may be another request's.
        let of_request = self.request_top().filter(|_| self.stated.is_none());
        of_request.or_else(|| self.tops.iter().max_by_key(|top| top.duration))
    }

    /// Without the spans that began after the request had ended, and so are likely the next one's.
    pub fn own_tops(&self) -> impl Iterator<Item = &Top> + Clone {
        let ends = self.tops.iter().filter(|top| top.kind != TopKind::Orphan).map(|top| top.end);
        let end = ends.max().filter(|_| self.stated.is_none()).unwrap_or(u64::MAX);
        self.tops.iter().filter(move |top| top.start() <= end)
    }

    /// The best of its tops that could be the top of a request.
    pub fn request_top(&self) -> Option<&Top> {
        self.tops.iter().filter(|top| top.kind != TopKind::Orphan).max_by_key(|top| top.duration)
    }

    pub fn upstream(&self) -> f64 {
        self.rare.as_ref().and_then(|rare| rare.upstream).unwrap_or(1.0)
    }

    pub(super) fn set_upstream(&mut self, count: f64) {
        if count != self.upstream() {
            self.rare().upstream = Some(count);
        }
    }

    pub(super) fn end_llm_wait(&mut self) {
        if self.llm_wait == LlmWait::Waiting {
            self.llm_wait = LlmWait::Over;
        }
    }

    /// Its id as text, unless that is its trace's.
    pub fn stated_id(&self) -> Option<Box<str>> {
        self.stated.as_ref().map(|stated| stated.id.clone()).or_else(|| self.further().map(Further::record_id))
    }

    pub fn rank(&self) -> Option<Rank> {
        self.tops.iter().map(|top| (top.kind, top.duration, top.id)).max()
    }

    pub fn app(&self) -> Option<&Name> {
        self.llm_app.as_ref().map(|(app, _)| app).or(self.top()?.app.as_ref())
    }

    pub fn label(&self, label: &str) -> Option<&Name> {
        self.labelling.labels.get(label)
    }

    pub(super) fn outline(&self) -> Outline {
        let (top, traces) = (self.top(), self.stated.as_ref().map(|stated| &stated.traces));
        Outline {
            tenant: self.key.tenant,
            trace: traces.and_then(|traces| traces.get(usize::from(top?.trace))).copied().unwrap_or(self.trace().id.0),
            root: top.map_or(NO_PARENT, |top| top.id),
            draw: self.draw,
            labels: self.labelling.labels.clone(),
        }
    }

    pub(super) fn is_earliest_to_name_app(&self, start: u64) -> bool {
        self.llm_app.as_ref().is_none_or(|(_, earliest)| start < *earliest)
    }

    pub fn closes(&self, policy: &Policy) -> (Steady, ClosedBy) {
        let records = &policy.records;
        if self.size as usize >= records.max_size.min(u32::MAX as usize) {
            return (self.touched, ClosedBy::MaxSize);
        }
        let (wait, closed_by) = match () {
            () if self.defers() || self.is_lobby() => (records.idle, ClosedBy::Idle),
            () if self.has_root() => (records.settle, ClosedBy::Root),
            () if policy.company.has_remote_root(self) => (records.remote_settle, ClosedBy::RemoteRoot),
            () => (records.idle, ClosedBy::Idle),
        };
        let (wait, closed_by) = match () {
            () if self.llm_wait == LlmWait::Waiting && !self.defers() => (records.llm_wait, ClosedBy::Idle),
            () if wait > records.idle => (records.idle, ClosedBy::Idle),
            () => (wait, closed_by),
        };
        let grace = policy.company.grace(self);
        let (quiet, aged) = (self.touched + time::millis(wait), self.opened + time::millis(records.max_age));
        if aged < quiet { (aged + grace, ClosedBy::MaxAge) } else { (quiet + grace, closed_by) }
    }
}

impl Open {
    pub fn new(head: Head) -> Self {
        Self { head, spans: Spans::default() }
    }

    pub fn bulk(&self) -> Bulk {
        let head = &self.head;
        let stated = |stated: &Identity| 2 * size_of::<Identity>() + stated.id.len() + stated.traces.len() * 16;
        let rare = |rare: &Rare| {
            let feedback = rare.feedback.as_ref().map_or(0, |feedback| feedback.0.len());
            2 * size_of::<Rare>() + rare.reports.capacity() * 2 * size_of::<Report>() + feedback
        };
        let own = RECORD_BYTES
            + head.tops.heap_bytes()
            + head.app().map_or(0, |app| app.len())
            + head.stated.as_deref().map_or(0, stated)
            + head.rare.as_deref().map_or(0, rare);
        Bulk::index(own) + self.spans.bulk()
    }

    /// Gathers the facts of a span that is not yet marked.
    #[inline]
    pub fn learn(&mut self, span: &Span<'_>, origins: &[Origin], policy: &Policy, names: &mut Names) {
        let (head, attributes) = (&mut self.head, &span.attributes);
        head.size = head.size.saturating_add(span.bytes.len() as u32);
        head.error |= attributes.error;
        head.llm |= attributes.llm;
        head.longest = head.longest.max(span.duration());
        if attributes.llm {
            head.end_llm_wait();
        }
        if attributes.tests != 0 {
            head.span_passes(policy.keys.passed(attributes.tests), Standing::of(span) != Standing::WITHIN);
        }
        if attributes.llm && attributes.app.value.is_set() && head.is_earliest_to_name_app(span.start) {
            match &mut head.llm_app {
                Some((app, start)) if attributes.app.value.spells(app) => *start = span.start,
                named => *named = name_of(attributes.app.value, names).map(|app| (app, span.start)),
            }
        }
        head.labelling.learn(span, &policy.labels, names);
        let trace = head.stated.as_mut().map_or(0, |stated| stated.join(span.trace));
        // A copy that ends later takes the place of the earlier one.
        let earlier = head.tops.iter().find(|top| top.id == span.id).map(|top| top.end);
        if earlier.is_some_and(|end| end >= span.end) {
            return;
        }
        if earlier.is_some() {
            head.tops.retain(|top| top.id != span.id);
        }
        if !head.has_root() {
            self.learn_top(span, trace, origins, names);
            if self.head.top().is_some_and(|top| top.id == span.id) {
                self.head.set_upstream(span.adjusted_count);
            }
        }
    }

    fn learn_top(&mut self, span: &Span<'_>, trace: u8, origins: &[Origin], names: &mut Names) {
        let head = &mut self.head;
        let root = is_root(span, head.stated.is_some());
        head.tops.retain(|top| !root && top.parent != span.id && (top.end != 0 || top.parent != span.parent));
        let sibling = head.tops.iter().position(|top| top.parent == span.parent);
        if let Some(place) = sibling {
            head.tops[place].has_siblings |= span.end != 0;
            if head.tops[place].duration >= span.duration() {
                return;
            }
            head.tops.retain(|top| top.parent != span.parent);
        } else if !root && self.spans.has(span.parent) {
            return;
        }
        head.tops.push(Top {
            id: span.id,
            parent: span.parent,
            end: span.end,
            duration: span.duration(),
            origin: origins[span.origin as usize].clone(),
            app: match &head.llm_app {
                Some((app, _)) if span.attributes.app.value.spells(app) => Some(app.clone()),
                _ => name_of(span.attributes.app.value, names),
            },
            kind: match Standing::of(span) {
                _ if root => TopKind::Root,
                Standing::WITHIN | Standing::PARENTLESS => TopKind::Orphan,
                _ => TopKind::RemoteParent,
            },
            has_siblings: sibling.is_some(),
            trace,
        });
        if let (Some(stated), Some(says)) = (&mut head.stated, &span.attributes.stated)
            && (root || stated.app_id.is_none())
        {
            stated.app_version = name_of(says.app_version, names);
            stated.app_id = name_of(says.app_id, names);
        }
    }

    /// Takes out spans that turned out to be an evaluator's or another record's, and what can be of their facts. Returns those held.
    pub fn unlearn(&mut self, ids: &IdSet, policy: &Policy) -> Vec<Held> {
        let later = &self.spans.marks()[self.spans.first_mention(ids).unwrap_or_default()..];
        let takes = |fact: fn(&Mark) -> bool| later.iter().any(|mark| fact(mark) && ids.contains(&mark.id));
        let (takes_error, takes_llm) = (takes(Mark::is_error), takes(Mark::is_llm));
        let (held, head) = (self.spans.remove(ids), &mut self.head);
        head.tops.retain(|top| !ids.contains(&top.id));
        head.error &= !takes_error || self.spans.marks().iter().any(Mark::is_error);
        head.llm &= !takes_llm || self.spans.marks().iter().any(Mark::is_llm);
        head.llm_app.take_if(|_| !head.llm);
        if ids.contains(&head.labelling.model_call.1) {
            head.labelling.forget_model(&policy.labels);
        }
        held
    }

    pub(super) fn drop_hopeless_payload(&mut self, policy: &Policy) {
        let routes = &policy.routes;
        if !(routes.holds_all || self.head.may_be_chosen() || policy.company.may_be_context(&self.head)) {
            self.spans.take_held_if(|held| held.had > HadBy::Nobody || !routes.has_eager);
        }
    }

    pub fn facts(&self, policy: &Policy) -> Facts<'_> {
        let head = &self.head;
        Facts {
            app: head.app().map(|app| &**app),
            error: head.error,
            llm: head.llm,
            longest: Duration::from_nanos(head.longest),
            tokens: if policy.keys.counts_tokens { self.spans.tokens() } else { 0 },
            passed_tests: head.rare.as_ref().map_or(&[], |rare| &rare.passed_tests),
        }
    }
}

#[cfg(test)]
mod tests {
    /// The allocator's next size is 320.
    #[test]
    fn an_open_record_fits_in_256_bytes() {
        assert!(size_of::<super::Open>() <= 256);
    }
}
