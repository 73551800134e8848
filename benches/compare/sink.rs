//! Stands where the evaluator would, and notes what arrives.

use std::io::Read;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use bytes::Bytes;
use flate2::bufread::GzDecoder;
use parking_lot::Mutex;
use prost::Message as _;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use crate::case::Signal;
use crate::failure::Result;
use crate::server::{self, Message};
use crate::tally::{Tally, place_of};

pub struct Sink {
    pub address: SocketAddr,
    pub arrived: Arc<Mutex<Tally>>,
    server: JoinHandle<Result<()>>,
}

impl Sink {
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let arrived = Arc::new(Mutex::new(Tally::default()));
        let tally = arrived.clone();
        let server = tokio::spawn(server::serve(listener, move |message| {
            // Off the senders' threads, whose acknowledgement times would include it, but before the reply.
            if let Err(failure) = tokio::task::block_in_place(|| note(message, &tally)) {
                eprintln!("the sink cannot read a request: {failure}");
            }
        }));
        Ok(Self { address, arrived, server })
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        self.server.abort();
    }
}

fn note(Message { signal, mut body, gzip }: Message, arrived: &Mutex<Tally>) -> Result<()> {
    if gzip {
        let mut inflated = Vec::with_capacity(4 * body.len());
        GzDecoder::new(&body[..]).read_to_end(&mut inflated)?;
        body = inflated.into();
    }
    let scopes = Export::decode(body)?.resources.into_iter().flat_map(|resource| resource.scopes);
    let mut arrived = arrived.lock();
    for item in scopes.flat_map(|scope| scope.items) {
        let size = item.len();
        let (trace, span) = match signal {
            Signal::Traces => SpanIds::decode(item).map(|ids| (ids.trace, ids.span))?,
            Signal::Logs => LogIds::decode(item).map(|ids| (ids.trace, ids.span))?,
        };
        // Damaged ids show as a record that was not due.
        let place = place_of(signal, span.last().copied().unwrap_or_default());
        arrived.add(trace[..].try_into().unwrap_or_default(), place, size);
    }
    Ok(())
}

// OTLP's messages with only the fields that the check needs, so that the rest is skipped and not decoded.

#[derive(prost::Message)]
struct Export {
    #[prost(message, repeated, tag = 1)]
    resources: Vec<ResourceSpans>,
}

#[derive(prost::Message)]
struct ResourceSpans {
    #[prost(message, repeated, tag = 2)]
    scopes: Vec<ScopeSpans>,
}

#[derive(prost::Message)]
struct ScopeSpans {
    /// Spans, or log records.
    #[prost(bytes = "bytes", repeated, tag = 2)]
    items: Vec<Bytes>,
}

#[derive(prost::Message)]
struct SpanIds {
    #[prost(bytes = "bytes", tag = 1)]
    trace: Bytes,
    #[prost(bytes = "bytes", tag = 2)]
    span: Bytes,
}

#[derive(prost::Message)]
struct LogIds {
    #[prost(bytes = "bytes", tag = 9)]
    trace: Bytes,
    #[prost(bytes = "bytes", tag = 10)]
    span: Bytes,
}
