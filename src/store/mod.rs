//! Storage: a journal of the engine's changes, and beside it the files that hold payload.

mod commits;
mod erasure;
mod frames;
mod journal;
mod opening;
mod page_cache;
mod payload;
mod read_back;
mod staging;
#[cfg(test)]
mod tests;
mod thread;
mod volume;
mod writer;

use std::io;
use std::path::PathBuf;

pub use commits::{Commits, NotStored};
pub use opening::{Opened, open};
pub use read_back::{Loaded, PayloadReader};
pub use thread::Writing;
pub use volume::Directory;

use self::frames::FORMAT_VERSION;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("storage.directory: cannot use {path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
    #[error("storage.directory: another evalsieve is using {0}; each process needs a directory of its own")]
    InUse(PathBuf),
    #[error(
        "storage.directory: {path} has format version {found}, and this evalsieve reads up to {FORMAT_VERSION}; \
         it was left untouched, so run the newer evalsieve that wrote it"
    )]
    Newer { path: PathBuf, found: u32 },
    #[error("storage.directory: {path} is damaged at byte {offset}, and was left untouched; {}", remedy(*.cut_at))]
    Damaged { path: PathBuf, offset: u64, cut_at: Option<u64> },
    #[error(
        "storage.directory: cannot migrate {path} to format version {FORMAT_VERSION}: {cause}; its journal was left \
         untouched. Give the volume room for a second copy of what it holds, or let the earlier evalsieve empty it"
    )]
    Migration { path: PathBuf, cause: String },
}

fn remedy(cut_at: Option<u64>) -> String {
    match cut_at {
        Some(length) => format!("copy it, then cut it with `truncate -s {length}` to start with all that came before"),
        None => "restore it from a backup, or move it away to start empty".to_owned(),
    }
}
