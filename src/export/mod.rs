//! Delivery: a courier for each exporter, and the destinations.

mod attempt;
pub mod courier;
pub mod destination;
pub mod handover;
pub mod link;
mod trouble;
