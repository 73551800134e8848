//! Writes traces requests from spans that were kept as bytes.

use std::borrow::Cow;

use bytes::Bytes;

use super::origin::Origin;
use super::shape::Message;
use super::wire::{delimited_len, put_bytes, put_header};

/// One encoded span or log record, with valid text, and the origin that it leaves under.
#[derive(Clone)]
pub struct Piece {
    pub origin: Origin,
    pub span: Bytes,
}

impl Piece {
    /// Text is checked here, so that spans which never leave are never checked.
    pub fn mended(origin: Origin, span: Bytes) -> Self {
        Self::mended_as(Message::Span, origin, span)
    }

    pub fn mended_as(kind: Message, origin: Origin, span: Bytes) -> Self {
        match kind.mend(&span) {
            Cow::Borrowed(_) => Self { origin, span },
            Cow::Owned(mended) => Self { origin, span: mended.into() },
        }
    }

    /// At least as many bytes as it adds to a request in which it follows `previous`.
    pub fn size_after(&self, previous: Option<&Self>) -> usize {
        delimited_len(self.span.len()) + self.origin.size_after(previous.map(|previous| &previous.origin))
    }
}

/// At least the size of a request that holds just these.
pub fn encoded_size(pieces: &[Piece]) -> usize {
    let previous = [None].into_iter().chain(pieces.iter().map(Some));
    pieces.iter().zip(previous).map(|(piece, previous)| piece.size_after(previous)).sum()
}

/// Keeps the spans' order, and repeats a resource or scope only where it changes.
pub fn request(pieces: &[Piece]) -> Vec<u8> {
    let resources = || pieces.chunk_by(|a, b| a.origin.has_resource_of(&b.origin));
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
