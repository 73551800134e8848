//! Routing, batching and delivery.

pub mod courier;
pub mod destination;
pub mod item;
pub mod queue;
pub mod route;
pub mod stamp;
