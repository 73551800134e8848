//! What one span's or one resource's attributes say, gathered in a single pass.

use super::keys::{Keys, Role, shows_llm_span};
use super::shape::Message;
use super::wire::{self, Reader, Value, WireError};
use crate::sampling::rules::{AttributeTest, Scalar};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum SpanType {
    #[default]
    Other,
    RecordRoot,
    EvalRoot,
    Eval,
    EvalDecision,
}

/// An encoded `AnyValue` that has been checked.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct AnyValue<'a>(&'a [u8]);

impl<'a> AnyValue<'a> {
    /// The last field set wins, as in any protobuf `oneof`.
    fn last(self) -> Option<(u32, Value<'a>)> {
        let mut reader = Reader::new(self.0);
        let mut last = None;
        while !reader.is_done() {
            last = Some(reader.field().ok()?).filter(|(number, _)| *number <= 8).or(last);
        }
        last
    }

    /// A string's bytes, unless it is empty.
    pub fn text(self) -> Option<&'a [u8]> {
        match self.last()? {
            (1, Value::Bytes(text)) if !text.is_empty() => Some(text),
            _ => None,
        }
    }

    /// A string or an integer, as text: ids come as either.
    pub fn id(self) -> Option<std::borrow::Cow<'a, str>> {
        match self.last()? {
            (3, Value::Varint(int)) => Some((int as i64).to_string().into()),
            _ => self.text().map(String::from_utf8_lossy),
        }
    }

    fn is_id(self) -> bool {
        matches!(self.last(), Some((3, _) | (1, Value::Bytes([_, ..]))))
    }

    pub fn is_set(self) -> bool {
        !self.0.is_empty()
    }

    pub fn number(self) -> Option<f64> {
        self.with_scalar(|scalar| scalar.number())?
    }

    fn with_scalar<T>(self, use_it: impl FnOnce(Scalar<'_>) -> T) -> Option<T> {
        Some(match self.last()? {
            (1, Value::Bytes(text)) => match simdutf8::basic::from_utf8(text) {
                Ok(text) => use_it(Scalar::Text(text)),
                Err(_) => use_it(Scalar::Text(&String::from_utf8_lossy(text))),
            },
            (2, Value::Varint(flag)) => use_it(Scalar::Bool(flag != 0)),
            (3, Value::Varint(int)) => use_it(Scalar::Int(int as i64)),
            (4, Value::Fixed64(bits)) => use_it(Scalar::Double(f64::from_bits(bits))),
            _ => return None,
        })
    }

    /// An array passes when any element does.
    fn passes(self, test: &AttributeTest) -> bool {
        match self.last() {
            Some((5, Value::Bytes(array))) => wire::children(array, 1).any(|element| Self(element).passes(test)),
            _ => self.with_scalar(|scalar| test.accepts(scalar)) == Some(true),
        }
    }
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
        if rank < self.rank && value.is_id() {
            *self = Self { rank, value };
        }
    }

    fn or(self, other: Self) -> Self {
        if other.rank < self.rank { other } else { self }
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
    pub evaluator_kind: bool,
    /// The total, the input and the output.
    tokens: [u32; 3],
    /// A bit for each attribute test that passed.
    pub tests: u64,
    pub app: Ranked<'a>,
    pub conversation: Ranked<'a>,
    pub stated: Option<Box<Stated<'a>>>,
}

impl<'a> Attributes<'a> {
    pub fn tokens(&self) -> u32 {
        let [total, input, output] = self.tokens;
        total.max(input.saturating_add(output))
    }

    pub fn inherit(&mut self, resource: &Self) {
        self.tests |= resource.tests;
        self.app = self.app.or(resource.app);
        self.conversation = self.conversation.or(resource.conversation);
    }

    /// Checks one `KeyValue`, which is `depth` levels below the request, and notes what it says.
    #[inline(always)]
    pub fn read(&mut self, pair: &'a [u8], depth: u32, keys: &Keys) -> Result<(), WireError> {
        let (key, value) = match plain_pair(pair) {
            Some(plain) => plain,
            None => split_pair(pair, depth)?,
        };
        self.llm = self.llm || shows_llm_span(key);
        for role in keys.roles(key) {
            self.note(role, value, keys);
        }
        Ok(())
    }

    fn note(&mut self, role: Role, value: AnyValue<'a>, keys: &Keys) {
        let mut count = |place: usize| {
            self.tokens[place] = self.tokens[place].max(value.number().unwrap_or(0.0) as u32);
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
            Role::OpenInferenceKind => {
                self.llm = true;
                self.evaluator_kind = value.text().is_some_and(|kind| kind.eq_ignore_ascii_case(b"EVALUATOR"));
            }
            Role::Convention => self.llm = true,
            Role::App(rank) => self.app.offer(rank, value),
            Role::Conversation(rank) => self.conversation.offer(rank, value),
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

/// A short key and then one scalar, as every SDK writes nearly every attribute.
#[inline(always)]
fn plain_pair(pair: &[u8]) -> Option<(&[u8], AnyValue<'_>)> {
    let [0x0a, key_length @ ..0x80, rest @ ..] = pair else { return None };
    let (key, [0x12, rest @ ..]) = rest.split_at_checked(usize::from(*key_length))? else { return None };
    let any = wire::after_length(rest)?;
    let is_scalar = match any {
        [0x0a, text @ ..] => wire::after_length(text).is_some(),
        [0x10 | 0x18, ..0x80] | [0x18, 0x80..=0xff, ..0x80] | [0x21, _, _, _, _, _, _, _, _] => true,
        _ => false,
    };
    is_scalar.then_some((key, AnyValue(any)))
}

#[inline(never)]
fn split_pair(pair: &[u8], depth: u32) -> Result<(&[u8], AnyValue<'_>), WireError> {
    let (mut key, mut any) = (&[][..], &[][..]);
    let mut reader = Reader::new(pair);
    while !reader.is_done() {
        match reader.field()? {
            (1, Value::Bytes(bytes)) => key = bytes,
            (2, Value::Bytes(bytes)) => {
                Message::AnyValue.check(bytes, depth + 1)?;
                // A value that sets nothing is absent, and leaves an earlier one in place.
                if AnyValue(bytes).last().is_some() {
                    any = bytes;
                }
            }
            (field, value) => Message::KeyValue.check_field(field, value, depth)?,
        }
    }
    Ok((key, AnyValue(any)))
}
