//! An OpenTelemetry tail sampler for online LLM evaluation.
//!
//! The program is the product. [`sampling`], its controller, is the only part offered as a library.

mod config;
mod engine;
mod export;
mod logging;
mod memory;
mod name;
mod otlp;
mod record;
pub mod sampling;
mod store;
mod time;
mod tls;
