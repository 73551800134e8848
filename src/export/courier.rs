//! Empties one exporter's queue: batches, sends, retries and splits.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::destination::{Accepted, SendError, Sender, SetupError};
use crate::clock;
use crate::config::{Destination, MIB, Retry, Signal};
use crate::engine::Outlet;
use crate::logging::warn_seldom;
use crate::otlp::write::{self, Piece, encoded_size};
use crate::route::item::Cargo;
use crate::route::queue::{Loss, Queue, Queued};
use crate::store::{Commits, Loaded, PayloadReader};

/// How long a small batch waits for company.
const LINGER: Duration = Duration::from_millis(50);
const REQUESTS_IN_FLIGHT: usize = 4;
/// A backend that refused a size once still gets batches this large.
const SMALLEST_BATCH: usize = 32 * 1024;
/// The longest wait between attempts while the service stops.
const HURRIED_RETRY: Duration = Duration::from_millis(500);

/// A destination that is ready for use.
pub struct Link {
    sender: Sender,
    retry: Option<Retry>,
    max_request_size: usize,
    /// Lowered when the backend says that a batch was too large.
    batch_size: AtomicUsize,
    in_order: bool,
}

impl Link {
    pub fn new(destination: &Destination) -> Result<Self, SetupError> {
        let local_retry = Retry {
            initial_interval: Duration::from_secs(1),
            max_interval: Duration::from_secs(10),
            max_elapsed_time: None,
        };
        let (retry, max_request_size, in_order) = match destination {
            Destination::Otlp(otlp) => (otlp.retry.clone(), otlp.max_request_size, false),
            Destination::Debug | Destination::File { .. } => (Some(local_retry), usize::MAX, true),
        };
        let batch_size = AtomicUsize::new(if in_order { MIB / 4 } else { max_request_size });
        Ok(Self { sender: Sender::new(destination)?, retry, max_request_size, batch_size, in_order })
    }

    /// Puts an end to retries that would have none.
    pub fn giving_up_after(mut self, patience: Duration) -> Self {
        if let Some(retry) = &mut self.retry {
            retry.max_elapsed_time.get_or_insert(patience);
        }
        self
    }
}

pub struct Courier {
    outlet: Outlet,
    commits: Commits,
    reader: PayloadReader,
    forwards_headers: bool,
    link: Mutex<Arc<Link>>,
    /// Cancelled when the service is stopping.
    hurry: CancellationToken,
}

impl Courier {
    pub fn start(
        outlet: Outlet,
        (commits, reader): (Commits, PayloadReader),
        forwards_headers: bool,
        link: Link,
        hurry: CancellationToken,
    ) -> Arc<Self> {
        let courier =
            Arc::new(Self { outlet, commits, reader, forwards_headers, link: Mutex::new(Arc::new(link)), hurry });
        tokio::spawn(courier.clone().run());
        courier
    }

    /// Takes effect from the next attempt.
    pub fn replace_link(&self, link: Link) {
        *self.link.lock() = Arc::new(link);
    }

    fn link(&self) -> Arc<Link> {
        self.link.lock().clone()
    }

    fn queue(&self) -> &Queue {
        self.outlet.queue()
    }

    async fn run(self: Arc<Self>) {
        let permits = Arc::new(Semaphore::new(if self.link().in_order { 1 } else { REQUESTS_IN_FLIGHT }));
        let size = || self.link().batch_size.load(Relaxed).min(self.outlet.shares().batch());
        loop {
            while !self.queue().has_waiting() {
                self.queue().filled.notified().await;
            }
            if self.queue().bulk().total() < size() {
                self.hurry.run_until_cancelled(sleep(LINGER)).await;
            }
            while self.queue().has_waiting() {
                let Ok(permit) = permits.clone().acquire_owned().await else { return };
                let (courier, batch) = (self.clone(), self.queue().take(size()));
                tokio::spawn(async move {
                    courier.deliver(batch).await;
                    drop(permit);
                });
            }
        }
    }

    async fn deliver(&self, batch: Vec<Queued>) {
        // A decision that left before it was stored could be made again, differently, after a crash.
        self.commits.stored(batch.iter().map(|queued| queued.commit).max().unwrap_or_default()).await;
        let _read_back = self.outlet.lease(batch.iter().map(|queued| queued.item.size()).sum());
        let loaded = self.load(&batch).await;
        let headers = if self.forwards_headers { batch[0].item.headers() } else { &[] };
        let (lost, taken) = match &batch[0].item.cargo {
            Cargo::Spans { .. } => self.deliver_spans(&batch, &loaded, headers).await,
            Cargo::Whole { signal, request, .. } => {
                let request = loaded.get(&request.blob);
                if request.is_none() || self.send(*signal, request.unwrap_or_default(), headers).await.is_err() {
                    self.queue().deliveries(|deliveries| deliveries.lost_requests += 1);
                }
                (Default::default(), vec![true])
            }
        };
        self.outlet.finish(&batch, &taken, lost, clock::now());
    }

    async fn load(&self, batch: &[Queued]) -> Loaded {
        let blobs = Vec::from_iter(batch.iter().flat_map(|queued| queued.item.payloads()).map(|payload| &payload.blob));
        loop {
            match self.reader.load(&blobs).await {
                Ok(loaded) => return loaded,
                Err(error) => warn_seldom!("storage: cannot read payload back, and will try again: {error}"),
            }
            sleep(HURRIED_RETRY).await;
        }
    }

