//! Tests that drive the engine on a made-up clock.

mod accounting;
mod closing;
mod costs;
mod faults;
mod grouping;
pub mod late;
mod late_days;
mod model;
mod news;
mod oracle;
mod problems;
pub mod rig;
mod rules;
mod stopping;
pub mod tangles;
