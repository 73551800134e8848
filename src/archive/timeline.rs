//! When each stored request is taken to have arrived.
//!
//! That is when its last span ended, unless the requests that follow say otherwise: one host whose clock is ahead
//! would move the clock on, and everything after it would then seem to come at once.

use std::collections::VecDeque;

use super::{StoredError, StoredRequest};
use crate::config::{MIB, Signal};
use crate::otlp::wire::{self, Value};

const NANOS_PER_MILLI: u64 = 1_000_000;
/// Senders batch for some seconds, so requests are this far out of order with no clock at fault.
const JITTER_MS: u64 = 10_000;
/// Within one request, spans that end after a gap this long, and are under half of it, are not believed.
const GAP_MS: u64 = 3_600_000;
/// The year 2100. Later times are in another unit, or stand for "never".
const LATEST_MS: u64 = 4_102_444_800_000;
const LOOKAHEAD_REQUESTS: usize = 256;
const LOOKAHEAD_BYTES: usize = 64 * MIB;

type Read = Result<StoredRequest, StoredError>;

pub struct Timed {
    pub read: Read,
    /// What its own items say, in milliseconds since 1970.
    pub claimed_ms: Option<u64>,
    /// Never earlier than that of the request before.
    pub at_ms: u64,
    /// If its own time was not believed: where a later request stands that is older, and that one's time.
    pub doubted_for: Option<(String, u64)>,
}

pub struct Timeline<Requests> {
    pub requests: Requests,
    ahead: VecDeque<(Read, Option<u64>)>,
    ahead_bytes: usize,
    clock_ms: u64,
}

impl<Requests: Iterator<Item = Read>> Timeline<Requests> {
    pub fn new(requests: Requests) -> Self {
        Self { requests, ahead: VecDeque::new(), ahead_bytes: 0, clock_ms: 0 }
    }

    /// A request that would come late if the clock went on to this time, where such requests outnumber, at some
    /// point, those that agree with it.
    fn objection(&self, claimed_ms: u64) -> Option<(String, u64)> {
        let (mut lead, mut first) = (i64::from(self.clock_ms == 0) + 1, None);
        for (read, later_ms) in &self.ahead {
            let (Ok(request), Some(later_ms)) = (read, *later_ms) else { continue };
            if later_ms + JITTER_MS >= claimed_ms {
                lead += 1;
            } else if later_ms + JITTER_MS >= self.clock_ms {
                lead -= 1;
                first.get_or_insert((request, later_ms));
            }
            if lead == 0 {
                return first.map(|(request, later_ms)| (request.place.clone(), later_ms));
            }
        }
        None
    }
}

impl<Requests: Iterator<Item = Read>> Iterator for Timeline<Requests> {
    type Item = Timed;

    fn next(&mut self) -> Option<Timed> {
        let size = |read: &Read| read.as_ref().map_or(0, |request| request.protobuf.len());
        while self.ahead.len() < LOOKAHEAD_REQUESTS
            && self.ahead_bytes < LOOKAHEAD_BYTES
            && let Some(read) = self.requests.next()
        {
            self.ahead_bytes += size(&read);
            let claimed_ms = read.as_ref().ok().and_then(claimed_ms);
            self.ahead.push_back((read, claimed_ms));
        }
        let (read, claimed_ms) = self.ahead.pop_front()?;
        self.ahead_bytes -= size(&read);
        let doubted_for = claimed_ms.filter(|ms| *ms > self.clock_ms + JITTER_MS).and_then(|ms| self.objection(ms));
        let at_ms = match (&doubted_for, claimed_ms) {
            (Some((_, older_ms)), _) => *older_ms,
            (None, Some(claimed_ms)) => claimed_ms,
            // With no time of its own, the first request must not start the clock in 1970.
            (None, None) if self.clock_ms == 0 => self.ahead.iter().filter_map(|(_, ms)| *ms).min().unwrap_or(0),
            (None, None) => 0,
        };
        self.clock_ms = self.clock_ms.max(at_ms);
        Some(Timed { read, claimed_ms, at_ms: self.clock_ms, doubted_for })
    }
}

fn claimed_ms(request: &StoredRequest) -> Option<u64> {
    let fields: &[u32] = match request.signal {
        Signal::Traces => &[8],
        Signal::Logs => &[1, 11],
        Signal::Metrics => return None,
    };
    let time = |item| {
        let times = wire::fields(item).filter_map(|(field, value, _)| match value {
            Value::Fixed64(nanos) if fields.contains(&field) => Some(nanos / NANOS_PER_MILLI),
            _ => None,
        });
        times.filter(|ms| (1..LATEST_MS).contains(ms)).max()
    };
    let scopes = wire::children(&request.protobuf, 1).flat_map(|resource| wire::children(resource, 2));
    let mut times: Vec<u64> = scopes.flat_map(|scope| wire::children(scope, 2)).filter_map(time).collect();
    times.sort_unstable();
    let later_half = &times[times.len().checked_sub(1)? / 2..];
    later_half.chunk_by(|earlier, later| later - earlier < GAP_MS).next()?.last().copied()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::otlp::json;

    const START: u64 = 1_800_000_000;
    const DAY: u64 = 86_400;

    /// Takes and gives seconds: the ends of each request's spans, and when it is taken to have arrived.
    fn arrivals(requests: impl IntoIterator<Item = Vec<u64>>) -> Vec<u64> {
        let stored = |ends: Vec<u64>| {
            let spans = ends.iter().map(|end| json!({"endTimeUnixNano": end.saturating_mul(1_000_000_000)}));
            let request = json!({"resourceSpans": [{"scopeSpans": [{"spans": Vec::from_iter(spans)}]}]}).to_string();
            let protobuf = json::to_protobuf(Signal::Traces, request.as_bytes(), usize::MAX).unwrap().into();
            Ok(StoredRequest { signal: Signal::Traces, protobuf, place: String::new(), left_out: None })
        };
        Timeline::new(requests.into_iter().map(stored)).map(|timed| timed.at_ms / 1000).collect()
    }

    #[test]
    fn requests_in_order_keep_their_times_across_any_gap() {
        let times = [0, 1, 1, 30, DAY, DAY + 1, 40 * DAY].map(|seconds| START + seconds);
        assert_eq!(arrivals(times.map(|time| vec![time])), times);
    }

    #[test]
    fn a_host_with_a_wrong_clock_does_not_move_the_others() {
        let shapes: [fn(u64) -> bool; 5] =
            [|n| n == 10, |n| n == 0, |n| n == 398, |n| n % 3 == 1, |n| (100..140).contains(&n)];
        for (place, is_wrong) in shapes.into_iter().enumerate() {
            for skew in [240, DAY.cast_signed(), -DAY.cast_signed(), 1 << 40, -START.cast_signed() - 1000] {
                let truth = |n: u64| START + 2 * n;
                let claim = |n| vec![truth(n).saturating_add_signed(if is_wrong(n) { skew } else { 0 })];
                let arrived = arrivals((0..400).map(claim));
                let moved = (0..400).filter(|n| !is_wrong(*n) && arrived[*n as usize].abs_diff(truth(*n)) > 4);
                assert_eq!(Vec::from_iter(moved), [0; 0], "shape {place}, skew {skew}");
            }
        }
    }

    #[test]
    fn a_silly_span_does_not_set_its_requests_time() {
        for silly in [0, 5, START + DAY, u64::MAX] {
            assert_eq!(arrivals([vec![START, silly, START + 3]]), [START + 3]);
        }
    }
}
