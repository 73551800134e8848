//! The first release's encoding, which is postcard: the order of fields and variants here *is* the format.
//!
//! These types are frozen, and only their conversions follow the core. Its journals are read, to be migrated. Its
//! notes are written too, so that a fleet can be upgraded one replica at a time.

mod book;
pub mod journal;
pub mod ledger;
mod shared;
#[cfg(test)]
pub mod tests;
