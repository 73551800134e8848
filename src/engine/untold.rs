//! In a fleet, the reports that came to this replica, until the others are sure to have heard them.
//!
//! A record's money is kept by the replica that decided it. So a report is not safe until it has been told: it must
//! outlast a restart here, and a wipe of the ledger just after the telling.

use std::collections::VecDeque;

use crate::sampling::report::Report;
use crate::time::Steady;
use crate::tray::Tray;

pub enum UntoldEntry {
    Added(Report),
    /// The others have now heard this many of the oldest.
    Told {
        count: u64,
    },
}

#[derive(Default)]
pub(super) struct Untold {
    /// Oldest first, each with when it came.
    reports: VecDeque<(Steady, Report)>,
    pub entries: Tray<UntoldEntry>,
}

impl Untold {
    pub fn iter(&self) -> impl Iterator<Item = &Report> {
        self.reports.iter().map(|(_, report)| report)
    }

    pub fn add(&mut self, report: Report, now: Steady) {
        self.entries.add(|| UntoldEntry::Added(report.clone()));
        self.reports.push_back((now, report));
    }

    pub fn keep_latest(&mut self, count: usize) {
        self.forget_oldest(self.reports.len().saturating_sub(count));
    }

    pub fn forget_before(&mut self, time: Steady) {
        self.forget_oldest(self.reports.partition_point(|(came, _)| *came < time));
    }

    fn forget_oldest(&mut self, count: usize) {
        if count > 0 {
            self.entries.add(|| UntoldEntry::Told { count: count as u64 });
            self.reports.drain(..count.min(self.reports.len()));
        }
    }

    /// There are only a few seconds' worth, so it needs no slices.
    pub fn restate(&self) -> Vec<UntoldEntry> {
        [UntoldEntry::Told { count: u64::MAX }]
            .into_iter()
            .chain(self.iter().cloned().map(UntoldEntry::Added))
            .collect()
    }

    pub fn restore(&mut self, entry: UntoldEntry) {
        match entry {
            UntoldEntry::Added(report) => self.add(report, Steady::default()),
            UntoldEntry::Told { count } => self.forget_oldest(count as usize),
        }
    }

    /// Takes them all to have come now, and notes every change from here on.
    pub fn resume(&mut self, now: Steady) {
        self.reports.iter_mut().for_each(|(came, _)| *came = now);
        self.entries = Tray::on();
    }
}
