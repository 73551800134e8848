//! What is kept of a record's root, and how the root of a further request in its trace is told from other spans.

use super::key::Key;
use super::open::Open;
use super::spans::{Mark, digest_of};
use super::tops::{Top, TopKind};
use crate::otlp::scan::{NO_PARENT, Span, SpanId, TraceId};
use crate::sampling::account::RecordId;

/// Where a span hangs, in four bytes: nowhere, under a hash of a parent outside its request, or within a request.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Standing(pub u32);

impl Standing {
    pub const WITHIN: Self = Self(0);
    pub const PARENTLESS: Self = Self(1);

    fn under(parent: SpanId) -> Self {
        if parent == NO_PARENT { Self::PARENTLESS } else { Self(crc32fast::hash(&parent) | 2) }
    }

    /// A span that has not ended is the top of nothing yet.
    #[inline]
    pub fn of(span: &Span<'_>) -> Self {
        let may_be_top = span.parent == NO_PARENT || span.remote_parent || span.attributes.root_mark;
        if may_be_top && span.end != 0 { Self::under(span.parent) } else { Self::WITHIN }
    }
}

/// All zeros where it is not known.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct RootTraits {
    pub end: u64,
    pub standing: Standing,
    pub digest: u32,
}

impl RootTraits {
    pub fn of(span: &Span<'_>) -> Self {
        Self { end: span.end, standing: Standing::of(span), digest: digest_of(span.bytes) }
    }

    /// As far as is known: of a root that no exporter was to get, only the facts were digested.
    pub fn is_of_same_content(&self, span: &Span<'_>) -> bool {
        [0, Mark::of_facts(span).digest].contains(&self.digest) || self.digest == digest_of(span.bytes)
    }

    /// Not so a span that only stood in for a root.
    pub fn tops_a_request(&self) -> bool {
        self.standing != Standing::WITHIN
    }
}

impl Open {
    pub(super) fn traits_of(&self, top: &Top) -> RootTraits {
        let standing = if top.kind == TopKind::Orphan { Standing::WITHIN } else { Standing::under(top.parent) };
        RootTraits { end: top.end, standing, digest: self.spans.digest(top.id) }
    }

    /// Its root, or the span that stands in for it.
    pub(super) fn root(&self) -> (SpanId, RootTraits) {
        self.head.top().map(|top| (top.id, self.traits_of(top))).unwrap_or_default()
    }
}

/// The top of one request in a trace.
#[derive(Debug, Clone, Copy)]
pub struct Root {
    pub id: SpanId,
    pub traits: RootTraits,
    /// `None` for the trace's first record.
    pub further: Option<Further>,
}

/// A span that could be the top of a request, and whose parent has not been seen.
pub struct Newcomer {
    pub id: SpanId,
    pub standing: Standing,
    pub start: u64,
    pub is_marked: bool,
}

impl Newcomer {
    pub fn is_further_than(&self, known: &[Root]) -> bool {
        let any = |test: &dyn Fn(&RootTraits) -> bool| known.iter().any(|root| test(&root.traits));
        let is_above = || any(&|root| root.standing == Standing::under(self.id));
        // It may hang beneath that root by spans that are still to come, or that are never sent.
        let may_be_beneath = || {
            self.standing != Standing::PARENTLESS
                && any(&|root| root.standing == Standing::PARENTLESS && self.start < root.end)
        };
        any(&|root| root.standing == self.standing)
            || self.is_marked && !known.is_empty() && !is_above() && !may_be_beneath()
    }
}

/// Names a record that shares its trace with an earlier one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Further {
    pub trace: TraceId,
    pub root: SpanId,
}

impl Further {
    const TO_COME: SpanId = [0xff; 8];

    /// The place where spans wait for a root that may yet come. It is never decided.
    pub fn lobby(trace: TraceId) -> Self {
        Self { trace, root: Self::TO_COME }
    }

    pub fn is_lobby(self) -> bool {
        self.root == Self::TO_COME
    }

    pub fn key(self, tenant: u32) -> Key {
        Key { id: RecordId::further(self.trace, self.root), tenant }
    }

    pub fn record_id(self) -> Box<str> {
        format!("{}-{}", hex::encode(self.trace), hex::encode(self.root)).into()
    }
}
