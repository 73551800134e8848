//! Groups spans into records, closes them, and remembers what was decided.
//!
//! Nothing here reads a clock or does I/O: each step takes the time and adds its effects to an [`Output`].

mod addressing;
mod closing;
pub mod context;
mod drawn;
mod errand;
mod evaluation;
pub mod feedback;
pub mod fleet;
mod handover;
mod intake;
pub mod kept;
mod key;
pub mod labelling;
mod late;
mod logs;
pub mod memo;
mod moving;
mod news;
pub mod open;
mod output;
mod policy;
mod remembered;
mod requests;
pub mod restate;
pub mod root;
mod shard;
pub mod spans;
mod table;
pub mod tops;

pub use addressing::Addressee;
pub use closing::{Closable, Closed};
pub use evaluation::{BadReport, read_reports};
pub use handover::Holder;
pub use intake::Arrival;
pub use key::Key;
pub use output::{Filed, Output, Ruling};
pub use policy::Policy;
pub use shard::{Finding, Shard};
