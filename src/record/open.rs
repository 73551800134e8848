//! One open record: the facts gathered from its spans, and when it is due to close.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::fate::ClosedBy;
use super::key::Key;
use super::policy::Policy;
use super::spans::{IdSet, Spans};
use super::table::Keyed;
use super::tops::{Rank, Standing, Top, Tops};
use crate::name::{Name, Names};
use crate::otlp::attributes::{AnyValue, SpanType};
use crate::otlp::origin::Origin;
use crate::otlp::scan::{NO_PARENT, Span, TraceId};
use crate::sampling::draw::{CONVERSATION_SALT, draw};
use crate::sampling::report::Report;
use crate::sampling::rules::Facts;
use crate::time::{self, Millis, SECOND};

/// The struct, its slot, and its share of the index and of the deadlines.
const RECORD_BYTES: usize = 300;
const MAX_TRACES: usize = 255;
/// In a fleet, time for the facts of other replicas to arrive: two rounds of the ledger, twice over.
const FACTS_IN_TRANSIT: Millis = 400;
/// How much longer a replica waits when another holds a better root, and should decide.
pub const DEFERENCE: Millis = 5 * SECOND;

pub struct Open {
    pub head: Head,
    pub spans: Spans,
}

/// All but the spans. It is small, and a journal stores it whole at each change.
#[derive(Clone, Serialize, Deserialize)]
pub struct Head {
    pub key: Key,
    /// Bytes of all spans received, held or not.
    pub size: u32,
    pub opened: Millis,
    pub touched: Millis,
    pub draw: f64,
    pub basis: Basis,
    /// Payload is held only while the draw is below this, so no higher rate may ever be applied.
    pub ceiling: f64,
    pub error: bool,
    pub llm: bool,
    /// The longest span's nanoseconds.
    pub longest: u64,
    /// From the earliest LLM span that names one, which started at `app_since`.
    pub app: Option<Name>,
    pub app_since: u64,
    /// The root alone once it has come; until then, candidates to stand in for it.
    pub tops: Tops,
    pub stated: Option<Box<Stated>>,
    pub rare: Option<Box<Rare>>,
    #[serde(skip)]
    pub generation: u16,
    /// Closed, and waiting for the ledger's answer.
    #[serde(skip)]
    pub claimed: bool,
}

