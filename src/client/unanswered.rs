//! Why a request got no answer, and what usually mends that.

use std::error::Error;
use std::io;
use std::time::Duration;

use http::StatusCode;
use hyper_util::client::legacy;
use rustls::{AlertDescription, CertificateError};

use super::dial::{TunnelRefused, Way};
use super::{host_and_port, is_tls};

const MAX_CAUSE: usize = 200;

/// It reads as one short line that is safe to log.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct Unanswered {
    /// The server may have done the work, or still be doing it.
    pub is_timeout: bool,
    cause: String,
}

impl Unanswered {
    fn new(way: &Way, cause: &str) -> Self {
        let proxy = way.proxy.as_ref().map(|proxy| format!(" through the proxy {}", host_and_port(proxy)));
        Self {
            is_timeout: false,
            cause: format!("{}{}: {cause}", host_and_port(&way.endpoint), proxy.unwrap_or_default()),
        }
    }

    pub(super) fn unresolved(way: &Way, error: &io::Error) -> Self {
        let key = if way.proxy.is_some() { "proxy_url" } else { "the endpoint" };
        Self::new(way, &format!("cannot connect: {error}; check the host name in {key}"))
    }

    pub(super) fn timed_out(way: &Way, limit: Duration) -> Self {
        let limit = humantime::format_duration(limit);
        let cause = format!("no answer within {limit}; if the backend is only slow, raise `timeout`");
        Self { is_timeout: true, ..Self::new(way, &cause) }
    }

    pub(super) fn broken(way: &Way, error: &legacy::Error) -> Self {
        let deepest = causes(error).last().map(ToString::to_string).unwrap_or_default();
        let deepest: String = deepest.chars().filter(|c| !c.is_control()).take(MAX_CAUSE).collect();
        let start = if error.is_connect() { "cannot connect: " } else { "" };
        let remedy = remedy(way, error).map(|remedy| format!("; {remedy}")).unwrap_or_default();
        Self::new(way, &format!("{start}{deepest}{remedy}"))
    }
}

fn remedy(way: &Way, error: &legacy::Error) -> Option<&'static str> {
    if let Some(TunnelRefused(status)) = causes(error).find_map(|cause| cause.downcast_ref()) {
        return Some(match *status {
            StatusCode::PROXY_AUTHENTICATION_REQUIRED | StatusCode::UNAUTHORIZED => {
                "check the user and password in proxy_url"
            }
            _ if status.is_server_error() => "it may not be able to reach the backend",
            _ => "it must allow CONNECT to this host and port",
        });
    }
    let without_tls = if way.is_grpc {
        "if the backend does not use TLS, set `tls.insecure: true`"
    } else {
        "if the backend does not use TLS, start the endpoint with http://"
    };
    if let Some(error) = causes(error).find_map(|cause| cause.downcast_ref()) {
        return tls_remedy(error, without_tls);
    }
    match causes(error).filter_map(|cause| cause.downcast_ref()).last().map(io::Error::kind) {
        _ if !error.is_connect() && way.is_grpc => {
            Some("if this lasts, check that the port speaks gRPC, and its TLS settings")
        }
        _ if !error.is_connect() => Some("if this lasts, check that the port speaks HTTP, and its TLS settings"),
        Some(io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset) if is_tls(&way.endpoint) => {
            Some(without_tls)
        }
        Some(io::ErrorKind::ConnectionRefused) => Some("nothing listens there: check the port, and that it is running"),
        Some(io::ErrorKind::TimedOut | io::ErrorKind::NetworkUnreachable) if way.proxy.is_none() => {
            Some("check the address and any firewall; if the network needs a proxy, set proxy_url")
        }
        _ => None,
    }
}

fn tls_remedy(error: &rustls::Error, without_tls: &'static str) -> Option<&'static str> {
    use CertificateError::{Expired, ExpiredContext, NotValidForName, NotValidForNameContext, UnknownIssuer};
    Some(match error {
        rustls::Error::InvalidMessage(_) => without_tls,
        rustls::Error::InvalidCertificate(UnknownIssuer) => {
            "set tls.ca_file to the authority that signed the backend's certificate"
        }
        rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
            "use a name from the certificate, or set tls.server_name_override"
        }
        rustls::Error::InvalidCertificate(Expired | ExpiredContext { .. }) => {
            "renew the backend's certificate, or check this machine's clock"
        }
        rustls::Error::AlertReceived(
            AlertDescription::CertificateRequired | AlertDescription::BadCertificate | AlertDescription::UnknownCA,
        ) => "the backend wants a client certificate that it trusts: see tls.cert_file and tls.key_file",
        _ => return None,
    })
}

/// Follows `source`, but also into an `io::Error`, whose `source` skips the error that it wraps.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}
