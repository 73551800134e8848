//! The harness: the binary, a backend for it to export to, senders, and spans to send. Everything blocks.

mod backend;
mod client;
mod hash;
mod process;
mod rig;
mod spans;
mod wait;

use std::sync::LazyLock;

pub use backend::*;
pub use client::*;
pub use hash::*;
pub use process::*;
pub use rig::*;
pub use serde_json::{Value, json};
pub use spans::*;
pub use wait::*;

static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap());
