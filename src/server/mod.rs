//! What the receivers and the admin port share: listening, connections, tokens and replies.

mod connection;
mod port;
mod roster;
mod tokens;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};

pub use connection::{Connections, SLOW};
pub use port::{ListenError, Port};
pub use tokens::Tokens;

pub type Request = http::Request<hyper::body::Incoming>;
pub type Response = http::Response<UnsyncBoxBody<Bytes, std::convert::Infallible>>;

pub const JSON: &str = "application/json";

pub fn reply(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()).boxed_unsync());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub fn json_reply(status: StatusCode, body: &impl serde::Serialize) -> Response {
    reply(status, JSON, serde_json::to_vec(body).expect("replies have only text for keys"))
}
