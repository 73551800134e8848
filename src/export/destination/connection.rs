//! The pooled client under both OTLP transports, so that TLS, timeouts and limits work alike.

use std::error::Error;
use std::io::{self, Write};
use std::time::Duration;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use http::header::USER_AGENT;
use http::uri::Scheme;
use http::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode, Uri};
use http_body_util::{BodyExt, Full};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::pki_types::ServerName;
use rustls::{AlertDescription, CertificateError};

use super::{SendError, SetupError};
use crate::config::{Otlp, Protocol};
use crate::tls;

/// A reply holds a count and a message at most.
pub const MAX_REPLY: usize = 256 * 1024;

/// A peer that is silent for this long is pinged, and given as long again to answer. Idle connections are not
/// pinged, since gRPC servers hang up on clients that do so.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// Shorter than the minute after which load balancers commonly drop an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(50);

const MAX_CAUSE: usize = 200;

#[derive(Clone)]
pub struct Connection {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    headers: HeaderMap,
    is_grpc: bool,
    pub timeout: Duration,
    pub gzip: bool,
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// At most [`MAX_REPLY`] bytes, and only what came in time.
    pub body: Bytes,
    pub trailers: HeaderMap,
}

impl Connection {
    pub fn new<'a>(otlp: &Otlp, mut endpoints: impl Iterator<Item = &'a Uri>) -> Result<Self, SetupError> {
        let is_grpc = matches!(otlp.protocol, Protocol::Grpc { .. });
        let config = if endpoints.any(is_tls) { tls::client_config(&otlp.tls)? } else { tls::unused_client_config()? };

        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // It is divided among a name's addresses, so that a dead one leaves time for the next.
        tcp.set_connect_timeout(Some(otlp.timeout));

        let mut https = HttpsConnectorBuilder::new().with_tls_config(config).https_or_http();
        if let Some(name) = &otlp.tls.server_name_override {
            let name = ServerName::try_from(name.clone()).map_err(|_| SetupError::ServerName)?;
            https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let connector = if is_grpc {
            https.enable_http2().wrap_connector(tcp)
        } else {
            https.enable_all_versions().wrap_connector(tcp)
        };
        let client = Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .http2_only(is_grpc)
            .http2_keep_alive_interval(KEEP_ALIVE)
            .http2_keep_alive_timeout(KEEP_ALIVE)
            .build(connector);

        let mut headers = HeaderMap::new();
        headers.insert(USER_AGENT, HeaderValue::from_static(concat!("evalsieve/", env!("CARGO_PKG_VERSION"))));
        for (name, value) in &otlp.headers {
            let value = sensitive(value.expose().as_bytes()).ok_or_else(|| SetupError::Header(name.clone()))?;
            headers.insert(name, value);
        }
        Ok(Self { client, headers, is_grpc, timeout: otlp.timeout, gzip: otlp.gzip })
    }

    /// The configured headers, with the forwarded ones in place of any of the same name.
    pub fn headers(&self, forwarded: &[(String, Vec<u8>)]) -> Result<HeaderMap, SendError> {
        let invalid = || SendError::Refused { cause: "a forwarded header is not valid".to_owned() };
        let mut replacements = HeaderMap::new();
        for (name, value) in forwarded {
            let name = HeaderName::try_from(name).map_err(|_| invalid())?;
            replacements.try_append(name, sensitive(value).ok_or_else(invalid)?).map_err(|_| invalid())?;
        }
        let mut headers = self.headers.clone();
        headers.extend(replacements);
        Ok(headers)
    }

    /// Sends a request and reads its reply, within the timeout. Redirects are not followed.
    pub async fn exchange(&self, request: Request<Bytes>) -> Result<Reply, SendError> {
        let uri = request.uri().clone();
        let started = tokio::time::Instant::now();
        let response = tokio::time::timeout(self.timeout, self.client.request(request.map(Full::new)))
            .await
            .map_err(|_| {
                let timeout = humantime::format_duration(self.timeout);
                SendError::retryable(format!("{}: no answer within {timeout}", address(&uri)))
            })?
            .map_err(|error| SendError::retryable(format!("{}: {}", address(&uri), self.describe(&error, &uri))))?;

        // The status stands even if the body then fails: sending again what was accepted would duplicate it.
        let (head, mut frames) = response.into_parts();
        let (mut body, mut trailers) = (Vec::new(), HeaderMap::new());
        let read_to_end = async {
            // A long body is still read through, since gRPC's status comes after it.
            while let Some(Ok(frame)) = frames.frame().await {
                match frame.into_data() {
                    Ok(data) => body.extend_from_slice(&data[..data.len().min(MAX_REPLY - body.len())]),
                    Err(frame) => trailers = frame.into_trailers().unwrap_or_default(),
                }
            }
        };
        let _ = tokio::time::timeout(self.timeout.saturating_sub(started.elapsed()), read_to_end).await;
        Ok(Reply { status: head.status, headers: head.headers, body: body.into(), trailers })
    }

    /// The deepest cause of a transport error, and what usually mends it.
    fn describe(&self, error: &hyper_util::client::legacy::Error, uri: &Uri) -> String {
        let chain = || std::iter::successors(Some(error as &(dyn Error + 'static)), |&error| cause_of(error));
        let deepest = chain().last().map(ToString::to_string).unwrap_or_default();
        let deepest: String = deepest.chars().filter(|c| !c.is_control()).take(MAX_CAUSE).collect();
        let plain_text_hint = if self.is_grpc {
            "if the backend does not use TLS, set `tls.insecure: true`"
        } else {
            "if the backend does not use TLS, start the endpoint with http://"
        };
        let hung_up = chain()
            .filter_map(|error| error.downcast_ref::<io::Error>())
            .any(|error| matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset));
        let hint = match chain().find_map(|error| error.downcast_ref::<rustls::Error>()) {
            Some(rustls::Error::InvalidMessage(_)) => plain_text_hint,
            Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
                "set tls.ca_file to the authority that signed the backend's certificate"
            }
            Some(rustls::Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) => "use a name from the certificate, or set tls.server_name_override",
            Some(rustls::Error::AlertReceived(
                AlertDescription::CertificateRequired | AlertDescription::BadCertificate | AlertDescription::UnknownCA,
            )) => "the backend wants a client certificate that it trusts: see tls.cert_file and tls.key_file",
            Some(_) => return deepest,
            None if error.is_connect() && is_tls(uri) && hung_up => plain_text_hint,
            None if error.is_connect() => return format!("cannot connect: {deepest}"),
            None if self.is_grpc => "if this lasts, check that the port speaks gRPC, and its TLS settings",
            None => "if this lasts, check that the port speaks OTLP over HTTP, and its TLS settings",
        };
        format!("{deepest}; {hint}")
    }
}

/// Like `source`, which skips the error that an `io::Error` wraps.
fn cause_of<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => error.source(),
    }
}

fn is_tls(uri: &Uri) -> bool {
    uri.scheme() == Some(&Scheme::HTTPS)
}

/// The host and port alone: the rest of a URL may hold credentials.
fn address(uri: &Uri) -> String {
    let port = uri.port_u16().unwrap_or(if is_tls(uri) { 443 } else { 80 });
    format!("{}:{port}", uri.host().unwrap_or_default())
}

fn sensitive(value: &[u8]) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_bytes(value).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// Appends the gzip of `bytes` to `output`, at level 1: level 6 costs three times the CPU.
pub fn gzip(bytes: &[u8], output: Vec<u8>) -> Result<Vec<u8>, SendError> {
    let mut encoder = GzEncoder::new(output, Compression::fast());
    encoder
        .write_all(bytes)
        .and_then(|()| encoder.finish())
        .map_err(|error| SendError::retryable(format!("cannot compress the request: {error}")))
}

/// A delay that a backend asked for, cut to an hour so that one wrong reply cannot stop an exporter for good.
/// Zero leaves the choice to the back-off.
pub fn requested_delay(delay: Duration) -> Option<Duration> {
    (!delay.is_zero()).then(|| delay.min(Duration::from_secs(3600)))
}
