//! What one span's or one resource's attributes say, gathered in a single pass.

use super::keys::{Keys, Known, MAX_LABELS, Role};
use super::marks::{self, Marks};
use super::shape::Message;
use super::value::split_pair;
pub use super::value::{AnyValue, as_text, pairs};
use super::wire::{Reader, Value, WireError};
use crate::sampling::rules::Scalar;

/// No model takes or writes this many in one call, so such a figure is a mistake or a stand-in for "unknown".
const SILLY_TOKENS: f64 = 1e9;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum SpanType {
    #[default]
    Other,
    RecordRoot,
    EvalRoot,
    Eval,
    EvalDecision,
}

/// The value of the earliest key, of a configured list, that is present.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ranked<'a> {
    pub rank: u8,
    pub value: AnyValue<'a>,
}

impl Default for Ranked<'_> {
    fn default() -> Self {
        Self { rank: u8::MAX, value: AnyValue::default() }
    }
}

impl<'a> Ranked<'a> {
    fn offer(&mut self, rank: u8, value: AnyValue<'a>) {
        if rank < self.rank && value.content().is_id() {
            *self = Self { rank, value: value.content() };
        }
    }

    #[inline]
    fn inherit(&mut self, other: &Self) {
        if other.rank < self.rank {
            *self = *other;
        }
    }
}

