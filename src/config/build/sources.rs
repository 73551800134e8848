//! The `sources` section.

use super::{connection, parsed};
use crate::config::errors::Problems;
use crate::config::field::Field;
use crate::config::{Platform, Source, address};

/// An exporter's URL is easily copied too far.
const OTLP_PATHS: [&str; 2] = ["/v1/traces", "/api/public/otel"];

pub(super) fn all(section: &Field, problems: &Problems) -> Vec<Source> {
    section.entries().iter().filter_map(|(name, field)| source(name, field, problems)).collect()
}

fn platform(name: &str) -> Option<Platform> {
    if name.ends_with('/') || name.contains(|letter: char| letter.is_whitespace() || letter.is_control()) {
        return None;
    }
    match name.split('/').next()? {
        "mlflow" => Some(Platform::Mlflow),
        "phoenix" => Some(Platform::Phoenix),
        "langfuse" => Some(Platform::Langfuse),
        _ => None,
    }
}

fn base_url(text: &str) -> Result<http::Uri, String> {
    let url = address::whole_url(text).map_err(|error| error.to_string())?;
    if let Some(path) = OTLP_PATHS.iter().find(|path| url.path().trim_end_matches('/').ends_with(**path)) {
        return Err(format!("is the platform's base URL, not the one for spans; leave off {path}"));
    }
    if url.query().is_some() { Err("is a base URL, which has no query".into()) } else { Ok(url) }
}

fn source(name: &str, source: &Field, problems: &Problems) -> Option<Source> {
    let platform = platform(name);
    if platform.is_none() {
        let remedy = "expected TYPE or TYPE/name with no spaces, where TYPE is one of mlflow, phoenix, langfuse. \
                      Other platforms' scores come by POST /v1/scores";
        problems.error(&source.path, remedy);
    }
    let endpoint = parsed(source.at("endpoint"), problems, base_url);
    let proxy = connection::proxy(source.at("proxy_url"), problems);
    let uses_tls = endpoint.iter().chain(proxy.iter().map(|proxy| &proxy.url)).any(address::is_tls);
    let if_plain = (endpoint.is_some() && !uses_tls).then_some("start the endpoint with https://");
    let tls = connection::client_tls(source.at("tls"), if_plain, problems);
    let headers = connection::headers(source.at("headers"), false, problems);
    Some(Source {
        name: name.to_owned(),
        platform: platform?,
        endpoint: endpoint?,
        headers,
        tls,
        proxy,
        interval: source.at("interval").duration()?,
        timeout: source.at("timeout").duration()?,
    })
}
