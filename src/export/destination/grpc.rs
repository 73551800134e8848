//! OTLP over gRPC.

use std::error::Error;
use std::future::ready;
use std::task::{Context, Poll};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use bytes::{Buf, BufMut, Bytes};
use http::uri::PathAndQuery;
use http::{HeaderValue, StatusCode, Uri};
use http_body_util::{BodyExt, Full};
use tonic::body::Body;
use tonic::client::Grpc;
use tonic::codec::{Codec, CompressionEncoding, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::codegen::{BoxFuture, Service};
use tonic::metadata::MetadataMap;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use super::outgoing::{self, MAX_REPLY};
use super::{About, Accepted, Outage, SendError, SetupError, encoding};
use crate::client::{self, Client};
use crate::config::{Compression, Otlp, Signal};

/// A message's prefix: whether it is compressed, and its length.
const PREFIX: usize = 5;

/// tonic panics on a deadline that its header cannot hold.
const MAX_DEADLINE: Duration = Duration::from_secs(24 * 3600);

pub struct GrpcSender {
    client: Client,
    compression: Option<Compression>,
    endpoint: Uri,
}

impl GrpcSender {
    pub fn new(otlp: &Otlp, endpoint: &Uri) -> Result<Self, SetupError> {
        Ok(Self {
            client: outgoing::client(otlp, endpoint)?,
            compression: otlp.compression,
            endpoint: endpoint.clone(),
        })
    }

    pub async fn send(
        &self,
        signal: Signal,
        protobuf: Bytes,
        forwarded: &[(String, Vec<u8>)],
    ) -> Result<Accepted, SendError> {
        let path = PathAndQuery::from_static(match signal {
            Signal::Traces => "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
            Signal::Metrics => "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
            Signal::Logs => "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
        });
        let quotable = protobuf.is_empty().then(|| forwarded.to_vec());
        let transport = Transport { client: self.client.clone(), compression: self.compression, quotable };
        let mut request = tonic::Request::new(protobuf);
        *request.metadata_mut() = MetadataMap::from_headers(outgoing::headers(forwarded)?);
        request.set_timeout(self.client.timeout().min(MAX_DEADLINE));

        let mut client = Grpc::with_origin(transport, self.endpoint.clone())
            .accept_compressed(CompressionEncoding::Gzip)
            .max_decoding_message_size(MAX_REPLY);
        match client.unary(request, path, RawCodec).await {
            Ok(reply) => Ok(Accepted::from_reply(reply.get_ref())),
            Err(status) => match status.source().and_then(|source| source.downcast_ref::<SendError>()) {
                Some(error) => Err(error.clone()),
                // The transport saw the backend say OK, so only the reply's message is unreadable.
                None => Ok(Accepted::default()),
            },
        }
    }
}

/// What a status means. Its message is not passed on, since it may quote the request.
fn failure(status: &Status) -> SendError {
    let cause = format!("gRPC status {:?}", status.code());
    let retry_info = status.get_details_retry_info();
    let after = retry_info.as_ref().and_then(|info| info.retry_delay).and_then(client::requested_delay);
    let retryable = |outage, hint| SendError::Retryable { cause: format!("{cause}; {hint}"), outage, after };
    let refused = |about, hint| SendError::refused(about, format!("{cause}; {hint}"));
    match status.code() {
        Code::ResourceExhausted | Code::OutOfRange if retry_info.is_none() && is_about_size(status.message()) => {
            SendError::TooLarge { cause: format!("{cause}: the request is too large") }
        }
        Code::ResourceExhausted if retry_info.is_none() => refused(About::Endpoint, "a quota may be used up"),
        Code::ResourceExhausted => retryable(Outage::RateLimit, "the backend limits the rate"),
        Code::Cancelled | Code::DeadlineExceeded => {
            retryable(Outage::Timeout, "if the backend is only slow, raise `timeout`")
        }
        Code::Aborted | Code::OutOfRange | Code::Unavailable | Code::DataLoss => {
            retryable(Outage::Down, "the backend is down or overloaded")
        }
        Code::Unauthenticated | Code::PermissionDenied => {
            refused(About::Endpoint, "check the credentials in `headers`")
        }
        Code::Unimplemented => refused(About::Endpoint, "the backend does not take this signal, or this `compression`"),
        Code::NotFound => refused(About::Endpoint, "check the endpoint, and any project that `headers` names"),
        Code::InvalidArgument | Code::FailedPrecondition | Code::AlreadyExists => {
            refused(About::Content, "the backend objects to the content, or lacks a header that it needs")
        }
        Code::Internal | Code::Unknown | Code::Ok => refused(About::Either, "see the backend's own log"),
    }
}

/// gRPC has no code for an oversize message, so this goes by the words that its implementations use.
fn is_about_size(message: &str) -> bool {
    let message = message.to_ascii_lowercase();
    ["larger than", "too large", "too big", "size"].iter().any(|words| message.contains(words))
}

/// Carries tonic's calls over the shared client, and fails on any outcome but the status OK.
///
/// It compresses too, because tonic would do that at level 6 and on an async worker.
#[derive(Clone)]
struct Transport {
    client: Client,
    compression: Option<Compression>,
    /// The forwarded headers of a request that is empty, so that the backend's reason can be quoted.
    quotable: Option<Vec<(String, Vec<u8>)>>,
}

impl Service<http::Request<Body>> for Transport {
    type Response = http::Response<Body>;
    type Error = SendError;
    type Future = BoxFuture<Self::Response, SendError>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), SendError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        Box::pin(exchange(self.clone(), request))
    }
}

