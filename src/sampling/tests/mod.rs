//! Seeded simulations that drive the real controller on a made-up clock.

mod budget;
mod clocks;
mod days;
mod limits;
mod months;
mod overruns;
mod rules;
mod shapes;
mod shares;
mod simulation;
mod traffic;
