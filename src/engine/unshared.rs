//! In a fleet, the reports that came to this replica, until the others are sure to have heard them.
//!
//! A record's money is kept by the replica that decided it. So a report is not safe until it has been told: it must
//! outlast a restart here, and a wipe of the ledger just after the telling.

use std::borrow::Cow;
use std::collections::VecDeque;

use crate::sampling::report::Report;
use crate::store::entry::{Entry, Log};
use crate::time::Millis;

#[derive(Default)]
pub(super) struct Unshared {
    /// Oldest first, each with when it came.
    reports: VecDeque<(Millis, Report)>,
    pub log: Log,
}

impl Unshared {
    pub fn iter(&self) -> impl Iterator<Item = &Report> {
        self.reports.iter().map(|(_, report)| report)
    }

    pub fn add(&mut self, report: Report, now: Millis) {
        self.log.add(|| Entry::Unshared(Cow::Borrowed(&report)));
        self.reports.push_back((now, report));
    }

    pub fn keep_latest(&mut self, count: usize) {
        self.forget_oldest(self.reports.len().saturating_sub(count));
    }

    pub fn forget_before(&mut self, time: Millis) {
        self.forget_oldest(self.reports.partition_point(|(came, _)| *came < time));
    }

    pub fn forget_oldest(&mut self, count: usize) {
        if count > 0 {
            self.log.add(|| Entry::Shared { count });
            self.reports.drain(..count.min(self.reports.len()));
        }
    }
}