/// Attributes that only TruLens's conventions have. They are boxed, so that other spans stay small.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Stated<'a> {
    pub record_id: AnyValue<'a>,
    pub app_name: AnyValue<'a>,
    pub app_version: AnyValue<'a>,
    pub app_id: AnyValue<'a>,
    pub target_record_id: AnyValue<'a>,
    pub eval_root_id: AnyValue<'a>,
    pub cost: AnyValue<'a>,
    pub currency: AnyValue<'a>,
    pub score: AnyValue<'a>,
    pub metric_name: AnyValue<'a>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Attributes<'a> {
    pub span_type: SpanType,
    pub llm: bool,
    pub error: bool,
    /// Its producer says that it is the top of a request, whatever its parent.
    pub root_mark: bool,
    /// It is itself a call to a model, of any kind and with any outcome.
    pub model_call: bool,
    /// A model wrote an answer in it.
    pub generation: bool,
    /// Its attributes or events hold a score, other than TruLens's.
    pub carries_score: bool,
    marks: Marks,
    /// The total, the input and the output.
    tokens: [u32; 3],
    /// A bit for each test that passed.
    pub tests: u64,
    pub app: Ranked<'a>,
    pub conversation: Ranked<'a>,
    labels: [Ranked<'a>; MAX_LABELS],
    pub stated: Option<Box<Stated<'a>>>,
}

impl<'a> Attributes<'a> {
    pub fn tokens(&self) -> u32 {
        let [total, input, output] = self.tokens;
        total.max(input.saturating_add(output))
    }

    /// By its place in [`Keys::with_labels`].
    #[inline]
    pub fn label(&self, place: usize) -> Ranked<'a> {
        self.labels.get(place).copied().unwrap_or_default()
    }

    pub(super) fn shows(&self, any_of: Marks) -> bool {
        self.marks & any_of != 0
    }

    /// Checks one `KeyValue`, which is `depth` levels below the request, and notes what it says.
    #[inline(always)]
    pub fn read(&mut self, pair: &'a [u8], depth: u32, keys: &Keys) -> Result<(), WireError> {
        let (key, value) = split_pair(pair, depth)?;
        keys.families.mark(key, &mut self.marks);
        for known in keys.known(key) {
            self.note(known, value, keys);
        }
        Ok(())
    }

    /// Checks one `Event`. Its attributes count for attribute tests alone, unless it makes the span an LLM span.
    pub(super) fn read_event(&mut self, event: &'a [u8], depth: u32, keys: &Keys) -> Result<(), WireError> {
        let mut shown = 0;
        let mut reader = Reader::new(event);
        while !reader.is_done() {
            match reader.field()? {
                (2, Value::Bytes(name)) => shown = keys.events.marks(name),
                (3, Value::Bytes(pair)) => {
                    let (key, value) = split_pair(pair, depth + 1)?;
                    let counts = |known: &&Known| shown & marks::LLM != 0 || matches!(known.role, Role::Test(_));
                    keys.known(key).filter(counts).for_each(|known| self.note(known, value, keys));
                }
                (field, value) => Message::Event.check_field(field, value, depth)?,
            }
        }
        self.marks |= shown;
        Ok(())
    }

    /// Works out what follows once the whole span has been read.
    #[inline]
    pub(super) fn conclude(&mut self, name: &[u8], failed: bool, resource: &Self, keys: &Keys) {
        self.llm |= self.shows(marks::LLM);
        self.error |= failed || self.shows(marks::ERROR);
        self.root_mark = self.shows(marks::ROOT);
        self.carries_score = self.shows(marks::VERDICT | marks::SCORE);
        self.model_call = self.shows(marks::GENERATION | marks::EMBEDDING)
            || self.llm && self.shows(marks::MODEL) && !self.shows(marks::KIND);
        // An agent's span may be all there is of a model that runs elsewhere.
        let wrote = self.model_call || self.llm && (self.shows(marks::GENERATED) || self.tokens[2] > 0);
        self.generation = wrote && !self.shows(marks::EMBEDDING) && !self.error;

        self.tests |= resource.tests | if self.generation { keys.generation_bit } else { 0 };
        for (test, place) in keys.name_tests.iter().zip(keys.tests.len()..) {
            self.tests |= u64::from(test.accepts(Scalar::Text(&as_text(name)))) << place;
        }
        self.app.inherit(&resource.app);
        self.conversation.inherit(&resource.conversation);
        self.labels.iter_mut().zip(&resource.labels).for_each(|(own, inherited)| own.inherit(inherited));
    }

    fn note(&mut self, Known { role, path, .. }: &Known, value: &'a [u8], keys: &Keys) {
        let value = AnyValue::encoded(value);
        if path.is_empty() { self.take(*role, value, keys) } else { self.take_from_within(*role, value, path, keys) }
    }

    #[inline(never)]
    fn take_from_within(&mut self, role: Role, value: AnyValue<'a>, path: &[u8], keys: &Keys) {
        let mut is_wanted = |found: AnyValue<'_>| match role {
            Role::Test(place) => found.passes(&keys.tests[usize::from(place)]),
            _ => found.is_id() || found.number().is_some(),
        };
        if let Some(found) = value.find(path, &mut is_wanted) {
            self.take(role, found, keys);
        }
    }

    #[inline(always)]
    fn take(&mut self, role: Role, value: AnyValue<'a>, keys: &Keys) {
        let mut count = |place: usize| {
            let count = value.content().number().filter(|count| *count < SILLY_TOKENS);
            self.tokens[place] = self.tokens[place].max(count.unwrap_or(0.0) as u32);
        };
        match role {
            Role::TotalTokens => count(0),
            Role::InputTokens => count(1),
            Role::OutputTokens => count(2),
            Role::SpanType => {
                let name = value.text().unwrap_or(b"unknown");
                self.llm |= name != b"unknown";
                self.span_type = match name {
                    b"record_root" | b"nested_record_root" => SpanType::RecordRoot,
                    b"eval_root" => SpanType::EvalRoot,
                    b"eval" => SpanType::Eval,
                    b"eval_decision" => SpanType::EvalDecision,
                    _ => SpanType::Other,
                };
            }
            Role::RootError => self.error |= value.text().is_some(),
            Role::Marker(place) => self.marks |= keys.markers[usize::from(place)].marks(value.word()),
            Role::Shows(marks) => self.marks |= marks,
            Role::App(rank) => self.app.offer(rank, value),
            Role::Conversation(rank) => self.conversation.offer(rank, value),
            Role::Label(place, rank) => self.labels[usize::from(place)].offer(rank, value),
            Role::Test(place) => self.tests |= u64::from(value.passes(&keys.tests[usize::from(place)])) << place,
            Role::RecordId | Role::EvalRootId | Role::TargetRecordId if !value.is_id() => {}
            Role::RecordId => {
                self.llm = true;
                self.stated().record_id = value;
            }
            Role::EvalRootId => self.stated().eval_root_id = value,
            Role::TargetRecordId => self.stated().target_record_id = value,
            Role::AppName => self.stated().app_name = value,
            Role::AppVersion => self.stated().app_version = value,
            Role::AppId => self.stated().app_id = value,
            Role::Cost => self.stated().cost = value,
            Role::Currency => self.stated().currency = value,
            Role::Score => self.stated().score = value,
            Role::MetricName => self.stated().metric_name = value,
        }
    }

    fn stated(&mut self) -> &mut Stated<'a> {
        self.stated.get_or_insert_default()
    }
}