    /// Returns the spans lost for each reason, and for each item whether the backend took its last span.
    async fn deliver_spans(
        &self,
        batch: &[Queued],
        loaded: &Loaded,
        headers: &[(String, Vec<u8>)],
    ) -> ([u64; Loss::ALL.len()], Vec<bool>) {
        let (mut pieces, mut ends) = (Vec::<Piece>::new(), Vec::new());
        let (mut lost, mut taken) = ([0; Loss::ALL.len()], Vec::new());
        for queued in batch {
            let own = queued.item.pieces(|blob| loaded.get(blob));
            lost[Loss::Damaged as usize] += queued.item.spans().saturating_sub(own.len() as u64);
            taken.push(!own.is_empty() || queued.item.spans() == 0);
            pieces.extend(own);
            ends.push(pieces.len());
        }
        let mut pending = Vec::from_iter(Some(0..pieces.len()).filter(|all| !all.is_empty()));
        while let Some(range) = pending.pop() {
            let (link, size) = (self.link(), encoded_size(&pieces[range.clone()]));
            let result = if size > link.max_request_size || size > self.outlet.shares().usable / 16 && range.len() > 1 {
                Err(Loss::TooLarge)
            } else {
                let _copies = self.outlet.lease(2 * size);
                self.send(Signal::Traces, write::request(&pieces[range.clone()]).into(), headers).await
            };
            let (loss, count) = match result {
                Err(Loss::TooLarge) if range.len() > 1 => {
                    let (middle, between_items) = middle(&range, &ends);
                    if between_items {
                        link.batch_size.fetch_min((size / 2).max(SMALLEST_BATCH), Relaxed);
                    }
                    pending.extend([middle..range.end, range.start..middle]);
                    continue;
                }
                Err(loss) => (loss, range.len()),
                Ok(accepted) => (Loss::Rejected, range.len().min(accepted.rejected as usize)),
            };
            if count > 0 {
                let (exporter, reason) = (&*self.queue().name, loss.as_str());
                warn_seldom!(exporter, reason, spans = count, "spans are lost: the exporter cannot deliver them");
                lost[loss as usize] += count as u64;
            }
            for (end, taken) in ends.iter().zip(&mut taken) {
                *taken &= count < range.len() || !(range.start + 1..=range.end).contains(end);
            }
        }
        (lost, taken)
    }

    async fn send(&self, signal: Signal, request: Bytes, headers: &[(String, Vec<u8>)]) -> Result<Accepted, Loss> {
        let (began, mut delays) = (Instant::now(), None);
        loop {
            let link = self.link();
            let result = link.sender.send(signal, request.clone(), headers).await;
            self.note(&result);
            let asked = match result {
                Ok(accepted) => return Ok(accepted),
                Err(SendError::TooLarge { .. }) => return Err(Loss::TooLarge),
                Err(SendError::Refused { .. }) => return Err(Loss::Refused),
                Err(SendError::Retryable { after, .. }) => after.unwrap_or_default(),
            };
            let retry = link.retry.as_ref().ok_or(Loss::RetriesExhausted)?;
            let delay = delays.get_or_insert_with(|| backoff(retry)).next().unwrap_or(retry.max_interval).max(asked);
            if retry.max_elapsed_time.is_some_and(|limit| began.elapsed() + delay > limit) {
                return Err(Loss::RetriesExhausted);
            }
            if self.hurry.run_until_cancelled(sleep(delay)).await.is_none() {
                sleep(delay.min(HURRIED_RETRY).max(asked)).await;
            }
        }
    }

    /// Keeps the exporter's health, and logs when it changes.
    fn note(&self, result: &Result<Accepted, SendError>) {
        let fault = match result {
            Ok(_) => None,
            Err(SendError::TooLarge { .. }) => return,
            Err(error) => Some(error.to_string()),
        };
        let earlier = self.queue().deliveries(|deliveries| {
            deliveries.failures += u64::from(fault.is_some());
            std::mem::replace(&mut deliveries.fault, fault.clone())
        });
        let exporter = &*self.queue().name;
        match (earlier, fault) {
            (None, Some(cause)) => tracing::warn!(exporter, "the exporter is failing: {cause}"),
            (Some(_), None) => tracing::info!(exporter, "the exporter works again"),
            _ => {}
        }
    }
}

/// Jitter adds up to as much again, so the delays start from half.
fn backoff(retry: &Retry) -> backon::ExponentialBackoff {
    let builder = ExponentialBuilder::new().with_jitter().with_jitter_seed(rand::random()).without_max_times();
    builder.with_min_delay(retry.initial_interval / 2).with_max_delay(retry.max_interval / 2).build()
}

/// Where to split a range of spans, and whether that is between two items. `ends` are those of the items.
fn middle(range: &Range<usize>, ends: &[usize]) -> (usize, bool) {
    let half = range.start + range.len() / 2;
    let inside = ends.iter().copied().filter(|end| range.start < *end && *end < range.end);
    inside.min_by_key(|end| end.abs_diff(half)).map_or((half, false), |end| (end, true))
}
