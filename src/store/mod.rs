//! Storage: one journal file, which is a checkpoint of all state followed by the changes since.

pub mod commits;
pub mod entry;
mod frames;
mod journal;
#[cfg(test)]
mod tests;
pub mod writer;

pub use journal::{Journal, StoreError};
