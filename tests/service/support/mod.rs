//! The harness: the binary, a backend for it to export to, senders, and spans to send. Everything blocks.

#[path = "../../support/backend.rs"]
mod backend;
mod client;
mod exported;
mod hash;
mod process;
mod rig;
#[path = "../../support/spans.rs"]
mod spans;
mod wait;

pub use backend::*;
pub use client::*;
pub use hash::*;
pub use process::*;
pub use rig::*;
pub use serde_json::{Value, json};
pub use spans::*;
pub use wait::*;
