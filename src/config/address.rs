//! Endpoints and URLs. No error repeats one, since it may hold a password.

use std::net::{IpAddr, Ipv6Addr};

use http::Uri;
use url::Url;

use super::{Proxy, Secret, Signal};

#[derive(Debug, thiserror::Error)]
pub(super) enum AddressError {
    #[error("expected host:port with no scheme or path, such as localhost:4317, 0.0.0.0:4317 or \"[::1]:4317\"")]
    Listen,
    #[error("expected a URL that starts with http:// or https://")]
    Scheme,
    #[error("is not a valid URL: {0}")]
    Url(#[from] url::ParseError),
    #[error("is not a valid URL: {0}")]
    Uri(#[from] http::uri::InvalidUri),
    #[error("must not hold a user or password; send them in `headers`")]
    Credentials,
    #[error("expected host:port, or a URL that starts with http:// or https://")]
    NoPort,
    #[error("a gRPC endpoint has no path; a URL with one is probably for OTLP over HTTP")]
    GrpcPath,
    #[error("is a base URL, to which /v1/{0} is added; leave that off, or give the whole URL as `{0}_endpoint`")]
    SignalPath(&'static str),
    #[error("expected redis://[user@]host[:port][/database], or rediss:// for TLS; a password is safest in `password`")]
    Ledger,
    #[error("already holds a password; give it here or in `password`, not both")]
    TwoPasswords,
    #[error("expected http://[user:password@]host[:port], or https://; in a password, write / ? # as %2F %3F %23")]
    Proxy,
}

/// `host:port`, in a form that can be bound.
pub(super) fn listen(text: &str) -> Result<String, AddressError> {
    let (host, port) = text.rsplit_once(':').ok_or(AddressError::Listen)?;
    let port: u16 = port.parse().map_err(|_| AddressError::Listen)?;
    match host {
        "" => Ok(format!("0.0.0.0:{port}")),
        // What "${env:POD_IP}:4317" gives in an IPv6 cluster.
        _ if host.parse::<Ipv6Addr>().is_ok() => Ok(format!("[{host}]:{port}")),
        _ => url::Host::parse(host).map(|host| format!("{host}:{port}")).map_err(|_| AddressError::Listen),
    }
}

/// Whether two results of [`listen`] cannot both be bound.
pub(super) fn overlap(one: &str, other: &str) -> bool {
    let (Some((host, port)), Some((other_host, other_port))) = (one.rsplit_once(':'), other.rsplit_once(':')) else {
        return false;
    };
    let covers = |wide: &str, narrow: &str| match wide {
        "[::]" => true,
        "0.0.0.0" => !narrow.starts_with('['),
        "localhost" => matches!(narrow, "127.0.0.1" | "[::1]"),
        _ => false,
    };
    port == other_port && port != "0" && (host == other_host || covers(host, other_host) || covers(other_host, host))
}

fn web_url(text: &str) -> Result<Url, AddressError> {
    let scheme = text.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
    if !matches!(scheme.as_deref(), Some("http" | "https")) {
        return Err(AddressError::Scheme);
    }
    let url = Url::parse(text)?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(AddressError::Credentials);
    }
    Ok(url)
}

pub(super) fn whole_url(text: &str) -> Result<Uri, AddressError> {
    Ok(web_url(text)?.as_str().parse()?)
}

/// The URLs for traces, metrics and logs beneath a base.
pub(super) fn signal_urls(base: &str) -> Result<[Uri; 3], AddressError> {
    let mut url = web_url(base)?;
    let path = url.path().trim_end_matches('/').to_owned();
    let [traces, metrics, logs] = [Signal::Traces, Signal::Metrics, Signal::Logs].map(|signal| {
        let suffix = format!("/v1/{}", signal.as_str());
        if path.ends_with(&suffix) {
            return Err(AddressError::SignalPath(signal.as_str()));
        }
        url.set_path(&format!("{path}{suffix}"));
        Ok(url.as_str().parse()?)
    });
    Ok([traces?, metrics?, logs?])
}

/// As in the Collector, an endpoint with no scheme uses TLS unless told otherwise.
pub(super) fn grpc(text: &str, insecure: bool) -> Result<Uri, AddressError> {
    let text = text.strip_prefix("dns:///").unwrap_or(text);
    if text.contains("://") {
        return grpc_url(text);
    }
    let uri = grpc_url(&format!("{}://{text}", if insecure { "http" } else { "https" }))?;
    let has_port = text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    if has_port { Ok(uri) } else { Err(AddressError::NoPort) }
}

pub(super) fn grpc_url(text: &str) -> Result<Uri, AddressError> {
    let uri = whole_url(text)?;
    if uri.path() == "/" && uri.query().is_none() { Ok(uri) } else { Err(AddressError::GrpcPath) }
}

/// With no scheme it is `http`, as in `HTTPS_PROXY`.
pub(super) fn proxy(text: &str) -> Result<Proxy, AddressError> {
    let text = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
    let url = Url::parse(&text).map_err(|_| AddressError::Proxy)?;
    // With such a character unescaped in a password, the user would be taken for the host.
    if !matches!(url.scheme(), "http" | "https") || &url[url::Position::BeforePath..] != "/" {
        return Err(AddressError::Proxy);
    }
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let credentials =
        (pair != ":").then(|| Secret::new(percent_encoding::percent_decode_str(&pair).decode_utf8_lossy()));
    Ok(Proxy { url: url.origin().ascii_serialization().parse()?, credentials })
}

pub(super) fn is_tls(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}

pub(super) fn is_server_name(text: &str) -> bool {
    text.parse::<IpAddr>().is_ok() || rustls::pki_types::DnsName::try_from(text).is_ok()
}

pub(super) fn ledger(text: &str, password: Option<&str>) -> Result<Secret, AddressError> {
    let (scheme, rest) = text.split_once("://").ok_or(AddressError::Ledger)?;
    let scheme = match scheme.to_ascii_lowercase().as_str() {
        "redis" | "valkey" => "redis",
        "rediss" | "valkeys" => "rediss",
        _ => return Err(AddressError::Ledger),
    };
    let mut url = Url::parse(&format!("{scheme}://{rest}")).map_err(|_| AddressError::Ledger)?;
    let database = url.path().trim_matches('/');
    let has_host = url.host_str().is_some_and(|host| !host.is_empty());
    if !has_host || url.fragment().is_some() || !(database.is_empty() || database.parse::<u32>().is_ok()) {
        return Err(AddressError::Ledger);
    }
    if let Some(password) = password {
        if url.password().is_some() {
            return Err(AddressError::TwoPasswords);
        }
        // `set_password` escapes everything that needs it but the escape character itself.
        url.set_password(Some(&password.replace('%', "%25"))).map_err(|()| AddressError::Ledger)?;
    }
    Ok(Secret::new(url))
}
