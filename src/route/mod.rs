//! Which exporter gets which spans and with what stamp, and the queues where they wait.

pub mod fate;
pub mod held;
pub mod item;
pub mod payload;
pub mod queue;
mod routes;
pub mod stamp;

pub use routes::{Items, Release, Routes};
