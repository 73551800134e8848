//! One attempt to deliver one request. Queues, batching and retries are the caller's.

mod debug;
mod file;
mod grpc;
mod http;
mod outgoing;
mod rotation;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;

use crate::client::{ClientError, Unanswered};
use crate::config::{Destination, Protocol, Signal};
use crate::otlp::json::JsonError;
use crate::redact::{Redactor, Removals};
use crate::route::schedule::{About, Outage};

/// The most that is kept of a backend's partial-success message, in bytes.
const MAX_MESSAGE: usize = 1024;

/// Below this many bytes, encoding costs less than handing the work to another thread.
const INLINE_WORK: usize = 16 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error("cannot write to {path}: {cause}")]
    File { path: PathBuf, cause: std::io::Error },
}

/// The backend took the request, but for `rejected` of its items. It must not be sent again.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Accepted {
    pub rejected: u64,
    /// The backend's own words, which may quote a prompt.
    pub message: String,
}

impl Accepted {
    /// Reads a reply of any signal: all three have the same fields. One that cannot be read rejects nothing.
    fn from_reply(protobuf: &[u8]) -> Self {
        let reply = ExportTraceServiceResponse::decode(protobuf).unwrap_or_default();
        let partial = reply.partial_success.unwrap_or_default();
        let message = &partial.error_message;
        Self {
            rejected: partial.rejected_spans.try_into().unwrap_or(0),
            message: message[..message.floor_char_boundary(MAX_MESSAGE)].to_owned(),
        }
    }
}

/// A `cause` is one short line that is safe to log. It holds no secret, and the backend's own words only if the
/// request was empty: they may quote a prompt.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SendError {
    /// `after` is the delay that the backend asked for.
    #[error("{cause}")]
    Retryable { cause: String, outage: Outage, after: Option<Duration> },
    /// Smaller requests may pass.
    #[error("{cause}")]
    TooLarge { cause: String },
    #[error("{cause}")]
    Refused { cause: String, about: About },
}

impl SendError {
    fn retryable(cause: impl Into<String>) -> Self {
        Self::Retryable { cause: cause.into(), outage: Outage::Down, after: None }
    }

    fn refused(about: About, cause: impl Into<String>) -> Self {
        Self::Refused { cause: cause.into(), about }
    }

    fn quoting(mut self, reason: Option<String>) -> Self {
        let (Self::Retryable { cause, .. } | Self::TooLarge { cause } | Self::Refused { cause, .. }) = &mut self;
        cause.extend(reason.map(|reason| format!("; the backend says {reason:?}")));
        self
    }
}

impl From<JsonError> for SendError {
    fn from(error: JsonError) -> Self {
        Self::refused(About::Unsendable, format!("cannot be written as JSON: {error}"))
    }
}

impl From<Unanswered> for SendError {
    fn from(error: Unanswered) -> Self {
        let outage = if error.is_timeout { Outage::Timeout } else { Outage::Down };
        Self::Retryable { cause: error.to_string(), outage, after: None }
    }
}

pub struct Sender(Kind);

enum Kind {
    Debug,
    File(file::FileSender),
    Grpc(grpc::GrpcSender),
    Http(Box<http::HttpSender>),
}

impl Sender {
    /// Reads the TLS files or creates the output file. Connections are made when they are first needed.
    pub fn new(destination: &Destination) -> Result<Self, SetupError> {
        Ok(Self(match destination {
            Destination::Debug => Kind::Debug,
            Destination::File { path, rotation } => Kind::File(file::FileSender::new(path, rotation.clone())?),
            Destination::Otlp(otlp) => match &otlp.protocol {
                Protocol::Grpc { endpoint } => Kind::Grpc(grpc::GrpcSender::new(otlp, endpoint)?),
                Protocol::Http { traces, metrics, logs, json } => {
                    let endpoints = [traces.clone(), metrics.clone(), logs.clone()];
                    Kind::Http(Box::new(http::HttpSender::new(otlp, endpoints, *json)?))
                }
            },
        }))
    }

    /// Sends `request`, which is uncompressed protobuf. `forwarded` headers replace configured ones of the same name.
    pub async fn send(
        &self,
        signal: Signal,
        request: Bytes,
        forwarded: &[(String, Vec<u8>)],
    ) -> Result<Accepted, SendError> {
        match &self.0 {
            Kind::Debug => debug::send(signal, request).await,
            Kind::File(sender) => sender.send(signal, request).await,
            Kind::Grpc(sender) => sender.send(signal, request, forwarded).await,
            Kind::Http(sender) => sender.send(signal, request, forwarded).await,
        }
    }
}

/// The request as it may leave, and what was taken out of it.
pub async fn redacted(redactor: Arc<Redactor>, signal: Signal, request: Bytes) -> Result<(Bytes, Removals), SendError> {
    let unreadable = |error| SendError::refused(About::Unsendable, format!("cannot be redacted: {error}"));
    encoding(request.len(), move || redactor.request(signal, request).map_err(unreadable)).await
}

/// Runs `work` where it cannot hold up the async workers.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, SendError> + Send + 'static,
) -> Result<T, SendError> {
    tokio::task::spawn_blocking(work).await.map_err(|_| SendError::retryable("the attempt was interrupted"))?
}

/// Runs `encode` over `size` bytes: here if they are few, else off the async workers.
async fn encoding<T: Send + 'static>(
    size: usize,
    encode: impl FnOnce() -> Result<T, SendError> + Send + 'static,
) -> Result<T, SendError> {
    if size < INLINE_WORK { encode() } else { blocking(encode).await }
}
