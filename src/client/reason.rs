//! A server's own words on why it refused, with every credential that it may repeat masked.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Uri;
use http::header::LOCATION;
use percent_encoding::percent_decode_str;
use prost::Message;
use serde_json::Value;

use super::{Options, Reply};
use crate::config::Secret;

/// In characters.
const MAX_REASON: usize = 300;
/// A part of a URL's path is taken for a key from this length.
const SHORTEST_KEY_IN_PATH: usize = 16;
/// Servers show the first or last few characters of a wrong key. Plain words share that many by chance, so they are
/// masked only for a longer stretch.
const SHARED_WITH_TOKEN: usize = 4;
const SHARED_WITH_WORD: usize = 8;

pub fn stated_in(reply: &Reply) -> Option<String> {
    if let Some(text) = reply.headers.get("grpc-message").or(reply.trailers.get("grpc-message")) {
        return Some(percent_encoding::percent_decode(text.as_bytes()).decode_utf8_lossy().into());
    }
    if reply.status.is_redirection() {
        let location: Uri = reply.headers.get(LOCATION)?.to_str().ok()?.parse().ok()?;
        let host = location.authority().and_then(|authority| authority.as_str().rsplit('@').next());
        let origin = location.scheme().zip(host).map(|(scheme, host)| format!("{scheme}://{host}"));
        return Some(format!("moved to {}{}", origin.unwrap_or_default(), location.path()));
    }
    if reply.has_type("application/x-protobuf") {
        return Some(tonic_types::Status::decode(&reply.body[..]).ok()?.message);
    }
    if let Ok(json) = serde_json::from_slice(&reply.body) {
        return message_in(&json).map(str::to_owned);
    }
    let text = str::from_utf8(&reply.body).ok()?.trim();
    let page_title = || Some(text.split_once("<title>")?.1.split_once("</title>")?.0);
    if text.starts_with('<') { page_title() } else { Some(text) }.map(str::to_owned)
}

fn message_in(json: &Value) -> Option<&str> {
    let keys = ["message", "detail", "error", "errors", "msg"];
    match json {
        Value::Array(items) => message_in(items.first()?),
        Value::Object(fields) => keys.into_iter().find_map(|key| message_in(fields.get(key)?)),
        _ => json.as_str(),
    }
}

/// All that a client sends which may be a credential.
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn of(endpoint: &Uri, options: &Options<'_>) -> Self {
        let headers = options.headers.iter().map(|(_, value)| value);
        let values = headers.chain(options.proxy.and_then(|proxy| proxy.credentials.as_ref())).map(Secret::expose);
        let query = endpoint.query().unwrap_or_default().split('&');
        let in_query = query.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        let in_path = endpoint.path().split('/').filter(|part| part.len() >= SHORTEST_KEY_IN_PATH);
        let in_url =
            in_query.chain(in_path).flat_map(|it| [it.into(), percent_decode_str(it).decode_utf8_lossy().into()]);
        let proxy_header = options.proxy.and_then(|proxy| Some(STANDARD.encode(proxy.credentials.as_ref()?.expose())));
        Self(values.flat_map(parts).chain(in_url).chain(proxy_header).collect())
    }

    /// One short line. `None` if the text is blank.
    pub fn masked(&self, text: &str, forwarded: &[(String, Vec<u8>)]) -> Option<String> {
        let forwarded = Vec::from_iter(forwarded.iter().flat_map(|(_, value)| parts(&String::from_utf8_lossy(value))));
        let secrets = || self.0.iter().chain(&forwarded).filter(|secret| !secret.is_empty());
        let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
        let shown = |word| if secrets().any(|secret| betrays(word, secret)) { "[secret]" } else { word };
        let line = Vec::from_iter(words.take(MAX_REASON / 2).map(shown)).join(" ");
        (!line.is_empty()).then(|| line.chars().take(MAX_REASON).collect())
    }
}

/// The parts of a header's value that a server may repeat one by one, also those inside base64.
fn parts(value: &str) -> Vec<String> {
    let is_scheme = |word: &&str| ["bearer", "basic", "token"].iter().any(|scheme| word.eq_ignore_ascii_case(scheme));
    let decoded = |word: &str| String::from_utf8(STANDARD.decode(word).ok()?).ok();
    let words = value.split_whitespace().filter(|word| !is_scheme(word));
    let texts = words.flat_map(|word| [Some(word.to_owned()), decoded(word)]).flatten();
    texts.flat_map(|text| Vec::from_iter(text.split([':', ' ']).map(str::to_owned))).collect()
}

fn betrays(word: &str, secret: &str) -> bool {
    let word = word.trim_matches(|c: char| !c.is_alphanumeric());
    if secret.len() < SHARED_WITH_TOKEN {
        return word == secret || word.split(|c: char| !c.is_alphanumeric()).any(|part| part == secret);
    }
    let is_plain = word.chars().skip(1).all(char::is_lowercase);
    let length = secret.len().min(if is_plain { SHARED_WITH_WORD } else { SHARED_WITH_TOKEN });
    let shown = &word.as_bytes()[..word.len().min(4 * MAX_REASON)];
    shown.windows(length).any(|run| secret.as_bytes().windows(length).any(|own| own.eq_ignore_ascii_case(run)))
}
