//! The OTLP wire format.

pub mod attributes;
pub mod embedded;
pub mod feedback;
pub mod had;
pub mod json;
pub mod keys;
pub mod logs;
mod marks;
pub mod origin;
pub mod scan;
pub mod shape;
mod span;
#[cfg(test)]
pub mod tests;
mod value;
pub mod wire;
pub mod write;
