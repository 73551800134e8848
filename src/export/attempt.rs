//! One attempt at one batch: reading its payload back, encoding it, and sending it, in parts if it must be.

use std::sync::Arc;

use bytes::Bytes;
use tokio::time::Instant;

use super::destination::{self, Accepted, SendError};
use super::link::Link;
use crate::config::Signal;
use crate::engine::Outlet;
use crate::otlp::write::{self, Piece, encoded_size};
use crate::redact::Removals;
use crate::route::item::Cargo;
use crate::route::queue::{Loss, Queued};
use crate::route::schedule::{About, Answer, Outage};
use crate::store::{Commits, Loaded, PayloadReader};
use crate::time::{self, Millis};

/// What all items of a request have in common.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct FlowKey {
    pub signal: Signal,
    /// Its requests pass through as they came, and so cannot be joined.
    pub is_whole: bool,
    /// Those that are forwarded.
    pub headers: Arc<[(String, Vec<u8>)]>,
}

/// What has become of the spans of a batch so far. Only an item that goes in parts keeps one between attempts.
#[derive(Default)]
pub struct Progress {
    /// How many at the front have been sent or lost.
    done: usize,
    pub sent: u64,
    pub lost: [u64; Loss::ALL.len()],
}

pub struct Attempt {
    pub outlet: Outlet,
    pub storage: (Commits, PayloadReader),
    pub link: Arc<Link>,
    pub key: FlowKey,
    pub items: Vec<Queued>,
    pub progress: Progress,
    pub outcome: Outcome,
}

pub struct Outcome {
    pub answer: Answer,
    /// The longest wait for the backend.
    pub took: Millis,
    /// Of the latest request that failed.
    pub cause: Option<String>,
    /// Whether each item had anything to send, or needed nothing.
    pub is_readable: Vec<bool>,
}

impl Default for Outcome {
    fn default() -> Self {
        Self { answer: Answer::Dropped, took: 0, cause: None, is_readable: Vec::new() }
    }
}

impl Progress {
    pub fn has_begun(&self) -> bool {
        self.done > 0
    }

    fn lose(&mut self, spans: usize, loss: Loss) {
        self.done += spans;
        self.lost[loss as usize] += spans as u64;
    }

    fn accept(&mut self, spans: usize, accepted: &Accepted) {
        let rejected = accepted.rejected.min(spans as u64);
        self.done += spans;
        self.sent += spans as u64 - rejected;
        self.lost[Loss::Rejected as usize] += rejected;
    }
}

impl Attempt {
    pub async fn make(mut self) -> Self {
        let (commits, reader) = &self.storage;
        // A decision that left before it was stored could be made again, differently, after a crash.
        commits.stored(self.items.iter().map(|queued| queued.commit).max().unwrap_or_default()).await;
        let _read_back = self.outlet.lease(self.items.iter().map(|queued| queued.item.size()).sum());
        let blobs = Vec::from_iter(self.items.iter().flat_map(|queued| queued.item.payloads()).map(|it| &it.blob));
        self.outcome.answer = match reader.load(&blobs).await {
            Ok(loaded) => self.send_all(&loaded).await,
            Err(error) => {
                self.outcome.cause = Some(format!("storage cannot read the spans back: {error}"));
                Answer::Retry { outage: Outage::Unreadable, after: None }
            }
        };
        self
    }

    async fn send_all(&mut self, loaded: &Loaded) -> Answer {
        if let Cargo::Whole { request, .. } = &self.items[0].item.cargo {
            let Some(request) = loaded.get(&request.blob).map(|blob| request.cut_from(&blob)) else {
                return Answer::Dropped;
            };
            return self.send(request).await.map_or_else(|answer| answer, |_| Answer::Taken);
        }
        let mut pieces = Vec::new();
        for Queued { item, .. } in &self.items {
            let own = item.pieces(|blob| loaded.get(blob));
            self.outcome.is_readable.push(!own.is_empty() || item.spans() == 0);
            pieces.extend(own);
        }
        if self.items.len() == 1 || pieces.is_empty() {
            return self.send_in_parts(&pieces).await;
        }
        if encoded_size(&pieces) > self.link.max_request_size {
            return Answer::Refused(About::Unsendable);
        }
        self.send_pieces(&pieces).await.map_or_else(|answer| answer, |()| Answer::Taken)
    }

    /// In order, so that the root still comes last. Only a span that is too large alone is lost.
    async fn send_in_parts(&mut self, pieces: &[Piece]) -> Answer {
        let (mut limit, max_span_size) =
            (self.link.max_request_size.min(self.outlet.shares().usable / 16), self.link.max_span_size);
        let is_oversize = |piece: &Piece| piece.size_after(None) > max_span_size;
        let (mut answer, mut has_oversize) = (Answer::Dropped, pieces.iter().any(is_oversize));
        let is_all_or_nothing = self.link.wants_whole_records && self.key.signal == Signal::Traces;
        if has_oversize {
            self.outcome.cause = Some(format!("a span is larger than max_request_size, {max_span_size} bytes"));
        }
        while let Some(rest @ [first, ..]) = pieces.get(self.progress.done..) {
            if has_oversize && is_all_or_nothing && self.progress.sent == 0 {
                self.progress.lose(rest.len(), Loss::TooLarge);
                break;
            }
            let part = fitting(rest, limit);
            match if is_oversize(first) { Err(Answer::TooLarge) } else { self.send_pieces(part).await } {
                Ok(()) => answer = Answer::Taken,
                Err(Answer::TooLarge) if part.len() > 1 => limit = encoded_size(part) / 2,
                Err(Answer::TooLarge) => {
                    self.progress.lose(1, Loss::TooLarge);
                    has_oversize = true;
                }
                Err(failure) => return failure,
            }
        }
        answer
    }

    async fn send_pieces(&mut self, pieces: &[Piece]) -> Result<(), Answer> {
        let _copies = self.outlet.lease(2 * encoded_size(pieces));
        let accepted = self.send(write::request(pieces).into()).await?;
        self.progress.accept(pieces.len(), &accepted);
        Ok(())
    }

    async fn send(&mut self, request: Bytes) -> Result<Accepted, Answer> {
        self.redact_and_send(request).await.map_err(|error| {
            self.outcome.cause = Some(error.to_string());
            match error {
                SendError::Retryable { outage, after, .. } => Answer::Retry { outage, after: after.map(time::millis) },
                SendError::TooLarge { .. } => Answer::TooLarge,
                SendError::Refused { about, .. } => Answer::Refused(about),
            }
        })
    }

    async fn redact_and_send(&mut self, request: Bytes) -> Result<Accepted, SendError> {
        let (request, removals) = match self.link.redactor.clone() {
            Some(redactor) => destination::redacted(redactor, self.key.signal, request).await?,
            None => (request, Removals::default()),
        };
        let began = Instant::now();
        let result = self.link.sender.send(self.key.signal, request, &self.key.headers).await;
        self.outcome.took = self.outcome.took.max(time::millis(began.elapsed()));
        if result.is_ok() && removals != Removals::default() {
            self.outlet.queue().deliveries(|deliveries| {
                deliveries.redacted.iter_mut().zip(removals).for_each(|(total, more)| *total += more);
            });
        }
        result
    }
}

/// The first, however large, and those after it that fit in a request of `limit` bytes.
fn fitting(pieces: &[Piece], limit: usize) -> &[Piece] {
    let mut size = pieces[0].size_after(None);
    let more = pieces.windows(2).take_while(|pair| {
        size += pair[1].size_after(Some(&pair[0]));
        size <= limit
    });
    &pieces[..=more.count()]
}
