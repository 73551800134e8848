//! An OpenTelemetry tail sampler for online LLM evaluation.

mod config;
mod export;
mod otlp;
pub mod sampling;
mod tls;
