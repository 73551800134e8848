//! The OTLP wire format.

pub mod attributes;
pub mod json;
pub mod keys;
pub mod origin;
pub mod scan;
pub mod shape;
pub mod stored;
#[cfg(test)]
mod tests;
pub mod wire;
pub mod write;
