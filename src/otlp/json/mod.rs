//! OTLP/JSON to protobuf and back, driven by one table of fields and with no tree of objects in between.

mod foreign;
mod read;
mod scalar;
pub mod schema;
#[cfg(test)]
mod tests;
mod write;

use crate::config::Signal;

/// How many messages may nest below a request. prost refuses more, and so would many backends.
pub const MAX_DEPTH: usize = 100;

/// No variant ever holds text from the input, which may be a prompt.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    #[error("invalid OTLP JSON at line {line}, column {column}: {cause}")]
    Invalid { cause: String, line: usize, column: usize },
    #[error("the request is larger than {limit} bytes")]
    TooLarge { limit: usize },
    #[error("the request is nested more than {MAX_DEPTH} messages deep")]
    TooDeep,
    /// The signal that the body really holds.
    #[error("the request holds {}", .0.as_str())]
    WrongSignal(Signal),
    /// It has content, none of which is a span, log record or metric.
    #[error("nothing in the request could be read as OTLP: it seems to hold {likely}")]
    NotOtlp { likely: &'static str },
    #[error("invalid protobuf in a {message} message")]
    Protobuf { message: &'static str },
}

/// The spans, log records or metrics of a request that each held a value which their field cannot take.
#[derive(Debug, Clone, PartialEq)]
pub struct LeftOut {
    pub count: u64,
    pub first_cause: JsonError,
}

/// Turns an export request, or an array of them, into its protobuf form, of at most `limit` bytes.
///
/// An id that is neither hex nor base64 of the right length comes out with a wrong length, so that only its span is
/// rejected.
pub fn to_protobuf(signal: Signal, json: &[u8], limit: usize) -> Result<Vec<u8>, JsonError> {
    read::transcode(schema::request(signal), json, limit, false).map(|read| read.protobuf)
}

/// As [`to_protobuf`], but a silly value costs only the item that it is in, unless that leaves nothing.
pub fn salvage(signal: Signal, json: &[u8], limit: usize) -> Result<(Vec<u8>, Option<LeftOut>), JsonError> {
    let first_cause = match to_protobuf(signal, json, limit) {
        Err(cause @ (JsonError::Invalid { .. } | JsonError::TooDeep)) => cause,
        outcome => return Ok((outcome?, None)),
    };
    if let Some(quoted) = foreign::quote_non_finite(json) {
        return salvage(signal, &quoted, limit);
    }
    match read::transcode(schema::request(signal), json, limit, true) {
        Ok(read) if read.items > 0 => Ok((read.protobuf, Some(LeftOut { count: read.left_out, first_cause }))),
        Err(too_large @ JsonError::TooLarge { .. }) => Err(too_large),
        _ => Err(first_cause),
    }
}

/// Turns the reply to an export request of any signal into its protobuf form.
pub fn reply_to_protobuf(json: &[u8]) -> Result<Vec<u8>, JsonError> {
    read::transcode(&schema::REPLY, json, usize::MAX, false).map(|read| read.protobuf)
}

/// Writes an export request as one line, with no newline. Fields that OTLP does not define are left out.
pub fn from_protobuf(signal: Signal, request: &[u8]) -> Result<Vec<u8>, JsonError> {
    let mut json = Vec::with_capacity(request.len() + request.len() / 2);
    write::message(&mut json, schema::request(signal), request, 0)?;
    Ok(json)
}
