//! The real binary, used as a user would use it.

mod support;

mod access;
mod budgets;
mod captures;
mod commands;
mod delivery;
mod demo;
mod durability;
mod field_cases;
mod fleet;
mod guards;
mod late;
mod page;
mod problems;
mod receiving;
mod redaction;
mod reference;
mod reload;
mod reports;
mod routing;
mod scores;
mod shipped;
mod signals;
mod sources;
mod stacks;
mod startup;
mod survival;
mod traffic;
