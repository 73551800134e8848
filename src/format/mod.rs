//! What is stored and shared: the only place where state becomes bytes.
//!
//! Every message is protobuf. To keep a new fact, give its message a field with a new tag; to keep a new kind of
//! thing, give an entry or a note a new variant. Neither needs a new version: a reader skips what it does not know, and
//! takes what is absent as zero. A tag is never reused. `v1` is the positional encoding of the first release, frozen.

mod book;
mod course;
mod decision;
mod ids;
pub mod journal;
mod labels;
pub mod ledger;
pub mod past;
mod payload;
pub mod quality;
mod queue;
mod record;
mod spending;
#[cfg(test)]
mod tests;
pub mod v1;

#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
#[error("the bytes are not what this format lays down")]
pub struct Unreadable;

impl From<prost::DecodeError> for Unreadable {
    fn from(_: prost::DecodeError) -> Self {
        Self
    }
}

impl From<postcard::Error> for Unreadable {
    fn from(_: postcard::Error) -> Self {
        Self
    }
}

/// A value's number in a table that lists all its kind. Tables only grow at the end.
fn number_in<T: PartialEq>(table: &[T], value: T) -> u32 {
    table.iter().position(|known| *known == value).expect("a table lists every value") as u32
}

/// `None` for a number that a later release added.
fn numbered<T: Copy>(table: &[T], number: u32) -> Option<T> {
    table.get(number as usize).copied()
}
