//! `evalsieve demo --serve`: four apps, a paced budget, and traffic that goes on until Ctrl-C.

use std::f64::consts::TAU;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use tokio::signal::unix::{SignalKind, signal};

use super::apps::{App, Dice};
use super::judge::{Judge, PRICE_USD};
use super::trace::{Sdk, Trace};
use super::{DemoError, history, past, receiver, settings};
use crate::cli::{Failure, print};
use crate::clock;
use crate::engine::Engine;
use crate::service::{self, Service};
use crate::time::{DAY, HOUR, MINUTE, Millis, Moment, SECOND};

const TICK: Millis = 200;

const SAMPLING: &str = "
  sample_rate: {support-chat: 0.5, search: 0.2, checkout-agent: 1.0, summarizer: 0.5}
  default_rate: 0.1
  cost_budget: 100
  monthly_budget: 3200
  pacing: true
  per_app: {summarizer: {cost_budget: 10}}
  rules: [{name: errors, match: {error: true}, sample_rate: 1.0, paced: false}]";

/// An app, with its requests a second at any time.
type Source = (App, fn(Millis) -> f64);

const SOURCES: [Source; 4] = [
    (App { name: "support-chat", failures: 0.03, quality: 0.87, version: "2.3.1" }, |now| {
        0.4 * daylight(now) * ripple(now)
    }),
    (App { name: "search", failures: 0.01, quality: 0.78, version: "1.9.0" }, |now| 0.4 * daylight(now)),
    (App { name: "checkout-agent", failures: 0.09, quality: 0.72, version: "0.8.2" }, |now| {
        0.08 * daylight(now) * ripple(now)
    }),
    // A batch job, which runs every six hours.
    (App { name: "summarizer", failures: 0.01, quality: 0.62, version: "1.0.0" }, |now| {
        if (now + 3 * HOUR) % (6 * HOUR) < 40 * MINUTE { 1.0 } else { 0.03 }
    }),
];

const DAYS_BEFORE_TODAY: Millis = 21;

/// Each takes over from the app of its name in the course of a day, starting this long before today.
const RELEASES: [(App, Millis); 2] = [
    (App { version: "2.0.0", quality: 0.81, ..SOURCES[1].0 }, 12 * DAY),
    // It fails no more often, so only its scores can give it away.
    (App { version: "2.4.0", quality: 0.77, ..SOURCES[0].0 }, 40 * HOUR),
];

/// Each version of each app, with its requests a second.
fn serving(now: Millis, midnight: Millis) -> impl Iterator<Item = (App, f64)> {
    SOURCES.into_iter().flat_map(move |(app, rate)| {
        let (new, age) = RELEASES.into_iter().find(|(new, _)| new.name == app.name).unwrap_or((app, 0));
        let share = (now.saturating_sub(midnight - age) as f64 / DAY as f64).min(1.0);
        [(app, rate(now) * (1.0 - share)), (new, rate(now) * share)]
    })
}

fn wave(now: Millis, period: Millis) -> f64 {
    (TAU * (now % period) as f64 / period as f64).sin()
}

/// Busiest at 16:00 UTC.
fn daylight(now: Millis) -> f64 {
    1.0 + 0.55 * wave(now + 14 * HOUR, DAY)
}

fn ripple(now: Millis) -> f64 {
    1.0 + 0.25 * wave(now, 170 * MINUTE) + 0.2 * wave(now, 5 * MINUTE)
}

fn traffic(dice: &mut Dice, now: Millis, length: Millis, midnight: Millis) -> Vec<Trace> {
    let mut traces = Vec::new();
    for (app, rate) in serving(now, midnight) {
        let expected = rate * length as f64 / SECOND as f64;
        let count = (expected + dice.random::<f64>()) as usize;
        traces.extend((0..count).map(|_| app.request(dice).trace()));
    }
    traces
}

pub async fn run() -> Result<(), Failure> {
    let mut judge = Judge::bind().await?;
    let settings = settings(&format!("{SAMPLING}\n  cost_estimate: {PRICE_USD}"), &judge)?;
    let midnight = Millis::from(clock::now().wall.day()) * DAY;
    let engine = Engine::new(&settings, service::random_seed(), Moment::at(midnight));
    let mut dice = Dice::seed_from_u64(midnight);
    print("Playing three weeks of made-up scores, and today's traffic since midnight UTC, on a fast clock...")?;
    let weeks = midnight - DAYS_BEFORE_TODAY * DAY..midnight;
    engine.historian().with(|quality| past::play(quality, weeks, &mut dice, |now| serving(now, midnight)));
    history::play(&engine, midnight, || clock::now().wall.0, |now, length| traffic(&mut dice, now, length, midnight))
        .map_err(DemoError::History)?;

    let [mut interrupt, mut terminate] = [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
    let service = Service::start_with(engine, settings).await?;
    judge.start(receiver(&service))?;
    let (sdk, admin) = (Sdk::new("apps", receiver(&service))?, service.admin_address());
    print(&format!(
        "Four apps now send live, and a pretend judge scores what is chosen.\n\n  \
         The status page:  http://{admin}/\n  \
         In a terminal:    evalsieve status --admin {admin}\n  \
         Which version:    evalsieve scores --by version --admin {admin}\n\n\
         Press Ctrl-C to stop."
    ))?;
    loop {
        tokio::select! {
            _ = interrupt.recv() => break,
            _ = terminate.recv() => break,
            () = tokio::time::sleep(Duration::from_millis(TICK)) => {}
        }
        traffic(&mut dice, clock::now().wall.0, TICK, midnight).into_iter().for_each(|trace| sdk.send(trace));
    }
    judge.stop().await;
    Ok(())
}
