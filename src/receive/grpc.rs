//! OTLP over gRPC. The one message of a call is read straight from its frames, with a single copy.

use std::future::ready;
use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use prost::Message;

use super::body::{self, Compression, Limit, Reader};
use super::refusal::Refusal;
use super::{Receiver, health};
use crate::config::Signal;
use crate::server::{Request, Response, reply};

const GRPC: &str = "application/grpc";
/// Whether the message is compressed, and its length.
const PREFIX: usize = 5;

pub fn is_grpc(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(GRPC.as_bytes()))
}

pub fn refuse(refusal: &Refusal) -> Response {
    let mut response = reply(StatusCode::OK, GRPC, "");
    response.headers_mut().insert("grpc-accept-encoding", HeaderValue::from_static("gzip,zstd,deflate"));
    refusal.grpc_status().add_header(response.headers_mut()).expect("a status is encoded to fit a header");
    response
}

pub fn framed(message: &[u8]) -> Bytes {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat().into()
}

pub fn success(message: &[u8]) -> Response {
    let trailers = HeaderMap::from_iter([(tonic::Status::GRPC_STATUS, HeaderValue::from_static("0"))]);
    reply(StatusCode::OK, GRPC, framed(message))
        .map(|body| body.with_trailers(ready(Some(Ok(trailers)))).boxed_unsync())
}

impl Receiver {
    pub async fn grpc(self: Arc<Self>, request: Request, max_size: usize) -> Response {
        let (head, mut body) = request.into_parts();
        let response = match health::answer(&head) {
            Some(response) => response,
            None => match self.call(&head, &mut body, max_size).await {
                Ok(message) => return success(&message),
                Err(refusal) => self.refuse(&refusal, &head.headers),
            },
        };
        body::discard(body).await;
        response
    }

    async fn call(&self, head: &Parts, body: &mut Incoming, max_size: usize) -> Result<Vec<u8>, Refusal> {
        if !is_grpc(&head.headers) {
            return Err(Refusal::NoSuchRoute(
                "this is the gRPC port; send HTTP to the HTTP receiver, by default on port 4318",
            ));
        }
        self.authorize(&head.headers)?;
        let signal = match head.uri.path() {
            "/opentelemetry.proto.collector.trace.v1.TraceService/Export" => Signal::Traces,
            "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export" => Signal::Metrics,
            "/opentelemetry.proto.collector.logs.v1.LogsService/Export" => Signal::Logs,
            _ => return Err(Refusal::NoSuchRoute("only OTLP's Export of traces, metrics and logs is served")),
        };
        let reply = {
            let mut reader = Reader::new(&self.intake, Limit { bytes: max_size, key: "max_recv_msg_size_mib" });
            self.take(signal, &read_message(&mut reader, body, &head.headers).await?, &head.headers)?
        };
        self.commits.barrier().await?;
        Ok(reply.encode_to_vec())
    }
}

async fn read_message(reader: &mut Reader<'_>, body: &mut Incoming, headers: &HeaderMap) -> Result<Bytes, Refusal> {
    let mut start = reader.chunk(body).await?.ok_or(Refusal::CutOff)?;
    while start.len() < PREFIX {
        start = [start, reader.chunk(body).await?.ok_or(Refusal::CutOff)?].concat().into();
    }
    let length = u32::from_be_bytes([start[1], start[2], start[3], start[4]]) as usize;
    let compression = if start[0] == 0 { Compression::None } else { Compression::named(headers.get("grpc-encoding"))? };
    let message = reader.rest(body, &start[PREFIX..], length).await?;
    match message.len().cmp(&length) {
        std::cmp::Ordering::Less => Err(Refusal::CutOff),
        std::cmp::Ordering::Equal => reader.inflate(message, compression),
        std::cmp::Ordering::Greater => Err(Refusal::Invalid("a call to Export must hold exactly one message".into())),
    }
}
