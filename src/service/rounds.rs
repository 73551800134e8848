//! The task that makes the ledger's rounds.

use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::ledger::Ledger;

/// The longest wait for the last round, which takes this replica's final figures.
const LAST_ROUND: Duration = Duration::from_secs(2);

pub struct Rounds {
    task: JoinHandle<Ledger>,
    running: DropGuard,
}

impl Rounds {
    pub fn start(ledger: Ledger) -> Self {
        let stopping = CancellationToken::new();
        Self { task: tokio::spawn(ledger.run(stopping.clone())), running: stopping.drop_guard() }
    }

    /// Gives the ledger back, unless its last round takes too long.
    pub async fn stop(mut self) -> Option<Ledger> {
        drop(self.running);
        let ledger = timeout(LAST_ROUND, &mut self.task).await;
        self.task.abort();
        ledger.ok()?.ok()
    }
}
