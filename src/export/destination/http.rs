//! OTLP over HTTP, as protobuf or JSON.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Method, Request, Uri};

use super::connection::{self, Connection, Reply};
use super::{Accepted, SendError, SetupError, encoding};
use crate::config::{Otlp, Signal};
use crate::otlp::json;

pub struct HttpSender {
    connection: Connection,
    /// For traces, metrics and logs.
    endpoints: [Option<Uri>; 3],
    json: bool,
}

impl HttpSender {
    pub fn new(otlp: &Otlp, endpoints: [Option<Uri>; 3], json: bool) -> Result<Self, SetupError> {
        Ok(Self { connection: Connection::new(otlp, endpoints.iter().flatten())?, endpoints, json })
    }

    pub async fn send(
        &self,
        signal: Signal,
        protobuf: Bytes,
        forwarded: &[(String, Vec<u8>)],
    ) -> Result<Accepted, SendError> {
        let [traces, metrics, logs] = &self.endpoints;
        let endpoint = match signal {
            Signal::Traces => traces,
            Signal::Metrics => metrics,
            Signal::Logs => logs,
        };
        let Some(endpoint) = endpoint else {
            return Err(SendError::Refused { cause: format!("no endpoint is set for {}", signal.as_str()) });
        };

        let (as_json, gzip) = (self.json, self.connection.gzip);
        let mut headers = self.connection.headers(forwarded)?;
        let content_type = if as_json { "application/json" } else { "application/x-protobuf" };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        headers.remove(CONTENT_ENCODING);
        if gzip {
            headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let work = if as_json || gzip { protobuf.len() } else { 0 };
        let body = encoding(work, move || {
            let body = if as_json { json::from_protobuf(signal, &protobuf)?.into() } else { protobuf };
            Ok(if gzip { connection::gzip(&body, Vec::new())?.into() } else { body })
        });

        let mut request = Request::new(body.await?);
        *request.method_mut() = Method::POST;
        *request.uri_mut() = endpoint.clone();
        *request.headers_mut() = headers;
        let reply = self.connection.exchange(request).await?;
        if reply.status.is_success() { accepted(&reply) } else { Err(failure(&reply)) }
    }
}

fn accepted(reply: &Reply) -> Result<Accepted, SendError> {
    let starts_with = |text: &[u8], start: &str| {
        text.trim_ascii_start().get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start.as_bytes()))
    };
    let content_type = reply.headers.get(CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    // A web app that serves its page on every path would otherwise swallow everything in silence.
    if starts_with(content_type, "text/html") && starts_with(&reply.body, "<!doctype html") {
        return Err(SendError::Refused { cause: "the reply is a web page, not OTLP; check the endpoint".to_owned() });
    }
    if starts_with(content_type, "application/json") {
        return Ok(Accepted::from_reply(&json::reply_to_protobuf(&reply.body).unwrap_or_default()));
    }
    Ok(Accepted::from_reply(&reply.body))
}

/// What a status other than success means. The body is left unread, since it may quote the request.
pub fn failure(reply: &Reply) -> SendError {
    let code = reply.status.as_u16();
    let status = format!("HTTP {code} {}", reply.status.canonical_reason().unwrap_or_default());
    let cause = status.trim_end().to_owned();
    let hint = match code {
        429 | 502..=504 => {
            return SendError::Retryable { cause, after: retry_after(&reply.headers, SystemTime::now()) };
        }
        413 => return SendError::TooLarge { cause },
        300..=399 => "redirects are not followed, so set the endpoint to the final URL",
        401 | 403 => "check the credentials in `headers`",
        404 | 405 => "check the endpoint's port and path",
        415 => "check `encoding` and `compression`",
        _ => return SendError::Refused { cause },
    };
    SendError::Refused { cause: format!("{cause}; {hint}") }
}

pub(super) fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let delay = match value.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
        Err(_) => httpdate::parse_http_date(value).ok()?.duration_since(now).ok()?,
    };
    connection::requested_delay(delay)
}
