//! Headers, tokens, proxies and client TLS.

use http::{HeaderName, HeaderValue};

use super::{parsed, path};
use crate::config::errors::Problems;
use crate::config::field::Field;
use crate::config::{ClientTls, Headers, Proxy, Secret, address};

/// These describe one request or connection, so a fixed or forwarded value would corrupt it.
const TRANSPORT_HEADERS: &[&str] =
    &["connection", "content-encoding", "content-length", "content-type", "te", "transfer-encoding", "upgrade"];

fn header_name(text: &str) -> Result<HeaderName, String> {
    let name = HeaderName::try_from(text).map_err(|_| "expected a header's name alone, such as authorization")?;
    if TRANSPORT_HEADERS.contains(&name.as_str()) || name.as_str().starts_with("grpc-") {
        return Err(format!("{name} is set for each request by the exporter itself; remove it"));
    }
    Ok(name)
}

/// A header whose value is null is left out.
pub(super) fn headers(headers: &Field, for_grpc: bool, problems: &Problems) -> Headers {
    let mut valid = Headers::new();
    for (name, field) in headers.entries() {
        let header = parsed(field, problems, |value| {
            let (name, value) = (header_name(name)?, value.trim());
            if valid.iter().any(|(taken, _)| *taken == name) {
                return Err("is written twice, since case makes no difference to a header's name".to_owned());
            }
            if !value.is_ascii() || HeaderValue::from_str(value).is_err() {
                return Err("expected printable ASCII on one line".to_owned());
            }
            if for_grpc && name.as_str().ends_with("-bin") {
                return Err("gRPC keeps names that end in -bin for binary values; choose another".to_owned());
            }
            Ok((name, Secret::new(value)))
        });
        valid.extend(header);
    }
    valid
}

/// Sorted, so that their order in the file is no change.
pub(super) fn forwarded_headers(names: &Field, problems: &Problems) -> Vec<HeaderName> {
    let mut names: Vec<_> = names.items().iter().filter_map(|name| parsed(name, problems, header_name)).collect();
    names.sort_by(|a, b| a.as_str().cmp(b.as_str()));
    names.dedup();
    names
}

pub(super) fn bearer_tokens(tokens: &Field, problems: &Problems) -> Vec<Secret> {
    let token = |text: &str| {
        if text.bytes().all(|byte| byte.is_ascii_graphic()) {
            Ok(Secret::new(text))
        } else {
            Err("expected the token alone, without \"Bearer\", in ASCII with no spaces")
        }
    };
    tokens.items().iter().filter_map(|field| parsed(field, problems, token)).collect()
}

pub(super) fn proxy(url: &Field, problems: &Problems) -> Option<Proxy> {
    parsed(url, problems, address::proxy)
}

/// `if_plain` says how to turn TLS on, when the connection would not use it.
pub(super) fn client_tls(tls: &Field, if_plain: Option<&str>, problems: &Problems) -> ClientTls {
    let (cert_file, key_file) = (tls.at("cert_file"), tls.at("key_file"));
    if cert_file.is_set() != key_file.is_set() {
        let missing = if cert_file.is_set() { key_file } else { cert_file };
        problems.error(&missing.path, "has no value; mutual TLS needs both cert_file and key_file");
    }
    let server_name = |name: &str| address::is_server_name(name).then(|| name.to_owned()).ok_or("expected a host name");
    let settings = ClientTls {
        ca_file: path(tls.at("ca_file")),
        identity: path(cert_file).zip(path(key_file)),
        server_name_override: parsed(tls.at("server_name_override"), problems, server_name),
    };
    if let Some(remedy) = if_plain.filter(|_| settings != ClientTls::default()) {
        problems.error(&tls.path, format!("is set, but the connection would not use TLS; {remedy}, or remove it"));
    }
    settings
}
