//! The OTLP wire format.

#[allow(dead_code)]
pub mod attributes;
mod embedded;
pub mod json;
#[allow(dead_code)]
pub mod keys;
pub mod logs;
mod marks;
pub mod origin;
pub mod scan;
pub mod shape;
#[allow(dead_code)]
mod span;
#[cfg(test)]
mod tests;
mod value;
pub mod wire;
pub mod write;
