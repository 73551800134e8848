//! Which exporter gets which spans and with what stamp, the queues where they wait, and when they leave.

mod attach;
pub mod fate;
pub mod held;
pub mod item;
pub mod payload;
pub mod queue;
mod routes;
pub mod schedule;
pub mod stamp;

pub use routes::{Items, Release, Routes};
