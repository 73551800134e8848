//! OTLP/JSON to protobuf and back, driven by one table of fields and with no tree of objects in between.

mod read;
mod scalar;
mod schema;
#[cfg(test)]
mod tests;
mod write;

use crate::config::Signal;

/// How many messages may nest below a request. prost refuses more, and so would many backends.
const MAX_DEPTH: usize = 100;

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
    #[error("invalid protobuf in a {message} message")]
    Protobuf { message: &'static str },
}

/// Turns an export request into its protobuf form, of at most `limit` bytes.
///
/// An id that is not hex of the right length comes out with a wrong length, so that only its span is rejected.
pub fn to_protobuf(signal: Signal, json: &[u8], limit: usize) -> Result<Vec<u8>, JsonError> {
    read::transcode(schema::request(signal), json, limit)
}

/// Turns the reply to an export request of any signal into its protobuf form.
pub fn reply_to_protobuf(json: &[u8]) -> Result<Vec<u8>, JsonError> {
    read::transcode(&schema::REPLY, json, usize::MAX)
}

/// Writes an export request as one line, with no newline. Fields that OTLP does not define are left out.
pub fn from_protobuf(signal: Signal, request: &[u8]) -> Result<Vec<u8>, JsonError> {
    let mut json = Vec::with_capacity(request.len() + request.len() / 2);
    write::message(&mut json, schema::request(signal), request, 0)?;
    Ok(json)
}
