//! The scanner, the writer and the stamp, held to prost on generated and on damaged requests.

mod checks;
mod conventions;
pub mod generate;
mod properties;
mod reference;
mod stamping;
