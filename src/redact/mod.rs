//! Takes personal data out of an encoded OTLP request, just before it is sent.
//!
//! `message` walks the request, `text` finds what to replace in one string, and `email` and `numbers` are the
//! built-in patterns.

mod email;
mod escapes;
mod members;
mod message;
mod numbers;
#[cfg(test)]
mod tests;
mod text;

use bytes::Bytes;

use crate::config::{Exporter, Redaction, Signal};
use crate::otlp::json::schema;
use crate::otlp::wire::WireError;

/// What was taken out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Removal {
    Email,
    Card,
    Phone,
    Regex,
    Attribute,
    /// A field that OTLP does not define. There is no telling what text it holds.
    UnknownField,
}

impl Removal {
    pub const ALL: [Self; 6] = [Self::Email, Self::Card, Self::Phone, Self::Regex, Self::Attribute, Self::UnknownField];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Email => "email",
            Self::Card => "card",
            Self::Phone => "phone",
            Self::Regex => "regex",
            Self::Attribute => "attribute",
            Self::UnknownField => "unknown_field",
        }
    }

    fn placeholder(self) -> &'static str {
        match self {
            Self::Email => "[email]",
            Self::Card => "[card]",
            Self::Phone => "[phone]",
            _ => "[redacted]",
        }
    }
}

/// A count for each of [`Removal::ALL`].
pub type Removals = [u64; Removal::ALL.len()];

#[derive(Debug, Clone)]
pub struct Redactor {
    redaction: Redaction,
    stamp_prefix: Option<String>,
}

impl Redactor {
    /// `None` for an exporter that sends all as it is.
    pub fn of(exporter: &Exporter) -> Option<Self> {
        Some(Self { redaction: exporter.redaction.clone()?, stamp_prefix: exporter.route.stamp_prefix.clone() })
    }

    /// A request that cannot be read is an error, and must not be sent.
    pub fn request(&self, signal: Signal, request: Bytes) -> Result<(Bytes, Removals), WireError> {
        let mut walk = message::Walk { redactor: self, removals: Removals::default() };
        let rewritten = walk.message(schema::request(signal), &request, 0)?;
        Ok((rewritten.map_or(request, Bytes::from), walk.removals))
    }
}
