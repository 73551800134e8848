//! The OTLP wire format.

pub mod json;
pub mod stored;
