//! Batching and delivery.

pub mod courier;
pub mod destination;
