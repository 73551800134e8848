//! Senders that each keep one request in flight, either on a schedule or as fast as they are answered.

use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use crate::case::{Case, Signal};
use crate::client::{Answer, Client};
use crate::failure::{Failure, Result};
use crate::tally::Tally;
use crate::traffic::Traffic;

const SENDERS: usize = 4;
/// Sooner than a server asks, so that it is never left idle while its highest rate is measured.
const RETRY_AFTER: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Load {
    pub case: Case,
    pub traffic: Arc<Traffic>,
    pub senders: usize,
    /// Spans a second. With none, the next request leaves as soon as the last is acknowledged.
    pub rate: Option<f64>,
    pub first_wave: usize,
    pub extent: Extent,
    /// Which requests of each wave to send.
    pub requests: Range<usize>,
    /// Starts again when the compressed waves run out, which suits only a server that reads no ids.
    pub repeat: bool,
    /// All of a wave goes to one target, as behind a balancer that routes by trace.
    pub sticky: bool,
}

#[derive(Clone, Copy)]
pub enum Extent {
    Waves(usize),
    Time(Duration),
}

pub struct Acknowledgement {
    /// Since the load began.
    pub at: Duration,
    pub took: Duration,
}

#[derive(Default)]
pub struct Sent {
    pub acknowledgements: Vec<Acknowledgement>,
    pub refused: u64,
    pub spans: u64,
    /// When the last wave began, and so when the senders began to thin out.
    pub full_until: Duration,
    pub elapsed: Duration,
}

impl Load {
    pub fn fixed(case: Case, traffic: &Arc<Traffic>, rate: f64, length: Duration) -> Self {
        let extent = Extent::Waves(traffic.waves_for(rate * length.as_secs_f64()));
        Self { rate: Some(rate), ..Self::closed_loop(case, traffic, extent) }
    }

    pub fn closed_loop(case: Case, traffic: &Arc<Traffic>, extent: Extent) -> Self {
        let requests = 0..traffic.requests_per_wave();
        Self {
            case,
            traffic: traffic.clone(),
            senders: SENDERS,
            rate: None,
            first_wave: 0,
            extent,
            requests,
            repeat: false,
            sticky: false,
        }
    }

    /// As long, at half the fixed rate.
    pub fn halved(&self) -> Self {
        let extent =
            if let Extent::Waves(waves) = self.extent { Extent::Waves(waves.div_ceil(2)) } else { self.extent };
        Self { rate: self.rate.map(|rate| rate / 2.0), extent, ..self.clone() }
    }

    /// A wave's requests go to the `targets` in turn. What they must deliver is added to `due`.
    pub async fn send(&self, targets: &[SocketAddr], due: &Arc<Mutex<Tally>>) -> Result<Sent> {
        let mut connections = Vec::new();
        for _ in 0..self.senders {
            let mut clients = Vec::new();
            for &target in targets {
                clients.push(Client::connect(target, self.case.protocol).await?);
            }
            connections.push(clients);
        }
        let run = Arc::new(Run {
            load: self.clone(),
            start: Instant::now(),
            next_wave: AtomicUsize::new(self.first_wave),
            next_turn: AtomicU32::new(0),
            due: due.clone(),
            sent: Mutex::default(),
        });
        let mut senders: JoinSet<_> = connections.into_iter().map(|clients| run.clone().sender(clients)).collect();
        while let Some(ended) = senders.join_next().await {
            ended??;
        }
        let sent = Sent { elapsed: run.start.elapsed(), ..std::mem::take(&mut *run.sent.lock()) };
        self.check_rate(&sent)?;
        Ok(sent)
    }

    fn check_rate(&self, sent: &Sent) -> Result<()> {
        const SLACK: Duration = Duration::from_millis(500);
        let Some(offered) = self.rate else { return Ok(()) };
        if sent.refused > 0 || sent.elapsed > Duration::from_secs_f64(sent.spans as f64 / offered) + SLACK {
            let taken = sent.spans as f64 / sent.elapsed.as_secs_f64();
            return Err(Failure::NotSustained { offered, taken, refused: sent.refused });
        }
        Ok(())
    }
}

struct Run {
    load: Load,
    start: Instant,
    next_wave: AtomicUsize,
    next_turn: AtomicU32,
    due: Arc<Mutex<Tally>>,
    sent: Mutex<Sent>,
}

impl Run {
    async fn sender(self: Arc<Self>, mut clients: Vec<Client>) -> Result<()> {
        let traffic = &self.load.traffic;
        let mut used = vec![None; traffic.requests_per_wave()];
        while let Some(wave) = self.take_wave() {
            let records = traffic.records(wave);
            for request in self.load.requests.clone() {
                let body = if self.load.case.gzip() {
                    traffic.compressed()[wave][request].clone()
                } else {
                    let body = traffic.body(request, &records, used[request].take());
                    used[request].insert(body).clone()
                };
                let target = if self.load.sticky { wave } else { wave + request } % clients.len();
                self.deliver(&mut clients[target], traffic.signal(request), body).await?;
                traffic.note_due(request, &records, &mut self.due.lock());
            }
        }
        Ok(())
    }

    fn take_wave(&self) -> Option<usize> {
        let wave = self.next_wave.fetch_add(1, Ordering::Relaxed);
        let wanted = match self.load.extent {
            Extent::Waves(waves) => wave < self.load.first_wave + waves,
            Extent::Time(length) => self.start.elapsed() < length,
        };
        let ready = if self.load.case.gzip() { self.load.traffic.compressed().len() } else { usize::MAX };
        (wanted && (wave < ready || self.load.repeat)).then(|| {
            self.sent.lock().full_until = self.start.elapsed();
            wave % ready
        })
    }

    async fn deliver(&self, client: &mut Client, signal: Signal, body: Bytes) -> Result<()> {
        let since = self.await_turn().await;
        let first_try = Instant::now();
        while let Answer::Refused = client.export(signal, body.clone(), self.load.case.gzip()).await? {
            self.sent.lock().refused += 1;
            if first_try.elapsed() > PATIENCE {
                return Err(Failure::Stalled);
            }
            sleep(RETRY_AFTER).await;
        }
        let mut sent = self.sent.lock();
        sent.acknowledgements.push(Acknowledgement { at: self.start.elapsed(), took: since.elapsed() });
        sent.spans += self.load.traffic.spans_per_request() as u64;
        Ok(())
    }

    /// Returns when the request's clock starts: one that is held up by slow answers to others is already waiting.
    async fn await_turn(&self) -> Instant {
        if let Some(rate) = self.load.rate {
            let interval = Duration::from_secs_f64(self.load.traffic.spans_per_request() as f64 / rate);
            let turn = self.start + interval * self.next_turn.fetch_add(1, Ordering::Relaxed);
            if turn <= Instant::now() {
                return turn;
            }
            sleep_until(turn).await;
        }
        Instant::now()
    }
}
