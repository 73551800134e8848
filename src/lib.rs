//! An OpenTelemetry tail sampler for online LLM evaluation.
//!
//! The program is the product. [`sampling`], its controller, is the only part offered as a library.

mod admin;
mod archive;
mod calendar;
mod cli;
mod client;
mod clock;
mod config;
mod conventions;
mod engine;
mod export;
mod format;
mod ledger;
mod logging;
mod memory;
mod name;
mod otlp;
mod quality;
mod receive;
mod record;
mod redact;
mod route;
pub mod sampling;
mod server;
mod service;
mod sources;
mod store;
mod time;
mod tls;
mod tray;

#[cfg(test)]
#[path = "../tests/support/backend.rs"]
mod fake_backend;
#[cfg(test)]
#[path = "../tests/support/spans.rs"]
mod span_builder;

/// The program's entry point, and no part of the library's interface.
#[doc(hidden)]
pub use cli::main;
