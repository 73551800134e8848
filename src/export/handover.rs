//! Sends a stopping replica's undecided spans to the rest of its fleet.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};

use super::destination::{SendError, Sender, SetupError};
use crate::clock;
use crate::config::{self, Destination, MIB, Otlp, Protocol, Secret, Signal};
use crate::engine::SHARDS;
use crate::engine::handover::Undecided;
use crate::engine::member::Member;
use crate::otlp::had::HadBy;
use crate::otlp::wire;
use crate::otlp::write::{self, Piece};
use crate::route::held::Held;
use crate::route::payload::SPAN_FIELD;
use crate::store::PayloadReader;

/// Far below any receiver's limit, and enough to make a round trip's cost small.
const REQUEST_BYTES: usize = MIB;
/// Requests that come together share a sync of the disk.
const AT_ONCE: usize = 8;
/// A balancer may offer a replica that is stopping too. If none answers for this long, there is none.
const PATIENCE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum HandoverError {
    #[error(transparent)]
    Send(#[from] SendError),
    #[error("cannot read storage: {0}")]
    Storage(#[from] std::io::Error),
    #[error("the time ran out; raise --drain-timeout")]
    OutOfTime,
}

pub struct Handover {
    sender: Sender,
    member: Member,
    reader: PayloadReader,
}

/// What the spans of one request must have in common. In this order, a root comes after the rest of its record.
fn kind(held: &Held) -> impl Ord + '_ {
    (&held.origin.headers, !held.is_log, std::cmp::Reverse(held.had))
}

/// The spans that go in the next request: at least one.
fn next_request(spans: &[Undecided]) -> &[Undecided] {
    let mut size = 0;
    let fits = |(_, held): &&Undecided| {
        size += held.payload.len() + held.origin.size_after(None);
        size <= REQUEST_BYTES && kind(held) == kind(&spans[0].1)
    };
    &spans[..spans.iter().take_while(fits).count().max(1)]
}

impl Handover {
    pub fn new(settings: &config::Handover, member: Member, reader: PayloadReader) -> Result<Self, SetupError> {
        let (traces, logs) = (Some(settings.traces.clone()), Some(settings.logs.clone()));
        let otlp = Otlp {
            protocol: Protocol::Http { traces, metrics: None, logs, json: false },
            headers: Vec::new(),
            compression: None,
            timeout: PATIENCE,
            tls: settings.tls.clone(),
            proxy: None,
            retry: None,
            max_request_size: REQUEST_BYTES,
            sends_any_span: true,
        };
        Ok(Self { sender: Sender::new(&Destination::Otlp(Box::new(otlp)))?, member, reader })
    }

    /// What was not taken when it fails is still this replica's.
    pub async fn send_all(self, token: Option<Secret>, deadline: Instant) -> Result<(), HandoverError> {
        let (handover, mut senders) = (Arc::new(self), JoinSet::<Result<(), HandoverError>>::new());
        for first in 0..AT_ONCE {
            let (handover, token) = (handover.clone(), token.clone());
            senders.spawn(async move {
                for shard in (first..SHARDS).step_by(AT_ONCE) {
                    handover.send_shard(shard, token.as_ref(), deadline).await?;
                }
                Ok(())
            });
        }
        senders.join_all().await.into_iter().collect()
    }

    async fn send_shard(&self, shard: usize, token: Option<&Secret>, deadline: Instant) -> Result<(), HandoverError> {
        let mut spans = self.member.undecided(shard);
        spans.sort_by(|a, b| kind(&a.1).cmp(&kind(&b.1)));
        let mut rest = &spans[..];
        while !rest.is_empty() {
            let request = next_request(rest);
            timeout_at(deadline, self.send(request, token)).await.map_err(|_| HandoverError::OutOfTime)??;
            self.member.handed_over(shard, request, clock::now());
            rest = &rest[request.len()..];
        }
        Ok(())
    }

    async fn send(&self, spans: &[Undecided], token: Option<&Secret>) -> Result<(), HandoverError> {
        let (request, first) = (self.encode(spans).await?, &spans[0].1);
        let mut headers = first.origin.headers.to_vec();
        // A forwarded `authorization` names the span's tenant, and was a valid token when the span came.
        if let Some(token) = token.filter(|_| headers.iter().all(|(name, _)| name != AUTHORIZATION.as_str())) {
            headers.push((AUTHORIZATION.to_string(), format!("Bearer {}", token.expose()).into()));
        }
        headers.push((HadBy::HEADER.to_owned(), first.had.as_str().into()));
        let (signal, began) = (if first.is_log { Signal::Logs } else { Signal::Traces }, Instant::now());
        loop {
            match self.sender.send(signal, request.clone(), &headers).await {
                Err(SendError::Retryable { .. }) if began.elapsed() < PATIENCE => sleep(PAUSE).await,
                outcome => return Ok(outcome.map(drop)?),
            }
        }
    }

    /// Spans that storage has lost are left out, and counted there.
    async fn encode(&self, spans: &[Undecided]) -> std::io::Result<Bytes> {
        let loaded = self.reader.load(&Vec::from_iter(spans.iter().map(|(_, held)| &held.payload.blob))).await?;
        let piece = |(_, held): &Undecided| {
            let bytes = held.payload.cut_from(&loaded.get(&held.payload.blob)?);
            let span = bytes.slice_ref(wire::children(&bytes, SPAN_FIELD).next()?);
            Some(Piece { origin: held.origin.clone(), span })
        };
        Ok(write::request(&Vec::from_iter(spans.iter().filter_map(piece))).into())
    }
}
