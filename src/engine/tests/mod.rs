//! Tests that drive the engine on a made-up clock.

mod accounting;
mod closing;
mod costs;
mod faults;
mod grouping;
pub mod late;
mod late_days;
mod log_events;
mod model;
mod news;
mod oracle;
mod problems;
mod requests;
pub mod rig;
mod rules;
mod sessions;
mod stopping;
pub mod tangles;
mod updates;
