//! The timers that keep an engine's time.

use std::time::Duration;

use tokio::task::{JoinSet, yield_now};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

use super::idle_pages::IdlePages;
use crate::clock;
use crate::engine::{Engine, Historian, SHARDS};
use crate::quality::{Alarm, Quality};

/// How late a record may close. Closing and sending many at once is cheaper.
const TICK: Duration = Duration::from_millis(100);
const UPKEEP: Duration = Duration::from_millis(200);
/// How late an alarm may rise.
const SCORES_TENDED_EVERY: Duration = Duration::from_secs(3);
/// Warnings about scores name apps, so there is no end to them. This many are remembered as logged.
const WARNINGS_REMEMBERED: usize = 64;

pub fn start(engine: &Engine, tasks: &mut JoinSet<()>) {
    let parts = tokio::runtime::Handle::current().metrics().num_workers().min(SHARDS);
    // Timers that go off together wake the process once.
    let began = Instant::now();
    let every = |period| {
        let mut timer = interval_at(began + period, period);
        timer.set_missed_tick_behavior(MissedTickBehavior::Skip);
        timer
    };
    for part in 0..parts {
        tasks.spawn(close_records(engine.clone(), part, parts, every(TICK)));
    }
    tasks.spawn(follow_memory(engine.clone(), every(TICK)));
    tasks.spawn(keep_time(engine.clone(), every(UPKEEP)));
    tasks.spawn(tend_scores(engine.historian(), every(SCORES_TENDED_EVERY)));
}

/// In every `parts`th shard, starting from `part`.
async fn close_records(engine: Engine, part: usize, parts: usize, mut timer: Interval) {
    loop {
        timer.tick().await;
        for shard in (part..SHARDS).step_by(parts) {
            while engine.close_some(shard, clock::now()) {
                yield_now().await;
            }
        }
    }
}

async fn follow_memory(engine: Engine, mut timer: Interval) {
    let mut idle_pages = IdlePages::new();
    loop {
        timer.tick().await;
        idle_pages.follow(engine.memory_used(), &engine.shares());
    }
}

async fn keep_time(engine: Engine, mut timer: Interval) {
    let mut logged = Vec::new();
    loop {
        engine.keep_time(clock::now());
        engine.member().inspect(|member| member.give_up_claims(false, clock::now()));
        for warning in engine.observer().warnings() {
            if !logged.contains(&warning) {
                tracing::warn!("{}", logged.push_mut(warning));
            }
        }
        timer.tick().await;
    }
}

async fn tend_scores(historian: Historian, mut timer: Interval) {
    let mut logged = Vec::new();
    loop {
        timer.tick().await;
        let now = clock::now().wall.0;
        while historian.with(|quality| quality.tend(now, 1)) {
            yield_now().await;
        }
        for Alarm { app, metric, baseline, mean, suspect, .. } in historian.with(Quality::take_risen) {
            tracing::warn!(?app, ?metric, baseline, mean, ?suspect, "a score is worse than in its previous seven days");
        }
        for warning in historian.with(|quality| quality.warnings(now)) {
            if !logged.contains(&warning) {
                tracing::warn!("{}", logged.push_mut(warning));
            }
        }
        logged.drain(..logged.len().saturating_sub(WARNINGS_REMEMBERED));
    }
}
