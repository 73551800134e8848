//! Routing, batching and delivery.

pub mod destination;
