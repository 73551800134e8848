//! What waits in an exporter's queue.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::config::Signal;
use crate::memory::allocated;
use crate::otlp::origin::Forwarded;
use crate::otlp::write::Piece;
use crate::sampling::account::RecordId;

/// The item itself, and its place in a queue.
const ITEM_BYTES: usize = 200;

#[derive(Clone, Serialize, Deserialize)]
pub struct Item {
    pub cargo: Cargo,
    /// The record whose reservation waits for this delivery.
    pub record: Option<RecordId>,
    /// Part of a chosen record, which even a queue with a backlog must take.
    pub essential: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Cargo {
    /// They came with the same headers, and leave in this order.
    Spans(Vec<Piece>),
    /// A metrics or logs request, as it came.
    Whole { signal: Signal, request: Bytes, headers: Forwarded },
}

impl Item {
    pub fn of(cargo: Cargo) -> Self {
        Self { cargo, record: None, essential: false }
    }

    pub fn pieces(&self) -> &[Piece] {
        match &self.cargo {
            Cargo::Spans(pieces) => pieces,
            Cargo::Whole { .. } => &[],
        }
    }

    pub fn headers(&self) -> &[(String, Vec<u8>)] {
        match &self.cargo {
            Cargo::Spans(pieces) => pieces.first().map_or(&[], |piece| &piece.origin.headers),
            Cargo::Whole { headers, .. } => headers,
        }
    }

    pub fn memory(&self) -> usize {
        let piece = |piece: &Piece| 2 * size_of::<Piece>() + allocated(piece.span.len());
        ITEM_BYTES
            + match &self.cargo {
                Cargo::Spans(pieces) => pieces.iter().map(piece).sum(),
                Cargo::Whole { request, .. } => allocated(request.len()),
            }
    }

    pub fn shares_request_with(&self, other: &Self) -> bool {
        matches!((&self.cargo, &other.cargo), (Cargo::Spans(_), Cargo::Spans(_))) && self.headers() == other.headers()
    }
}

/// At least the size of a request that holds just these.
pub fn encoded_size(pieces: &[Piece]) -> usize {
    let previous = [None].into_iter().chain(pieces.iter().map(Some));
    pieces.iter().zip(previous).map(|(piece, previous)| piece.size_after(previous)).sum()
}
