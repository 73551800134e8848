//! Which spans of which traces: kept once for what is due and once for what arrived.

use std::collections::BTreeMap;

use crate::case::Signal;
use crate::failure::{Failure, Result};
use crate::traffic::ids::TraceId;

/// A sampler that encodes spans anew may write a few bytes less.
const LEAST_SHARE_OF_BYTES: f64 = 0.98;

/// A log event's place follows from that of its span.
pub fn place_of(signal: Signal, span: u8) -> u8 {
    if signal == Signal::Logs { u8::MAX - span } else { span }
}

#[derive(Default)]
pub struct Tally {
    /// A hash table would hold up the senders and the sink each time that it doubled.
    traces: BTreeMap<TraceId, Spans>,
    spans: u64,
}

#[derive(Default)]
struct Spans {
    /// A bit for each place in the record.
    places: [u64; 4],
    bytes: usize,
}

impl Tally {
    /// Delivery is at least once, so a repeat counts for nothing.
    pub fn add(&mut self, trace: TraceId, place: u8, bytes: usize) {
        let spans = self.traces.entry(trace).or_default();
        let (word, bit) = (usize::from(place / 64), 1 << (place % 64));
        if spans.places[word] & bit == 0 {
            spans.places[word] |= bit;
            spans.bytes += bytes;
            self.spans += 1;
        }
    }

    pub fn spans(&self) -> u64 {
        self.spans
    }

    pub fn records(&self) -> u64 {
        self.traces.len() as u64
    }

    /// Forgets the records of which nothing `arrived`.
    pub fn keep_only(&mut self, arrived: &Self) {
        self.traces.retain(|trace, _| arrived.traces.contains_key(trace));
        self.spans = self.traces.values().flat_map(|spans| spans.places).map(|word| u64::from(word.count_ones())).sum();
    }

    pub fn check_against(&self, due: &Self) -> Result<()> {
        let (mut missing, mut partial) = (0, 0);
        for (trace, sent) in &due.traces {
            match self.traces.get(trace) {
                None => missing += 1,
                Some(got) if got.places != sent.places => partial += 1,
                Some(got) if (got.bytes as f64) < sent.bytes as f64 * LEAST_SHARE_OF_BYTES => partial += 1,
                Some(_) => {}
            }
        }
        let unwanted = self.traces.keys().filter(|trace| !due.traces.contains_key(*trace)).count();
        match missing + partial + unwanted {
            0 => Ok(()),
            _ => Err(Failure::Delivery { due: due.traces.len(), missing, partial, unwanted }),
        }
    }
}
