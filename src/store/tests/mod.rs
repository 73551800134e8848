mod damage;
mod formats;

use super::{Journal, StoreError};

/// A process that another test is starting holds a copy of a directory's last lock for a moment.
fn unlocked(open: impl FnMut() -> Result<Journal, StoreError>) -> Result<Journal, StoreError> {
    let mut attempts = std::iter::repeat_with(open).take(1_000_000);
    attempts.find(|opened| !matches!(opened, Err(StoreError::InUse(_)))).expect("it stays locked")
}
