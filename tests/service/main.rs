//! The real binary, used as a user would use it.

mod support;

mod demo;
mod durability;
mod fleet;
mod page;
mod startup;
