//! One run of one side: start it, load it, wait for what is due, measure it and check it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::case::{WAIT, Workload};
use crate::failure::{Failure, Result};
use crate::load::{Extent, Load, Sent};
use crate::process::POLL;
use crate::side::{Server, Side};
use crate::sink::Sink;
use crate::tally::Tally;

/// The wait and the Collector's tick: from then on a sampler decides and exports while it receives.
const STEADY_AFTER: Duration = WAIT.saturating_add(Duration::from_secs(1));
/// A sampler that keeps up has also flushed its last batch by then.
const DELIVERED_AFTER: Duration = STEADY_AFTER.saturating_add(Duration::from_millis(500));
const GIVE_UP_AFTER: Duration = WAIT.saturating_add(Duration::from_secs(30));
/// The floor holds nothing, so it is steady as soon as its buffers are warm.
const FLOOR_WARM_UP: Duration = Duration::from_millis(500);

pub struct Measurement {
    /// Nanoseconds.
    pub cpu_per_span: f64,
    /// Bytes.
    pub peak_memory: f64,
    /// Milliseconds.
    pub p99: f64,
    /// Spans a second in the steady state, if the load lasted that long.
    pub sustained: Option<f64>,
    pub spans: u64,
    /// Spans a second, if that was fixed.
    pub rate: Option<f64>,
    /// Spans and log events that reached the sink.
    pub delivered: u64,
}

pub async fn measure(side: &Side, load: &Load) -> Result<Measurement> {
    let mut trial = Trial::start(side, load).await?;
    trial.send(load).await?;
    trial.finish().await
}

/// As `measure`, for a run that is made for its rate.
pub async fn measure_highest(side: &Side, load: &Load) -> Result<Measurement> {
    let measurement = measure(side, load).await?;
    measurement.sustained.and(Some(measurement)).ok_or(Failure::TooShort)
}

pub struct Trial {
    pub servers: Vec<Server>,
    sink: Sink,
    is_floor: bool,
    /// Which records are chosen depends on when they come, so any may be, if it arrives whole.
    is_paced: bool,
    rate: Option<f64>,
    pub due: Arc<Mutex<Tally>>,
    cpu_at_start: Duration,
    spans: u64,
    latest: Sent,
}

impl Trial {
    pub async fn start(side: &Side, load: &Load) -> Result<Self> {
        let sink = Sink::start().await?;
        let servers = side.start(load, sink.address).await?;
        let is_floor = matches!(side, Side::Floor);
        if is_floor {
            let warm_up = Load { extent: Extent::Time(FLOOR_WARM_UP), ..load.clone() };
            warm_up.send(&[servers[0].receiver], &Arc::default()).await?;
        }
        let cpu_at_start = cpu(&servers)?;
        let is_paced = load.case.workload == Workload::Paced && !is_floor;
        let (due, latest) = Default::default();
        Ok(Self { servers, sink, is_floor, is_paced, rate: load.rate, due, cpu_at_start, spans: 0, latest })
    }

    pub async fn send(&mut self, load: &Load) -> Result<()> {
        self.send_while(load, async |_| std::future::pending().await).await
    }

    /// Runs `watch` beside the load. It can end only by failing.
    pub async fn send_while(&mut self, load: &Load, watch: impl AsyncFnOnce(&[Server]) -> Failure) -> Result<()> {
        let targets: Vec<_> = self.servers.iter().map(|server| server.receiver).collect();
        self.latest = tokio::select! {
            sent = load.send(&targets, &self.due) => sent?,
            failure = watch(&self.servers) => return Err(failure),
        };
        self.spans += self.latest.spans;
        Ok(())
    }

    /// Waits until as many spans have arrived as are due, and returns how long that took.
    pub async fn drain(&self) -> Duration {
        let start = Instant::now();
        if self.is_paced {
            sleep(DELIVERED_AFTER).await;
            self.due.lock().keep_only(&self.sink.arrived.lock());
        }
        while self.falls_short() && start.elapsed() < GIVE_UP_AFTER {
            sleep(POLL).await;
        }
        start.elapsed()
    }

    pub async fn finish(mut self) -> Result<Measurement> {
        let backlog = self.drain().await.saturating_sub(DELIVERED_AFTER);
        let cpu = cpu(&self.servers)? - self.cpu_at_start;
        let peak_memory = self.servers.iter().map(|server| server.process.peak_memory()).sum::<Result<u64>>()?;
        if !self.is_floor {
            self.check().await?;
        }
        let mut times: Vec<_> = self.latest.acknowledgements.iter().map(|answer| answer.took).collect();
        times.sort_unstable();
        Ok(Measurement {
            cpu_per_span: cpu.as_nanos() as f64 / self.spans as f64,
            peak_memory: peak_memory as f64,
            p99: times.get(times.len() * 99 / 100).map_or(0.0, |time| time.as_secs_f64() * 1e3),
            sustained: self.sustained(backlog),
            spans: self.spans,
            rate: self.rate,
            delivered: self.sink.arrived.lock().spans(),
        })
    }

    pub async fn expect_status(&self, name: &'static str, expected: u64) -> Result<()> {
        let mut found = 0;
        for server in &self.servers {
            found += server.status(name).await?;
        }
        if found == expected { Ok(()) } else { Err(Failure::Status { name, found, expected }) }
    }

    fn falls_short(&self) -> bool {
        !self.is_floor && self.sink.arrived.lock().spans() < self.due.lock().spans()
    }

    async fn check(&mut self) -> Result<()> {
        // What comes out only when a sampler stops is too late to make up a shortfall, but may be unwanted.
        if self.falls_short() {
            self.sink.arrived.lock().check_against(&self.due.lock())?;
        }
        if self.servers[0].admin.is_some() {
            self.expect_status("/spans/accepted", self.spans).await?;
            self.expect_status("/spans/lost", 0).await?;
        }
        if self.is_paced {
            let arrived = self.sink.arrived.lock().records();
            self.expect_status("/decisions/evaluated", arrived).await?;
        }
        for server in &mut self.servers {
            server.process.stop().await?;
        }
        self.sink.arrived.lock().check_against(&self.due.lock())
    }

    /// The time spent on a `backlog` counts, so that taking spans into a growing queue is not sustaining them.
    fn sustained(&self, backlog: Duration) -> Option<f64> {
        let sent = &self.latest;
        let steady = if self.is_floor { Duration::ZERO } else { STEADY_AFTER }..sent.full_until;
        let length = steady.end.checked_sub(steady.start).filter(|length| length.as_secs() >= 1)?;
        let requests = sent.acknowledgements.iter().filter(|answer| steady.contains(&answer.at)).count();
        let spans = sent.spans as f64 * requests as f64 / sent.acknowledgements.len() as f64;
        Some(spans / (length + backlog).as_secs_f64())
    }
}

fn cpu(servers: &[Server]) -> Result<Duration> {
    servers.iter().map(|server| server.process.cpu()).sum()
}
