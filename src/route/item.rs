//! What waits in an exporter's queue: references to payload, and how to stamp it when it leaves.

use std::sync::Arc;

use bytes::Bytes;

use super::attach::attach;
use super::fate::Fate;
use super::held::Held;
use super::payload::{Blob, Payload, SPAN_FIELD};
use super::stamp::{DecisionSpan, Stamp};
use crate::config::Signal;
use crate::memory::Bulk;
use crate::name::Name;
use crate::otlp::feedback::Feedback;
use crate::otlp::origin::{Forwarded, Origin};
use crate::otlp::shape::Message;
use crate::otlp::wire;
use crate::otlp::write::Piece;
use crate::sampling::account::RecordId;

/// The item itself, and its place in a queue.
const ITEM_BYTES: usize = 220;

#[derive(Clone)]
pub struct Item {
    pub cargo: Cargo,
    /// The account whose reservation waits for this delivery.
    pub record: Option<RecordId>,
    /// Part of a chosen record, which even a queue with a backlog takes.
    pub essential: bool,
}

#[derive(Clone)]
pub enum Cargo {
    /// They came with the same headers, and leave in this order.
    Spans { parcels: Vec<Parcel>, stamping: Option<Stamping> },
    /// A record's log events.
    Logs { parcels: Vec<Parcel> },
    /// A metrics or logs request, as it came.
    Whole { signal: Signal, request: Payload, headers: Forwarded },
}

/// Spans or log events of one origin that lie side by side in a blob.
#[derive(Clone)]
pub struct Parcel {
    pub origin: Origin,
    pub payload: Payload,
    /// 0 for log events. Among spans, those leave as span events.
    pub spans: u32,
}

/// What evalsieve adds to the spans of a decided record.
#[derive(Clone)]
pub struct Stamping {
    pub fate: Arc<Fate>,
    /// The last parcel is the root alone.
    pub ends_with_root: bool,
    pub on_every_span: bool,
    pub extra_prefix: Option<Name>,
    /// Only where the stamp is to name it.
    pub record_id: Option<Box<str>>,
    /// Another span has borne the record's weight.
    pub is_repeated: bool,
    /// For the root.
    pub feedback: Option<Feedback>,
    pub decision: Option<Box<DecisionSpan>>,
}

impl From<&Held> for Parcel {
    fn from(held: &Held) -> Self {
        Self { origin: held.origin.clone(), payload: held.payload.clone(), spans: u32::from(!held.is_log) }
    }
}

impl Parcel {
    fn holds_logs(&self) -> bool {
        self.spans == 0
    }

    /// As few as will hold the spans in their order.
    pub fn pack<'a>(spans: impl Iterator<Item = &'a Held>) -> Vec<Self> {
        let mut parcels = Vec::<Self>::with_capacity(2);
        for held in spans {
            let last = parcels.last_mut().filter(|last| last.origin == held.origin && last.holds_logs() == held.is_log);
            match last.and_then(|last| last.payload.absorb(&held.payload).then_some(last)) {
                Some(last) => last.spans += u32::from(!held.is_log),
                None => parcels.push(held.into()),
            }
        }
        parcels
    }
}

impl Item {
    pub fn of(cargo: Cargo) -> Self {
        Self { cargo, record: None, essential: false }
    }

    fn parcels(&self) -> &[Parcel] {
        if let Cargo::Spans { parcels, .. } | Cargo::Logs { parcels } = &self.cargo { parcels } else { &[] }
    }

    pub fn signal(&self) -> Signal {
        match self.cargo {
            Cargo::Spans { .. } => Signal::Traces,
            Cargo::Logs { .. } => Signal::Logs,
            Cargo::Whole { signal, .. } => signal,
        }
    }

    pub fn stamping(&self) -> Option<&Stamping> {
        if let Cargo::Spans { stamping, .. } = &self.cargo { stamping.as_ref() } else { None }
    }

    fn decision(&self) -> Option<&DecisionSpan> {
        self.stamping()?.decision.as_deref()
    }

    fn feedback_bytes(&self) -> usize {
        self.stamping().and_then(|stamping| stamping.feedback.as_ref()).map_or(0, |feedback| feedback.0.len())
    }

    fn origins(&self) -> impl Iterator<Item = &Origin> {
        self.parcels().iter().map(|parcel| &parcel.origin).chain(self.decision().map(|decision| &decision.origin))
    }