/// What the draw was made from, in rising order of authority.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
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
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stated {
    /// Empty while only other replicas have its spans.
    pub id: Box<str>,
    pub traces: SmallVec<[TraceId; 1]>,
    pub app_version: Option<Name>,
    pub app_id: Option<Name>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Rare {
    pub passed_tests: Vec<u32>,
    /// Reports that came before the decision, each with whether this replica received it.
    pub reports: Vec<(Report, bool)>,
    /// The best top at any other replica.
    pub rival: Option<Rank>,
}

impl Keyed for Open {
    fn key(&self) -> Key {
        self.head.key
    }
}

impl Stated {
    /// The trace's place in the list, which it joins if there is room.
    pub fn join(&mut self, trace: TraceId) -> u8 {
        if !self.traces.contains(&trace) && self.traces.len() < MAX_TRACES {
            self.traces.push(trace);
        }
        self.traces.iter().position(|known| *known == trace).unwrap_or(0) as u8
    }
}

pub fn is_root(span: &Span<'_>, stated: bool) -> bool {
    if stated { span.attributes.span_type == SpanType::RecordRoot } else { span.parent == NO_PARENT }
}

pub fn name_of(value: AnyValue<'_>, names: &mut Names) -> Option<Name> {
    value.id().map(|text| names.get(&text))
}

impl Head {
    /// The draw is still to be made.
    pub fn new(key: Key, policy: &Policy, now: Millis) -> Self {
        Self {
            key,
            size: 0,
            opened: now,
            touched: now,
            draw: f64::NAN,
            basis: Basis::Unsalted,
            ceiling: policy.ceiling,
            error: false,
            llm: false,
            longest: 0,
            app: None,
            app_since: u64::MAX,
            tops: Tops::default(),
            stated: None,
            rare: None,
            generation: policy.generation,
            claimed: false,
        }
    }

    pub fn rare(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    pub fn may_be_chosen(&self) -> bool {
        self.basis < Basis::Record || self.draw < self.ceiling
    }

    /// Fixes the draw as far as these spans allow, before any of them is held.
    pub fn make_draw(&mut self, spans: &[&Span<'_>], policy: &Policy) {
        let by_conversation = policy.sampling.by_conversation;
        let conversation = || spans.iter().map(|span| span.attributes.conversation).min_by_key(|found| found.rank);
        if self.basis >= Basis::Record {
            return;
        }
        if by_conversation && let Some(id) = conversation().and_then(|found| found.value.id()) {
            (self.draw, self.basis) = (draw(CONVERSATION_SALT.as_bytes(), id.as_bytes()), Basis::Conversation);
            return;
        }
        if self.basis == Basis::RecordForNow {
            return;
        }
        let salted = if by_conversation { Basis::RecordForNow } else { Basis::Record };
        let Some(stated) = &self.stated else {
            let mut id = [0; 32];
            hex::encode_to_slice(self.key.id.0, &mut id).expect("16 bytes make 32 digits");
            (self.draw, self.basis) = (draw(b"", &id), salted);
            return;
        };
        if let Some(salt) = spans.iter().find_map(|span| span.attributes.stated.as_ref()?.app_name.id()) {
            (self.draw, self.basis) = (draw(salt.as_bytes(), stated.id.as_bytes()), salted);
            if policy.stated_name_is_app && !by_conversation {
                self.ceiling = self.ceiling.min(policy.sampling.app_ceiling(&salt));
            }
        } else if self.draw.is_nan() {
            self.draw = draw(b"", stated.id.as_bytes());
        }
    }

    pub fn pass_tests(&mut self, ids: impl Iterator<Item = u32>) {
        for id in ids {
            if !self.rare().passed_tests.contains(&id) {
                self.rare().passed_tests.push(id);
            }
        }
    }

    pub fn has_root(&self) -> bool {
        self.tops.first().is_some_and(|top| top.standing == Standing::Root)
    }

    /// The root, or the span that stands in for it.
    pub fn top(&self) -> Option<&Top> {
        self.tops.iter().max_by_key(|top| top.duration)
    }

    pub fn rank(&self) -> Option<Rank> {
        self.tops.iter().map(|top| (top.standing, top.duration, top.id)).max()
    }

    pub fn app(&self) -> Option<&Name> {
        self.app.as_ref().or(self.top()?.app.as_ref())
    }

    /// Whether another replica should decide.
    pub fn defers(&self) -> bool {
        self.rare.as_ref().is_some_and(|rare| rare.rival > self.rank())
    }

    pub fn closes(&self, policy: &Policy) -> (Millis, ClosedBy) {
        let records = &policy.records;
        if self.size as usize >= records.max_size.min(u32::MAX as usize) {
            return (self.touched, ClosedBy::MaxSize);
        }
        let under_remote_parent = |top: &Top| top.standing == Standing::RemoteParent && !top.has_siblings;
        let (wait, closed_by) = match &self.tops[..] {
            _ if self.defers() => (records.idle, ClosedBy::Idle),
            _ if self.has_root() => (records.settle, ClosedBy::Root),
            [only] if under_remote_parent(only) => (records.remote_settle, ClosedBy::RemoteRoot),
            // Here the other tops' parents are likely at other replicas.
            tops if policy.in_fleet() && tops.iter().any(under_remote_parent) => {
                (records.remote_settle, ClosedBy::RemoteRoot)
            }
            _ => (records.idle, ClosedBy::Idle),
        };
        let (wait, closed_by) = if wait > records.idle { (records.idle, ClosedBy::Idle) } else { (wait, closed_by) };
        let grace = match policy.patience {
            Some(patience) if self.defers() => patience + DEFERENCE,
            Some(_) => FACTS_IN_TRANSIT,
            None => 0,
        };
        let (quiet, aged) = (self.touched + time::millis(wait), self.opened + time::millis(records.max_age));
        if aged < quiet { (aged + grace, ClosedBy::MaxAge) } else { (quiet + grace, closed_by) }
    }
}

impl Open {
    pub fn new(head: Head) -> Self {
        Self { head, spans: Spans::default() }
    }

    pub fn bytes(&self) -> usize {
        let head = &self.head;
        let stated = |stated: &Stated| 2 * size_of::<Stated>() + stated.id.len() + stated.traces.len() * 16;
        let rare = |rare: &Rare| 2 * size_of::<Rare>() + rare.reports.capacity() * 2 * size_of::<Report>();
        RECORD_BYTES
            + self.spans.bytes()
            + head.tops.heap_bytes()
            + head.app().map_or(0, |app| app.len())
            + head.stated.as_deref().map_or(0, stated)
            + head.rare.as_deref().map_or(0, rare)
    }

    /// Gathers the facts of a span that is not yet marked.
    #[inline]
    pub fn learn(&mut self, span: &Span<'_>, origins: &[Origin], policy: &Policy, names: &mut Names) {
        let (head, attributes) = (&mut self.head, &span.attributes);
        head.size = head.size.saturating_add(span.bytes.len() as u32);
        head.error |= attributes.error;
        head.llm |= attributes.llm;
        head.longest = head.longest.max(span.duration());
        if attributes.tests != 0 {
            head.pass_tests(policy.keys.passed(attributes.tests));
        }
        if attributes.llm && span.start < head.app_since && attributes.app.value.is_set() {
            (head.app, head.app_since) = (name_of(attributes.app.value, names), span.start);
        }
        let trace = head.stated.as_mut().map_or(0, |stated| stated.join(span.trace));
        if !head.has_root() {
            self.learn_top(span, trace, origins, names);
        }
    }

    fn learn_top(&mut self, span: &Span<'_>, trace: u8, origins: &[Origin], names: &mut Names) {
        let head = &mut self.head;
        let root = is_root(span, head.stated.is_some());
        head.tops.retain(|top| !root && top.parent != span.id);
        let sibling = head.tops.iter().position(|top| top.parent == span.parent);
        if let Some(place) = sibling {
            head.tops[place].has_siblings = true;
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
            app: name_of(span.attributes.app.value, names),
            standing: match span.remote_parent {
                _ if root => Standing::Root,
                true => Standing::RemoteParent,
                false => Standing::Orphan,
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

    /// Takes back what can be of the facts from spans that turned out to be an evaluator's.
    pub fn unlearn(&mut self, ids: &IdSet) {
        self.head.tops.retain(|top| !ids.contains(&top.id));
        self.head.error = self.spans.marks().iter().any(|mark| mark.is_error());
        self.head.llm = self.spans.marks().iter().any(|mark| mark.is_llm());
        if !self.head.llm {
            (self.head.app, self.head.app_since) = (None, u64::MAX);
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
    /// The allocator's next size is 224.
    #[test]
    fn an_open_record_fits_in_192_bytes() {
        assert!(size_of::<super::Open>() <= 192);
    }
}
