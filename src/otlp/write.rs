//! Writes traces requests from spans that were kept as bytes.

use std::borrow::Cow;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::origin::Origin;
use super::shape::Message;
use super::wire::{delimited_len, put_bytes, put_header};

/// One encoded span, with valid text, and the origin that it leaves under.
#[derive(Clone, Serialize, Deserialize)]
pub struct Piece {
    pub origin: Origin,
    pub span: Bytes,
}

impl Piece {
    /// Text is checked here, so that spans which never leave are never checked.
    pub fn mended(origin: Origin, span: Bytes) -> Self {
        match Message::Span.mend(&span) {
            Cow::Borrowed(_) => Self { origin, span },
            Cow::Owned(mended) => Self { origin, span: mended.into() },
        }
    }

    /// At least as many bytes as it adds to a request in which it follows `previous`.
    pub fn size_after(&self, previous: Option<&Self>) -> usize {
        /// The tags and lengths of a `ResourceSpans` and a `ScopeSpans`.
        const ENVELOPES: usize = 12;
        let own = delimited_len(self.span.len());
        match previous {
            Some(previous) if previous.origin == self.origin => own,
            _ => own + ENVELOPES + self.origin.resource.len() + self.origin.scope.len(),
        }
    }
}

/// Keeps the spans' order, and repeats a resource or scope only where it changes.
pub fn request(pieces: &[Piece]) -> Vec<u8> {
    let resources = || pieces.chunk_by(|a, b| a.origin == b.origin || a.origin.resource == b.origin.resource);
    let mut out = Vec::with_capacity(resources().map(|run| delimited_len(resource_len(run))).sum());
    for resource in resources() {
        put_header(&mut out, 1, resource_len(resource));
        out.extend_from_slice(&resource[0].origin.resource);
        for scope in scopes(resource) {
            put_header(&mut out, 2, scope_len(scope));
            out.extend_from_slice(&scope[0].origin.scope);
            for piece in scope {
                put_bytes(&mut out, 2, &piece.span);
            }
        }
    }
    out
}

fn scopes(resource: &[Piece]) -> impl Iterator<Item = &[Piece]> {
    resource.chunk_by(|a, b| a.origin.scope == b.origin.scope)
}

fn resource_len(resource: &[Piece]) -> usize {
    resource[0].origin.resource.len() + scopes(resource).map(|scope| delimited_len(scope_len(scope))).sum::<usize>()
}

fn scope_len(scope: &[Piece]) -> usize {
    scope[0].origin.scope.len() + scope.iter().map(|piece| delimited_len(piece.span.len())).sum::<usize>()
}
