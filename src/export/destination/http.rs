//! OTLP over HTTP, as protobuf or JSON.

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Uri};

use super::{About, Accepted, Outage, SendError, SetupError, encoding, outgoing};
use crate::client::{Client, Reply};
use crate::config::{Compression, Otlp, Signal};
use crate::otlp::json;

pub struct HttpSender {
    /// For traces, metrics and logs.
    endpoints: [Option<(Uri, Client)>; 3],
    json: bool,
    compression: Option<Compression>,
}

impl HttpSender {
    pub fn new(otlp: &Otlp, endpoints: [Option<Uri>; 3], json: bool) -> Result<Self, SetupError> {
        let with_client = |uri: Uri| outgoing::client(otlp, &uri).map(|client| (uri, client));
        let [traces, metrics, logs] = endpoints.map(|uri| uri.map(with_client).transpose());
        Ok(Self { endpoints: [traces?, metrics?, logs?], json, compression: otlp.compression })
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
        let Some((endpoint, client)) = endpoint else {
            return Err(SendError::refused(About::Endpoint, format!("no endpoint is set for {}", signal.as_str())));
        };

        let (as_json, compression, is_empty) = (self.json, self.compression, protobuf.is_empty());
        let mut headers = outgoing::headers(forwarded)?;
        let content_type = if as_json { "application/json" } else { "application/x-protobuf" };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        headers
            .extend(compression.map(|compression| (CONTENT_ENCODING, HeaderValue::from_static(compression.as_str()))));
        let work = if as_json || compression.is_some() { protobuf.len() } else { 0 };
        let body = encoding(work, move || {
            let body = if as_json { json::from_protobuf(signal, &protobuf)?.into() } else { protobuf };
            let Some(compression) = compression else { return Ok(body) };
            Ok(outgoing::compress(compression, &body, Vec::new())?.into())
        });

        let mut request = Request::new(body.await?);
        // Without it an empty request states no length, which some servers insist on.
        headers.insert(CONTENT_LENGTH, request.body().len().into());
        *request.method_mut() = Method::POST;
        *request.uri_mut() = endpoint.clone();
        *request.headers_mut() = headers;
        let reply = client.exchange(request).await?;
        let outcome = if reply.status.is_success() { accepted(&reply) } else { Err(failure(&reply)) };
        outcome.map_err(|error| error.quoting(is_empty.then(|| client.reason(&reply, forwarded)).flatten()))
    }
}

fn accepted(reply: &Reply) -> Result<Accepted, SendError> {
    const PAGE: &[u8] = b"<!doctype html";
    let start = reply.body.trim_ascii_start().get(..PAGE.len()).unwrap_or_default();
    // A web app that serves its page on every path would otherwise swallow everything in silence.
    if reply.has_type("text/html") && start.eq_ignore_ascii_case(PAGE) {
        return Err(SendError::refused(About::Endpoint, "the reply is a web page, not OTLP; check the endpoint"));
    }
    if reply.has_type("application/json") {
        return Ok(Accepted::from_reply(&json::reply_to_protobuf(&reply.body).unwrap_or_default()));
    }
    Ok(Accepted::from_reply(&reply.body))
}

/// What a status other than success means. The body is left unread, since it may quote the request.
pub fn failure(reply: &Reply) -> SendError {
    let (cause, after) = (reply.status_line(), reply.retry_after());
    let retryable = |outage, hint| SendError::Retryable { cause: format!("{cause}; {hint}"), outage, after };
    let refused = |about, hint| SendError::refused(about, format!("{cause}; {hint}"));
    let endpoint = |hint| refused(About::Endpoint, hint);
    match reply.status.as_u16() {
        429 => retryable(Outage::RateLimit, "the backend limits the rate, or a quota is used up"),
        502 | 503 => retryable(Outage::Down, "the backend is down or overloaded"),
        504 => retryable(Outage::Timeout, "a gateway gave up waiting for the backend"),
        413 => SendError::TooLarge { cause },
        400 | 409 | 422 => {
            refused(About::Content, "the backend objects to the content, or lacks a header that it needs")
        }
        500 => refused(About::Either, "see the backend's own log"),
        300..=399 => endpoint("redirects are not followed, so set the endpoint to the final URL"),
        401 => endpoint("check the credentials in `headers`"),
        402 => endpoint("check the account's plan and quota"),
        403 => endpoint("check the credentials in `headers`, and that the backend and any proxy allow this host name"),
        404 | 405 | 410 => endpoint("check the endpoint's port and path"),
        407 => endpoint("check the user and password in proxy_url"),
        408 => endpoint("the request reached the backend too slowly"),
        415 => endpoint("check `encoding` and `compression`"),
        _ => SendError::refused(About::Endpoint, cause.clone()),
    }
}
