//! The HTTP receiver's routes, and OTLP over HTTP.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{ALLOW, CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use hyper::body::{Body, Incoming};
use prost::Message;
use serde_json::json;

use super::body::{self, Compression, Limit, Reader};
use super::refusal::{self, Refusal};
use super::{Receiver, grpc, health};
use crate::config::Signal;
use crate::otlp::json;
use crate::server::{JSON, Request, Response, json_reply, reply};

const PROTOBUF: &str = "application/x-protobuf";

enum Route {
    Otlp(Signal),
    Costs,
    Decide,
    Feedback,
    Scores,
}

#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    Protobuf,
    Json,
}

fn encoding(headers: &HeaderMap) -> Option<Encoding> {
    let media_type = headers.get(CONTENT_TYPE)?.to_str().ok()?.split(';').next()?.trim().to_ascii_lowercase();
    match &*media_type {
        PROTOBUF | "application/protobuf" => Some(Encoding::Protobuf),
        JSON => Some(Encoding::Json),
        _ => None,
    }
}

/// A body that cannot be parsed is often sound, and only wrongly labelled.
fn blaming_headers(refusal: Refusal, body: &[u8]) -> Refusal {
    match (&refusal, body) {
        (Refusal::Protobuf(_) | Refusal::Json(_), [0x1F, 0x8B, ..]) => {
            Refusal::Invalid("the body is gzipped; compress it once, and send `content-encoding: gzip`".into())
        }
        (Refusal::Protobuf(_) | Refusal::Json(_), [0x28, 0xB5, 0x2F, 0xFD, ..]) => {
            Refusal::Invalid("the body is zstd; compress it once, and send `content-encoding: zstd`".into())
        }
        (Refusal::Protobuf(_), [b'{', ..]) => {
            Refusal::Invalid("the body looks like JSON; send `content-type: application/json`".into())
        }
        _ => refusal,
    }
}

impl Receiver {
    pub async fn http(self: Arc<Self>, request: Request, max_size: usize) -> Response {
        let (head, mut body) = request.into_parts();
        if let Some(response) = health::answer(&head) {
            body::discard(body).await;
            return response;
        }
        match self.route(&head, &mut body, max_size).await {
            Ok(response) => response,
            Err(refusal) => {
                body::discard(body).await;
                self.refuse(&refusal, &head.headers)
            }
        }
    }

    async fn route(&self, head: &Parts, body: &mut Incoming, max_size: usize) -> Result<Response, Refusal> {
        let headers = &head.headers;
        if grpc::is_grpc(headers) {
            return Err(Refusal::NoSuchRoute(
                "this is the HTTP port; send gRPC to the gRPC receiver, by default on port 4317",
            ));
        }
        self.authorize(headers)?;
        let route = match head.uri.path().trim_matches('/') {
            // The second is where the Langfuse SDK posts, whatever its base URL.
            "v1/traces" | "api/public/otel/v1/traces" => Route::Otlp(Signal::Traces),
            "v1/metrics" => Route::Otlp(Signal::Metrics),
            "v1/logs" => Route::Otlp(Signal::Logs),
            "v1/costs" => Route::Costs,
            "v1/decide" => Route::Decide,
            "v1/feedback" => Route::Feedback,
            "v1/scores" => Route::Scores,
            _ => {
                return Err(Refusal::NoSuchRoute(
                    "the routes here are /v1/traces, /v1/metrics, /v1/logs, /v1/costs, /v1/decide, /v1/feedback and \
                     /v1/scores; the status is on the admin port, by default 8888",
                ));
            }
        };
        if head.method != Method::POST {
            return Err(Refusal::NotPost);
        }
        let response = {
            let mut reader = Reader::new(&self.intake, Limit { bytes: max_size, key: "max_request_body_size" });
            let compression = Compression::named(headers.get(CONTENT_ENCODING))?;
            let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
            let bytes = reader.rest(body, &[], declared).await?;
            let bytes = reader.inflate(bytes, compression)?;
            match route {
                Route::Otlp(signal) => self
                    .export(signal, &bytes, headers, &mut reader, max_size)
                    .map_err(|refusal| blaming_headers(refusal, &bytes))?,
                Route::Costs => self.cost(&bytes, headers)?,
                Route::Feedback => self.feedback(&bytes, headers).await?,
                Route::Scores => self.score(&bytes, headers).await?,
                Route::Decide => self.decide(&bytes, headers).await?,
            }
        };
        self.commits.barrier().await?;
        Ok(response)
    }

    fn export(
        &self,
        signal: Signal,
        bytes: &Bytes,
        headers: &HeaderMap,
        reader: &mut Reader<'_>,
        max_size: usize,
    ) -> Result<Response, Refusal> {
        if encoding(headers).ok_or(Refusal::ContentType)? == Encoding::Protobuf {
            return Ok(reply(StatusCode::OK, PROTOBUF, self.take(signal, bytes, headers)?.encode_to_vec()));
        }
        reader.reserve(bytes.len())?;
        let (protobuf, left_out) = json::salvage(signal, bytes, max_size)?;
        let count = match signal {
            Signal::Traces => "rejectedSpans",
            Signal::Metrics => "rejectedDataPoints",
            Signal::Logs => "rejectedLogRecords",
        };
        let body = self.take_rest(signal, &protobuf.into(), left_out, headers)?.partial_success.map_or(json!({}), |partial| {
            json!({"partialSuccess": {count: partial.rejected_spans.to_string(), "errorMessage": partial.error_message}})
        });
        Ok(json_reply(StatusCode::OK, &body))
    }

    /// A `google.rpc.Status`, in the form that the request had.
    pub(super) fn refuse(&self, refusal: &Refusal, headers: &HeaderMap) -> Response {
        refusal.note(&self.intake);
        if grpc::is_grpc(headers) {
            return grpc::refuse(refusal);
        }
        let ((status, code), message) = (refusal.codes(), refusal.to_string());
        let mut response = match encoding(headers) {
            Some(Encoding::Protobuf) => reply(
                status,
                PROTOBUF,
                tonic_types::Status { code: code.into(), message, details: Vec::new() }.encode_to_vec(),
            ),
            _ => json_reply(status, &json!({"code": i32::from(code), "message": message})),
        };
        response.headers_mut().extend(match status {
            StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, refusal::RETRY_AFTER.as_secs().into())),
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            StatusCode::METHOD_NOT_ALLOWED => Some((ALLOW, HeaderValue::from_static("POST"))),
            _ => None,
        });
        response
    }
}
