//! The two things that evalsieve writes itself: the stamp and the decision span.

use bytes::Bytes;
use prost::encoding::{fixed64, int32};

use super::item::Stamping;
use crate::name::Name;
use crate::otlp::keys::{APP_ID, APP_NAME, APP_VERSION, RECORD_ID, SPAN_TYPE};
use crate::otlp::origin::Origin;
use crate::otlp::scan::{SpanId, TraceId};
use crate::otlp::wire::{self, Value, delimited_len, put_bytes, put_header};
use crate::otlp::write::Piece;
use crate::sampling::account::RecordId;
use crate::sampling::draw::digest;

pub const REASON: &str = "ai.observability.eval_decision.eval_decision_reason";
const PREFIX: &str = "ai.observability.eval_decision.";
/// These follow the prefix.
const DECISION_KEYS: [&str; 3] = ["sample_rate", "eval_decision_reason", "sampled"];
/// These follow only an exporter's own prefix.
const REPEATED_KEYS: [&str; 2] = ["weight", "record_id"];
const OWN_KEYS: [&str; 6] = [
    "evalsieve.closed_by",
    "evalsieve.rule",
    "evalsieve.configured_rate",
    "evalsieve.detail",
    "evalsieve.weight",
    "evalsieve.record_id",
];

const ATTRIBUTES: u32 = 9;
pub(super) const KIND_INTERNAL: i32 = 1;

fn own_scope() -> Bytes {
    let (mut scope, mut fields) = (Vec::new(), Vec::new());
    put_bytes(&mut scope, 1, b"evalsieve");
    put_bytes(&mut scope, 2, env!("CARGO_PKG_VERSION").as_bytes());
    put_bytes(&mut fields, 1, &scope);
    fields.into()
}

#[derive(Clone, Copy)]
enum Scalar<'a> {
    Text(&'a str),
    Double(f64),
    Bool(bool),
}

fn put_attribute(out: &mut Vec<u8>, prefix: &str, key: &str, value: Scalar<'_>) {
    let value_len = match value {
        Scalar::Text(text) => delimited_len(text.len()),
        Scalar::Double(_) => 9,
        Scalar::Bool(_) => 2,
    };
    put_header(out, ATTRIBUTES, delimited_len(prefix.len() + key.len()) + delimited_len(value_len));
    put_header(out, 1, prefix.len() + key.len());
    out.extend_from_slice(prefix.as_bytes());
    out.extend_from_slice(key.as_bytes());
    put_header(out, 2, value_len);
    match value {
        Scalar::Text(text) => put_bytes(out, 1, text.as_bytes()),
        Scalar::Double(double) => prost::encoding::double::encode(4, &double, out),
        Scalar::Bool(flag) => prost::encoding::bool::encode(2, &flag, out),
    }
}

/// One decision's attributes, encoded as fields of a span.
pub struct Stamp<'a> {
    fields: Vec<u8>,
    extra_prefix: Option<&'a str>,
    is_late: bool,
}

impl<'a> Stamp<'a> {
    pub const USUAL_SIZE: usize = 400;

    /// `None` for a fate that is no decision.
    pub fn new(how: &'a Stamping) -> Option<Self> {
        let (fate, extra_prefix, record_id) = (&how.fate, how.extra_prefix.as_deref(), how.record_id.as_deref());
        let verdict = fate.verdict()?;
        let weight = fate.weight().map(|weight| Scalar::Double(if how.is_repeated { 0.0 } else { weight }));
        let mut fields = Vec::with_capacity(512);
        let decision =
            [Scalar::Double(verdict.rate), Scalar::Text(verdict.reason.as_str()), Scalar::Bool(verdict.is_chosen())];
        for prefix in [PREFIX].into_iter().chain(extra_prefix) {
            for (key, value) in DECISION_KEYS.into_iter().zip(decision) {
                put_attribute(&mut fields, prefix, key, value);
            }
        }
        for (key, value) in REPEATED_KEYS.into_iter().zip([weight, record_id.map(Scalar::Text)]) {
            extra_prefix
                .zip(value)
                .into_iter()
                .for_each(|(prefix, value)| put_attribute(&mut fields, prefix, key, value));
        }
        let own = [
            fate.closed_by().map(|closed_by| Scalar::Text(closed_by.as_str())),
            verdict.rule.as_deref().map(Scalar::Text),
            verdict.configured_rate.map(Scalar::Double),
            verdict.detail().map(Scalar::Text),
            weight,
            record_id.filter(|id| RecordId::spelled_further(id).is_some()).map(Scalar::Text),
        ];
        for (key, value) in OWN_KEYS.into_iter().zip(own) {
            value.into_iter().for_each(|value| put_attribute(&mut fields, "", key, value));
        }
        Some(Self { fields, extra_prefix, is_late: verdict.late.is_some() })
    }