    pub fn payloads(&self) -> impl Iterator<Item = &Payload> {
        let whole = if let Cargo::Whole { request, .. } = &self.cargo { Some(request) } else { None };
        self.parcels().iter().map(|parcel| &parcel.payload).chain(whole)
    }

    /// The decision span counts as one.
    pub fn spans(&self) -> u64 {
        self.parcels().iter().map(|parcel| u64::from(parcel.spans)).sum::<u64>() + u64::from(self.decision().is_some())
    }

    /// It holds only metrics or logs, so its loss is counted as a request's.
    pub fn is_spanless(&self) -> bool {
        self.spans() == 0 && self.payloads().next().is_some()
    }

    pub fn headers(&self) -> &[(String, Vec<u8>)] {
        match &self.cargo {
            Cargo::Spans { .. } | Cargo::Logs { .. } => self.origins().next().map_or(&[], |origin| &origin.headers),
            Cargo::Whole { headers, .. } => headers,
        }
    }

    pub fn bulk(&self) -> Bulk {
        let own = ITEM_BYTES + size_of_val(self.parcels()) + self.decision().map_or(0, DecisionSpan::bytes);
        self.payloads().fold(Bulk::index(own + self.feedback_bytes()), |sum, payload| sum + payload.bulk())
    }

    /// About what it adds to a request. The exact size is known only once it has been made into pieces.
    pub fn size(&self) -> usize {
        let previous = [None].into_iter().chain(self.origins().map(Some));
        let origins: usize = self.origins().zip(previous).map(|(origin, previous)| origin.size_after(previous)).sum();
        let stamps = self.stamping().map_or(0, |stamping| match stamping.on_every_span {
            true => self.spans() as usize,
            false => usize::from(stamping.ends_with_root) + usize::from(stamping.decision.is_some()),
        });
        let decision = self.decision().map_or(0, |_| DecisionSpan::USUAL_SIZE);
        origins
            + stamps * Stamp::USUAL_SIZE
            + decision
            + self.feedback_bytes()
            + self.payloads().map(Payload::len).sum::<usize>()
    }

    /// Its spans, or its log events, as they leave. Those in a blob that `load` cannot give are left out.
    pub fn pieces(&self, mut load: impl FnMut(&Arc<Blob>) -> Option<Bytes>) -> Vec<Piece> {
        let stamping = self.stamping();
        let stamp = stamping.and_then(Stamp::new);
        let app = stamping.and_then(|how| how.fate.app.as_deref());
        let mut decision = self.decision().zip(stamp.as_ref()).map(|(span, stamp)| span.write(app, stamp));
        let (parcels, mut pieces) = (self.parcels(), Vec::with_capacity(self.spans() as usize));
        let mut logs = Vec::new();
        for (place, parcel @ Parcel { origin, payload, .. }) in parcels.iter().enumerate() {
            let is_root = place + 1 == parcels.len() && stamping.is_some_and(|how| how.ends_with_root);
            // An evaluator may start as soon as it has the root, so all else goes first.
            pieces.extend(decision.take_if(|_| is_root));
            let Some(bytes) = load(&payload.blob).map(|blob| payload.cut_from(&blob)) else { continue };
            if parcel.holds_logs() {
                let events = wire::children(&bytes, SPAN_FIELD).map(|event| bytes.slice_ref(event));
                logs.extend(events.map(|event| Piece::mended_as(Message::LogRecord, origin.clone(), event)));
                continue;
            }
            let stamp = stamp.as_ref().filter(|_| is_root || stamping.is_some_and(|how| how.on_every_span));
            let feedback = stamping.and_then(|how| how.feedback.as_ref()).filter(|_| is_root);
            for span in wire::children(&bytes, SPAN_FIELD) {
                let span = feedback.map_or_else(|| bytes.slice_ref(span), |feedback| feedback.on(span).into());
                let piece = Piece::mended(origin.clone(), span);
                pieces.push(stamp.map(|stamp| stamp.on(&piece)).unwrap_or(piece));
            }
        }
        pieces.extend(decision);
        if self.signal() == Signal::Logs {
            return logs;
        }
        if !logs.is_empty() {
            attach(&logs, &mut pieces);
        }
        pieces
    }
}
