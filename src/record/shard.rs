//! One share of the records, and its upkeep. Spans enter in `intake`, and records leave in `closing`.

use super::context::Context;
use super::fleet::Note;
use super::kept::Shelf;
use super::key::Key;
use super::memo::Memo;
use super::news::News;
use super::open::{Head, Open};
use super::output::{Filed, Output};
use super::policy::{Generation, Policy};
use super::remembered::Remembered;
use super::restate::ShardEntry;
use super::table::{Place, Table};
use crate::memory::Bulk;
use crate::name::{Name, Names};
use crate::otlp::scan::SpanId;
use crate::route::fate::{ClosedBy, Fate};
use crate::sampling::account::RecordId;
use crate::sampling::report::{Report, Subject};
use crate::time::{self, Steady};
use crate::tray::Tray;

/// Past this many, reports for one open record count today instead of waiting.
const MAX_WAITING_REPORTS: usize = 256;

#[derive(Default)]
pub struct Shard {
    pub(super) open: Table<Open>,
    pub(super) contexts: Table<Context>,
    pub(super) remembered: Remembered,
    pub(super) kept: Shelf,
    pub(super) names: Names,
    pub(super) news: News,
    /// Of open records and contexts.
    pub(super) open_bulk: Bulk,
    pub(super) entries: Tray<ShardEntry>,
}

/// What is known of a record id.
#[derive(Debug, Clone)]
pub enum Finding {
    Open { spans: usize, has_root: bool, app: Option<Name>, draw: f64, closes: (Steady, ClosedBy), claimed: bool },
    Remembered(Memo),
}

impl Shard {
    pub fn open_records(&self) -> usize {
        self.open.len()
    }

    pub fn open_bulk(&self) -> Bulk {
        self.open_bulk
    }

    pub fn remembered_bytes(&self) -> usize {
        self.remembered.bytes()
    }

    pub fn horizons(&self, now: Steady) -> [u32; 2] {
        self.remembered.horizons(now)
    }

    pub fn next_deadline(&self) -> Option<Steady> {
        self.open.next_deadline().into_iter().chain(self.contexts.next_deadline()).min()
    }

    pub fn forget(&mut self, policy: &Policy, now: Steady, room: usize) {
        self.remembered.forget(now, time::millis(policy.records.max_age).max(policy.keep_skipped), room);
    }

    pub fn find(&self, id: RecordId, policy: &Policy) -> Option<Finding> {
        let memo = self.remembered.find(id).max_by_key(|memo| memo.fate.is_of_record());
        match self.open.find_id(id).map(|place| &self.open[place]) {
            Some(Open { head, spans }) if memo.is_none_or(|memo| memo.fate.verdict().is_none()) => {
                Some(Finding::Open {
                    spans: spans.marks().iter().filter(|mark| !mark.is_log()).count(),
                    has_root: head.has_root(),
                    app: head.app().cloned(),
                    draw: head.draw,
                    closes: head.closes(policy),
                    claimed: head.claimed,
                })
            }
            _ => memo.cloned().map(Finding::Remembered),
        }
    }

    pub(super) fn open_new(&mut self, mut head: Head, arrival: u32) -> Place {
        self.add_early_feedback(&mut head);
        let open = Open::new(head);
        self.open_bulk = self.open_bulk + open.bulk();
        self.open.insert(open, arrival)
    }

    /// Every change to an open record goes through here, which keeps its memory, deadline and journal true.
    pub(super) fn edit_open<T>(
        &mut self,
        place: Place,
        policy: &Policy,
        out: &mut Output,
        edit: impl FnOnce(&mut Open, &mut Names, &mut Output) -> T,
    ) -> T {
        let open = &mut self.open[place];
        let (before, counts) = (open.bulk(), open.spans.counts());
        let result = edit(open, &mut self.names, out);
        let kept = open.spans.end_edit(counts);
        self.open_bulk = self.open_bulk + open.bulk() - before;
        self.entries.add(|| ShardEntry::Open { head: open.head.clone().into(), spans: open.spans.since(kept) });
        self.schedule(place, policy);
        result
    }

    fn schedule(&mut self, place: Place, policy: &Policy) {
        let head = &self.open[place].head;
        self.open.set_deadline(place, (!head.claimed).then(|| head.closes(policy).0));
    }

    pub(super) fn take_open(&mut self, place: Place) -> Box<Open> {
        let open = self.open.remove(place);
        self.open_bulk = self.open_bulk - open.bulk();
        self.entries.add(|| ShardEntry::Closed { key: open.head.key });
        open
    }

    pub(super) fn new_memo(&mut self, key: Key, draw: f64, root: SpanId, fate: Fate, now: Steady) -> Memo {
        Memo { key, at: now.into(), draw, root, traits: Default::default(), fate: self.remembered.share(fate) }
    }

    pub(super) fn remember(&mut self, memo: Memo) {
        self.entries.add(|| ShardEntry::Memo(memo.clone()));
        self.remembered.add(memo);
    }

    /// Remembers something that this replica found out, and tells the others.
    pub(super) fn announce(&mut self, memo: Memo, out: &mut Output) {
        out.notes.add(|| Note::Memo(memo.clone()));
        self.remember(memo);
    }

    /// Matches a report with its record. It is handed back if the record is unknown.
    pub fn file(&mut self, report: Report, received_here: bool, policy: &Policy, out: &mut Output) -> Option<Report> {
        let Some(id) = report.record else {
            let subject = report.sender.clone().map_or(Subject::Nothing, Subject::App);
            out.filed.push(Filed { report, subject, ours: received_here, received_here });
            return None;
        };
        // The record of the report's own tenant comes first, whether it is decided or open.
        let own = Key { id, tenant: report.tenant };
        let own_open = self.open.find(own).filter(|_| report.tenant != 0);
        let decided = self.remembered.find(id).filter(|memo| memo.fate.verdict().is_some());
        let decided = decided.max_by_key(|memo| (report.tenant != 0 && memo.key == own, memo.fate.is_chosen()));
        if let Some(memo) = decided.filter(|memo| memo.key == own || own_open.is_none()) {
            out.filed.push(Filed::under(memo, report, received_here));
            return None;
        }
        let Some(place) = own_open.or_else(|| self.open.find_id(id)) else { return Some(report) };
        self.edit_open(place, policy, out, |open, _, out| {
            let waiting = &mut open.head.rare().reports;
            if waiting.len() == MAX_WAITING_REPORTS {
                out.filed.push(Filed { report, subject: Subject::Nothing, ours: received_here, received_here });
            } else if waiting.iter().all(|(known, _)| known.id != report.id) {
                waiting.push((report, received_here));
            }
        });
        None
    }

    /// The configuration under which each open record began.
    pub fn generations(&self) -> impl Iterator<Item = Generation> {
        self.open.iter().filter_map(|(_, open)| open.head.generation)
    }

    /// After a reload, since the waits may have changed.
    pub fn reschedule(&mut self, policy: &Policy) {
        for place in self.open.places() {
            self.schedule(place, policy);
        }
        for place in self.contexts.places() {
            self.contexts.set_deadline(place, self.contexts[place].deadline(policy));
        }
    }
}

impl Filed {
    pub(super) fn under(memo: &Memo, report: Report, received_here: bool) -> Self {
        let ours = if memo.fate.is_chosen() { memo.fate.is_ours() } else { received_here };
        Self { report: Report { tenant: memo.key.tenant, ..report }, subject: memo.subject(), ours, received_here }
    }

    pub fn unmatched(report: Report, received_here: bool) -> Self {
        Self { report, subject: Subject::Other, ours: received_here, received_here }
    }
}