    fn replaces(&self, key: &[u8]) -> bool {
        let among = |keys: &[&str], key: &[u8]| keys.iter().any(|known| known.as_bytes() == key);
        let mut rests =
            [PREFIX].into_iter().chain(self.extra_prefix).filter_map(|prefix| key.strip_prefix(prefix.as_bytes()));
        let repeated = self.extra_prefix.and_then(|prefix| key.strip_prefix(prefix.as_bytes()));
        among(&OWN_KEYS, key)
            || repeated.is_some_and(|rest| among(&REPEATED_KEYS, rest))
            || rests.any(|rest| among(&DECISION_KEYS, rest))
    }

    /// A copy of the span with this stamp in place of any earlier one.
    pub fn on(&self, piece: &Piece) -> Piece {
        let mut span = Vec::with_capacity(piece.span.len() + self.fields.len());
        for (field, value, raw) in wire::fields(&piece.span) {
            match (field, value) {
                (ATTRIBUTES, Value::Bytes(pair))
                    if wire::children(pair, 1).last().is_some_and(|key| self.replaces(key)) => {}
                _ => span.extend_from_slice(raw),
            }
        }
        span.extend_from_slice(&self.fields);
        Piece { origin: piece.origin.clone(), span: span.into() }
    }
}

/// What a decision span is made from.
#[derive(Clone)]
pub struct DecisionSpan {
    pub record: RecordId,
    /// These three are as the record's spans state them.
    pub stated_id: Option<Box<str>>,
    pub app_version: Option<Name>,
    pub app_id: Option<Name>,
    /// These four are those of the record's root.
    pub trace: TraceId,
    pub root: SpanId,
    pub end: u64,
    pub origin: Origin,
    /// It is an ordinary span that bears the record's stamp, since all of the record's own have left without.
    pub bears_stamp: bool,
}

impl DecisionSpan {
    /// Written out, without its stamp.
    pub const USUAL_SIZE: usize = 300;

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.stated_id.as_ref().map_or(0, |id| id.len())
    }

    pub fn write(&self, app: Option<&str>, stamp: &Stamp<'_>) -> Piece {
        let mut span = Vec::with_capacity(512 + stamp.fields.len());
        put_bytes(&mut span, 1, &self.trace);
        let name: &[u8] = if self.bears_stamp { b"evalsieve.stamp" } else { b"eval_decision" };
        // The first decision's span may have gone to the same backend.
        put_bytes(&mut span, 2, &digest::<8>(&[name, &self.record.0, if stamp.is_late { b"late" } else { b"" }]));
        put_bytes(&mut span, 4, &self.root);
        put_bytes(&mut span, 5, name);
        int32::encode(6, &KIND_INTERNAL, &mut span);
        fixed64::encode(7, &self.end, &mut span);
        fixed64::encode(8, &self.end, &mut span);
        let id = self.stated_id.as_deref().map_or_else(|| hex::encode(self.record.0), str::to_owned);
        let is_stated = self.stated_id.is_some() && self.record != RecordId::further(self.trace, self.root);
        let attributes = [
            (SPAN_TYPE, Some("eval_decision").filter(|_| !self.bears_stamp)),
            // Read back, a span that stated the id of a trace would turn the trace's own spans into context.
            (RECORD_ID, Some(&*id).filter(|_| !self.bears_stamp || is_stated)),
            (APP_NAME, app.filter(|_| !self.bears_stamp || is_stated)),
            (APP_VERSION, self.app_version.as_deref()),
            (APP_ID, self.app_id.as_deref()),
        ];
        for (key, text) in attributes {
            text.into_iter().for_each(|text| put_attribute(&mut span, "", key, Scalar::Text(text)));
        }
        span.extend_from_slice(&stamp.fields);
        Piece { origin: self.origin.with_scope(own_scope()), span: span.into() }
    }
}
