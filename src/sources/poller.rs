//! One source's rounds: it asks about the records that are due, hands in the answers, and says how it fares.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tokio::time::sleep;

use super::api::{Api, Failure};
use super::schedule::Schedule;
use super::{IDS_A_REQUEST, Reader};
use crate::client::ClientError;
use crate::clock;
use crate::config::{MIB, Source};
use crate::engine::sourcing::Inquirer;
use crate::quality::Awaited;
use crate::time::{self, Millis};

/// If this many records fail one by one with no success between, the fault is not theirs.
const FAILURES_IN_A_ROW: usize = 3;
const LONGEST_BACK_OFF: Duration = Duration::from_secs(60);

/// A source that is ready to start.
pub struct Poller {
    source: Source,
    api: Api,
}

struct Rounds {
    api: Api,
    reader: Reader,
    inquirer: Inquirer,
    schedule: Schedule,
    /// When the last round began that was carried through.
    last: Millis,
}

impl Poller {
    /// Reads the TLS files. `memory` is what the service may use.
    pub fn new(source: &Source, memory: usize) -> Result<Self, ClientError> {
        Ok(Self { source: source.clone(), api: Api::new(source, (memory / 32).clamp(MIB, 64 * MIB))? })
    }

    pub fn name(&self) -> &str {
        &self.source.name
    }

    pub async fn run(self, inquirer: Inquirer) {
        let Source { name, platform, interval, .. } = self.source;
        let (api, schedule) = (self.api.reporting_to(inquirer.clone()), Schedule::new(time::millis(interval)));
        let mut rounds = Rounds { api, reader: Reader::new(platform), inquirer, schedule, last: 0 };
        let (mut wait, mut is_proven) = (interval, false);
        loop {
            while rounds.inquirer.is_behind() {
                sleep(interval.min(Duration::from_secs(1))).await;
            }
            let result = rounds.make_one(is_proven).await;
            is_proven = result.is_ok();
            wait = if is_proven { interval } else { (wait * 2).min(LONGEST_BACK_OFF).max(interval) };
            let asked_for = if let Err(Failure::Endpoint { after, .. }) = result { after } else { None };
            rounds.publish(&name, result.err().map(|failure| failure.to_string()));
            sleep(wait.max(asked_for.unwrap_or_default())).await;
        }
    }
}

impl Rounds {
    /// The latest first, and one of each trace. A replica attends to its own records. It looks at another's now and
    /// then until they are answered, in case that replica has gone.
    fn due(&self, now: Millis) -> Vec<Awaited> {
        // After the clock has been set back, there is no telling what was asked.
        let last = if self.last > now { 0 } else { self.last };
        let (mut due, mut traces) = (Vec::new(), HashSet::new());
        for stretch in self.schedule.stretches(last, now) {
            due.extend(self.inquirer.awaited(stretch).into_iter().filter(|record| {
                let is_due = match (self.inquirer.is_ours(record.id), record.is_answered) {
                    (true, false) => true,
                    (false, true) => false,
                    _ => last == 0 || self.schedule.is_seldom_due(record.at, last, now),
                };
                is_due && traces.insert(record.trace)
            }));
        }
        due.sort_by_key(|record| std::cmp::Reverse(record.at));
        due
    }

    /// With no record to ask about, it still asks something unless the source `is_proven` to work.
    async fn make_one(&mut self, is_proven: bool) -> Result<(), Failure> {
        let now = clock::now().wall.0;
        let due = self.due(now);
        if due.is_empty() && !is_proven {
            self.reader.probe(&self.api).await?;
        }
        let (mut batches, mut failures, mut fault) = (Vec::from_iter(due.chunks(IDS_A_REQUEST).rev()), 0, None);
        let mut has_succeeded = due.is_empty();
        while let Some(batch) = batches.pop() {
            match self.ask_about(batch).await {
                Ok(()) => (failures, has_succeeded) = (0, true),
                Err(Failure::Request(_) | Failure::TooLarge) if batch.len() > 1 => {
                    batches.extend(batch.chunks(batch.len().div_ceil(2)).rev());
                }
                Err(failure @ (Failure::Request(_) | Failure::TooLarge)) if failures + 1 < FAILURES_IN_A_ROW => {
                    (failures, fault) = (failures + 1, Some(failure));
                }
                Err(failure) => return Err(failure),
            }
        }
        // A record that fails alone while others pass waits for its next turn.
        if has_succeeded {
            self.last = now;
        }
        fault.map_or(Ok(()), Err)
    }

    async fn ask_about(&mut self, records: &[Awaited]) -> Result<(), Failure> {
        let tenants = HashMap::<_, _>::from_iter(records.iter().map(|record| (record.trace, record.tenant)));
        for judgment in self.reader.judgments(&self.api, records).await? {
            if let Some(&tenant) = tenants.get(&judgment.trace) {
                self.inquirer.take(self.reader.platform(), judgment, tenant, clock::now()).map_err(|_| {
                    Failure::Endpoint { cause: "its scores wait until storage can be written".into(), after: None }
                })?;
            }
        }
        Ok(())
    }

    fn publish(&self, source: &str, fault: Option<String>) {
        let before = self.inquirer.status(|status| {
            status.up = fault.is_none();
            status.failures += u64::from(fault.is_some());
            status.failing_since_ms = fault.as_ref().map(|_| status.failing_since_ms.unwrap_or(clock::now().wall.0));
            std::mem::replace(&mut status.fault, fault.clone())
        });
        match fault {
            _ if fault == before => {}
            Some(cause) => tracing::warn!(source, "the source is failing: {cause}"),
            None => tracing::info!(source, "the source works again"),
        }
    }
}
