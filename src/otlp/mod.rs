//! The OTLP wire format.

pub mod attributes;
mod embedded;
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
mod tests;
mod value;
pub mod wire;
pub mod write;
