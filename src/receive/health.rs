//! `/healthz` and gRPC's health service, for load balancers and probes. A receiver that answers at all is serving: at a stop it
//! closes its connections.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::StatusCode;
use http::request::Parts;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame};

use super::grpc;
use crate::server::{Response, reply};

/// A `HealthCheckResponse` whose status is `SERVING`.
const SERVING: &[u8] = &[0x08, 0x01];

/// `None` for any other request. The answer is the same whichever service is asked about.
pub fn answer(head: &Parts) -> Option<Response> {
    let response = || grpc::success(SERVING);
    match head.uri.path() {
        "/healthz" => Some(reply(StatusCode::OK, "text/plain", "ok\n")),
        "/grpc.health.v1.Health/Check" => Some(response()),
        "/grpc.health.v1.Health/Watch" => Some(response().map(|_| Endless(Some(grpc::framed(SERVING))).boxed_unsync())),
        _ => None,
    }
}

/// One message, and then no other for as long as the connection lasts.
struct Endless(Option<Bytes>);

impl Body for Endless {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.0.take().map_or(Poll::Pending, |message| Poll::Ready(Some(Ok(Frame::data(message)))))
    }
}
