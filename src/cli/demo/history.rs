//! Plays the hours since midnight on a fast clock, so that the page has a day to show from its first moment.
//!
//! The engine takes the time as an argument and does no I/O, so this stands in for the sockets and the timers.

use std::error::Error;
use std::sync::Arc;

use super::judge;
use super::trace::{Trace, roots_request};
use crate::engine::Engine;
use crate::otlp::{scan, write};
use crate::time::{Millis, Moment, SECOND};

/// Well below the minute over which pacing and the throttle look back.
const STEP: Millis = 10 * SECOND;
/// The judge is the only exporter.
const JUDGE: usize = 0;

type Played = Result<(), Box<dyn Error + Send + Sync>>;

/// `traffic` gives the traces of a stretch of time, from its start and its length.
pub fn play(
    engine: &Engine,
    from: Millis,
    until: impl Fn() -> Millis,
    mut traffic: impl FnMut(Millis, Millis) -> Vec<Trace>,
) -> Played {
    for now in (from..).step_by(STEP as usize).take_while(|now| *now < until()) {
        engine.close_due(Moment::at(now));
        judge_chosen(engine, now)?;
        engine.keep_time(Moment::at(now));
        receive(engine, traffic(now, STEP), now)?;
    }
    Ok(())
}

fn receive(engine: &Engine, traces: Vec<Trace>, now: Millis) -> Played {
    let (request, policy) = (roots_request(traces, now), engine.intake().policy());
    engine.intake().ingest(&scan::scan(&request, &Arc::default(), &policy.keys)?, &policy, Moment::at(now))?;
    Ok(())
}

fn judge_chosen(engine: &Engine, now: Millis) -> Played {
    let batch = engine.queues()[JUDGE].take(usize::MAX);
    let spans: Vec<_> = batch.iter().flat_map(|queued| queued.item.pieces(|blob| blob.bytes())).collect();
    engine.outlet(JUDGE).finish(&batch, &vec![true; batch.len()], Default::default(), Moment::at(now));
    receive(engine, judge::evaluate(&write::request(&spans))?, now)
}
