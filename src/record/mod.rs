//! Groups spans into records, closes them, and remembers what was decided.
//!
//! Nothing here reads a clock or does I/O: each step takes the time and adds its effects to an [`Output`].

mod closing;
pub mod context;
mod evaluation;
pub mod fate;
mod intake;
mod key;
pub mod note;
pub mod open;
mod output;
mod policy;
mod remembered;
mod shard;
pub mod spans;
mod table;
pub mod tops;

pub use closing::{Claim, Closed, Settlement};
pub use evaluation::read_reports;
pub use intake::Arrival;
pub use key::Key;
pub use output::{Decision, Filed, Output};
pub use policy::Policy;
pub use shard::{Finding, Shard};
