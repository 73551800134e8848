//! Seeded simulations that drive the real controller on a made-up clock.

mod budget;
mod days;
mod interval;
mod limits;
mod rules;
mod simulation;
mod traffic;