async fn exchange(transport: Transport, request: http::Request<Body>) -> Result<http::Response<Body>, SendError> {
    let (mut head, body) = request.into_parts();
    let mut message = body.collect().await.map_err(|_| too_large_to_frame())?.to_bytes();
    if let Some(compression) = transport.compression {
        head.headers.insert("grpc-encoding", HeaderValue::from_static(compression.as_str()));
        message = encoding(message.len(), move || compress(compression, &message)).await?;
    }
    let mut reply = transport.client.exchange(http::Request::from_parts(head, message)).await?;

    // tonic panics on details that are not base64.
    for headers in [&mut reply.headers, &mut reply.trailers] {
        if headers.get(Status::GRPC_STATUS_DETAILS).is_some_and(|text| STANDARD_PAD_INDIFFERENT.decode(text).is_err()) {
            headers.remove(Status::GRPC_STATUS_DETAILS);
        }
    }
    let reason = || transport.client.reason(&reply, transport.quotable.as_ref()?);
    match Status::from_header_map(&reply.headers).or_else(|| Status::from_header_map(&reply.trailers)) {
        Some(status) if status.code() == Code::Ok => {}
        Some(status) => return Err(failure(&status).quoting(reason())),
        None if reply.status == StatusCode::OK => {
            return Err(SendError::retryable("the reply ended without a gRPC status"));
        }
        // A proxy answered in the backend's place.
        None => return Err(super::http::failure(&reply).quoting(reason())),
    }
    let body = Full::new(reply.body).with_trailers(ready(Some(Ok(reply.trailers))));
    let mut response = http::Response::new(Body::new(body));
    *response.headers_mut() = reply.headers;
    Ok(response)
}

fn compress(compression: Compression, message: &[u8]) -> Result<Bytes, SendError> {
    let mut compressed = outgoing::compress(compression, message.get(PREFIX..).unwrap_or_default(), vec![1; PREFIX])?;
    let length = u32::try_from(compressed.len() - PREFIX).map_err(|_| too_large_to_frame())?;
    compressed[1..PREFIX].copy_from_slice(&length.to_be_bytes());
    Ok(compressed.into())
}

fn too_large_to_frame() -> SendError {
    SendError::TooLarge { cause: "the request is too large for gRPC".to_owned() }
}

/// Passes messages through as bytes.
#[derive(Clone, Copy)]
struct RawCodec;

impl Codec for RawCodec {
    type Encode = Bytes;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for RawCodec {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, message: Bytes, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(&message);
        Ok(())
    }
}

impl Decoder for RawCodec {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining())))
    }
}
