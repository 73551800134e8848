//! Bearer tokens.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use parking_lot::RwLock;
use subtle::{Choice, ConstantTimeEq};

use crate::config::Secret;
use crate::sampling::draw::digest;

/// Digests are compared, so that not even a token's length shows in the time taken.
#[derive(Default)]
pub struct Tokens(RwLock<Vec<[u8; 32]>>);

impl Tokens {
    pub fn set(&self, tokens: &[Secret]) {
        *self.0.write() = tokens.iter().map(|token| digest(&[token.expose().as_bytes()])).collect();
    }

    /// With no tokens set, every request may pass.
    pub fn allow(&self, headers: &HeaderMap) -> bool {
        self.include(credentials(headers, "bearer"))
    }

    /// A browser cannot be given a bearer token, but it can ask for a password.
    pub fn allow_as_password(&self, headers: &HeaderMap) -> bool {
        let pair = credentials(headers, "basic").and_then(|encoded| STANDARD.decode(encoded).ok()).unwrap_or_default();
        self.include(pair.splitn(2, |byte| *byte == b':').nth(1))
    }

    fn include(&self, offered: Option<&[u8]>) -> bool {
        let known = self.0.read();
        let matches =
            |offered: [u8; 32]| known.iter().fold(Choice::from(0), |found, token| found | token.ct_eq(&offered));
        known.is_empty() || offered.is_some_and(|token| matches(digest(&[token])).into())
    }
}

fn credentials<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a [u8]> {
    let (named, rest) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked(scheme.len())?;
    Some(rest.strip_prefix(b" ")?.trim_ascii()).filter(|_| named.eq_ignore_ascii_case(scheme.as_bytes()))
}
