//! What waits for an exporter.

use prost::Message;

use super::ids::{IdMessage, name, text};
use super::payload::{HeaderMessage, PayloadMessage, Reading, Writing, forwarded, header_messages};
use super::{number_in, numbered};
use crate::config::Signal;
use crate::otlp::feedback::Feedback;
use crate::route::item::{Cargo, Item, Parcel, Stamping};
use crate::route::stamp::DecisionSpan;

const SIGNALS: &[Signal] = &[Signal::Traces, Signal::Metrics, Signal::Logs];

#[derive(Clone, PartialEq, Message)]
pub struct QueuedMessage {
    #[prost(string, tag = "1")]
    pub exporter: String,
    #[prost(uint64, tag = "2")]
    pub id: u64,
    #[prost(message, optional, tag = "3")]
    record: Option<IdMessage>,
    #[prost(bool, tag = "4")]
    essential: bool,
    #[prost(message, repeated, tag = "5")]
    parcels: Vec<ParcelMessage>,
    #[prost(message, optional, tag = "6")]
    stamping: Option<StampingMessage>,
    /// In place of spans.
    #[prost(message, optional, tag = "7")]
    whole: Option<WholeMessage>,
    /// The parcels leave as logs.
    #[prost(bool, tag = "20")]
    is_logs: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct FinishedMessage {
    #[prost(string, tag = "1")]
    pub exporter: String,
    #[prost(uint64, repeated, tag = "2")]
    pub ids: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq, Message)]
struct ParcelMessage {
    #[prost(uint32, tag = "1")]
    origin: u32,
    #[prost(message, required, tag = "2")]
    payload: PayloadMessage,
    #[prost(uint32, tag = "3")]
    spans: u32,
}

#[derive(Clone, PartialEq, Message)]
struct StampingMessage {
    #[prost(uint32, tag = "1")]
    fate: u32,
    #[prost(bool, tag = "2")]
    ends_with_root: bool,
    #[prost(bool, tag = "3")]
    on_every_span: bool,
    #[prost(string, optional, tag = "4")]
    extra_prefix: Option<String>,
    #[prost(message, optional, boxed, tag = "5")]
    decision: Option<Box<DecisionSpanMessage>>,
    #[prost(string, optional, tag = "6")]
    record_id: Option<String>,
    #[prost(bool, tag = "7")]
    is_repeated: bool,
    #[prost(bytes = "vec", tag = "30")]
    feedback: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
struct DecisionSpanMessage {
    #[prost(message, required, tag = "1")]
    record: IdMessage,
    #[prost(string, optional, tag = "2")]
    stated_id: Option<String>,
    #[prost(string, optional, tag = "3")]
    app_version: Option<String>,
    #[prost(string, optional, tag = "4")]
    app_id: Option<String>,
    #[prost(message, required, tag = "5")]
    trace: IdMessage,
    #[prost(fixed64, tag = "6")]
    root: u64,
    #[prost(fixed64, tag = "7")]
    end: u64,
    #[prost(uint32, tag = "8")]
    origin: u32,
    #[prost(bool, tag = "9")]
    bears_stamp: bool,
}

#[derive(Clone, PartialEq, Message)]
struct WholeMessage {
    #[prost(uint32, tag = "1")]
    signal: u32,
    #[prost(message, required, tag = "2")]
    request: PayloadMessage,
    #[prost(message, repeated, tag = "3")]
    headers: Vec<HeaderMessage>,
}

impl QueuedMessage {
    pub fn of(exporter: &str, id: u64, item: &Item, frame: &mut Writing<'_>) -> Self {
        let (record, essential) = (item.record.map(Into::into), item.essential);
        let mut message = Self { exporter: exporter.into(), id, record, essential, ..Self::default() };
        match &item.cargo {
            Cargo::Spans { parcels, .. } | Cargo::Logs { parcels } => {
                message.parcels.extend(parcels.iter().map(|Parcel { origin, payload, spans }| ParcelMessage {
                    origin: frame.origin(origin),
                    payload: frame.payload(payload),
                    spans: *spans,
                }));
                message.is_logs = item.signal() == Signal::Logs;
                message.stamping = item.stamping().map(|stamping| StampingMessage::of(stamping, frame));
            }
            Cargo::Whole { signal, request, headers } => {
                let (signal, request) = (number_in(SIGNALS, *signal), frame.payload(request));
                message.whole = Some(WholeMessage { signal, request, headers: header_messages(headers) });
            }
        }
        message
    }

    pub fn read(self, frame: &mut Reading<'_>) -> Option<Item> {
        let cargo = match self.whole {
            Some(WholeMessage { signal, request, headers }) => Cargo::Whole {
                signal: numbered(SIGNALS, signal)?,
                request: frame.payload(request)?,
                headers: forwarded(headers),
            },
            None => {
                let mut parcels = Vec::with_capacity(self.parcels.len());
                for ParcelMessage { origin, payload, spans } in self.parcels {
                    parcels.push(Parcel { origin: frame.origin(origin)?, payload: frame.payload(payload)?, spans });
                }
                let stamping = self.stamping.and_then(|stamping| stamping.read(frame));
                if self.is_logs { Cargo::Logs { parcels } } else { Cargo::Spans { parcels, stamping } }
            }
        };
        Some(Item { cargo, record: self.record.map(Into::into), essential: self.essential })
    }
}

impl StampingMessage {
    fn of(stamping: &Stamping, frame: &mut Writing<'_>) -> Self {
        let decision = stamping.decision.as_ref().map(|span| DecisionSpanMessage {
            record: span.record.into(),
            stated_id: span.stated_id.as_deref().map(str::to_owned),
            app_version: text(&span.app_version),
            app_id: text(&span.app_id),
            trace: IdMessage::of(span.trace),
            root: u64::from_be_bytes(span.root),
            end: span.end,
            origin: frame.origin(&span.origin),
            bears_stamp: span.bears_stamp,
        });
        Self {
            fate: frame.fate(&stamping.fate),
            ends_with_root: stamping.ends_with_root,
            on_every_span: stamping.on_every_span,
            extra_prefix: text(&stamping.extra_prefix),
            record_id: stamping.record_id.as_deref().map(str::to_owned),
            is_repeated: stamping.is_repeated,
            feedback: stamping.feedback.as_ref().map(|feedback| feedback.0.to_vec()).unwrap_or_default(),
            decision: decision.map(Box::new),
        }
    }

    fn read(self, frame: &Reading<'_>) -> Option<Stamping> {
        let decision = self.decision.and_then(|span| {
            Some(Box::new(DecisionSpan {
                record: span.record.into(),
                stated_id: span.stated_id.map(Into::into),
                app_version: name(span.app_version),
                app_id: name(span.app_id),
                trace: span.trace.bytes(),
                root: span.root.to_be_bytes(),
                end: span.end,
                origin: frame.origin(span.origin)?,
                bears_stamp: span.bears_stamp,
            }))
        });
        Some(Stamping {
            fate: frame.fate(self.fate)?,
            ends_with_root: self.ends_with_root,
            on_every_span: self.on_every_span,
            extra_prefix: name(self.extra_prefix),
            record_id: self.record_id.map(Into::into),
            is_repeated: self.is_repeated,
            feedback: Feedback::stored(self.feedback),
            decision,
        })
    }
}
