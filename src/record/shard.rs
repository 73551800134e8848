//! One share of the records, and its upkeep. Spans enter in `intake`, and records leave in `closing`.

use std::borrow::Cow;

use super::context::Context;
use super::fate::{ClosedBy, Fate, Memo};
use super::key::Key;
use super::note::{Note, Part};
use super::open::{Head, Open};
use super::output::{Filed, Output};
use super::policy::Policy;
use super::remembered::{Remembered, seconds};
use super::spans::Saved;
use super::table::{NEVER, Place, Table};
use crate::name::{Name, Names};
use crate::otlp::scan::SpanId;
use crate::sampling::account::RecordId;
use crate::sampling::report::{Report, Subject};
use crate::store::entry::{Entry, Log, ShardEntry};
use crate::time::{self, Millis};

/// Past this many, reports for one open record count today instead of waiting.
const MAX_WAITING_REPORTS: usize = 256;

#[derive(Default)]
pub struct Shard {
    pub(super) open: Table<Open>,
    pub(super) contexts: Table<Context>,
    pub(super) remembered: Remembered,
    pub(super) names: Names,
    /// The memory of open records and contexts.
    pub(super) open_bytes: usize,
}

/// What is known of a record id.
#[derive(Debug, Clone)]
pub enum Finding {
    Open { spans: usize, has_root: bool, app: Option<Name>, draw: f64, closes: (Millis, ClosedBy), claimed: bool },
    Remembered(Memo),
}

impl Shard {
    pub fn open_records(&self) -> usize {
        self.open.len()
    }

    pub fn open_bytes(&self) -> usize {
        self.open_bytes
    }

    pub fn remembered_bytes(&self) -> usize {
        self.remembered.bytes()
    }

    pub fn horizons(&self, now: Millis) -> [u32; 2] {
        self.remembered.horizons(now)
    }

    pub fn next_deadline(&self) -> Option<Millis> {
        self.open.next_deadline().into_iter().chain(self.contexts.next_deadline()).min()
    }

    pub fn forget(&mut self, policy: &Policy, now: Millis, room: usize) {
        self.remembered.forget(now, time::millis(policy.records.max_age), room);
    }

    pub fn find(&self, id: RecordId, policy: &Policy) -> Option<Finding> {
        let memo = self.remembered.find(id).max_by_key(|memo| memo.fate.is_of_record());
        match self.open.find_id(id).map(|place| &self.open[place]) {
            Some(Open { head, spans }) if memo.is_none_or(|memo| memo.fate.verdict().is_none()) => {
                Some(Finding::Open {
                    spans: spans.marks().len(),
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

    pub(super) fn open_new(&mut self, head: Head, arrival: u32) -> Place {
        let open = Open::new(head);
        self.open_bytes += open.bytes();
        self.open.insert(open, arrival)
    }

    /// Every change to an open record goes through here, which keeps its memory, deadline and journal true.
    /// An edit that removes marks or held spans sets that count in `Saved` to 0.
    pub(super) fn edit_open<T>(
        &mut self,
        place: Place,
        policy: &Policy,
        out: &mut Output,
        edit: impl FnOnce(&mut Open, &mut Saved, &mut Names, &mut Output) -> T,
    ) -> T {
        let open = &mut self.open[place];
        let (before, mut saved) = (open.bytes(), open.spans.saved());
        let result = edit(open, &mut saved, &mut self.names, out);
        self.open_bytes = self.open_bytes + open.bytes() - before;
        out.log.add(|| ShardEntry::Open { head: Cow::Borrowed(&open.head), spans: open.spans.since(saved) }.into());
        self.schedule(place, policy);
        result
    }

    fn schedule(&mut self, place: Place, policy: &Policy) {
        let head = &self.open[place].head;
        self.open.set_deadline(place, if head.claimed { NEVER } else { head.closes(policy).0 });
    }

    pub(super) fn take_open(&mut self, place: Place, log: &mut Log) -> Box<Open> {
        let open = self.open.remove(place);
        self.open_bytes -= open.bytes();
        log.add(|| ShardEntry::Closed { key: open.head.key }.into());
        open
    }

    pub(super) fn new_memo(&mut self, key: Key, draw: f64, root: SpanId, fate: Fate, now: Millis) -> Memo {
        Memo { key, at: seconds(now), draw, root, fate: self.remembered.share(fate) }
    }

    pub(super) fn remember(&mut self, memo: Memo, log: &mut Log) {
        log.add(|| ShardEntry::Memo(Cow::Borrowed(&memo)).into());
        self.remembered.add(memo);
    }

    /// Remembers something that this replica found out, and tells the others.
    pub(super) fn announce(&mut self, memo: Memo, policy: &Policy, out: &mut Output) {
        if policy.in_fleet() {
            out.notes.push(Note::Memo(memo.clone()));
        }
        self.remember(memo, &mut out.log);
    }

    /// Matches a report with its record. It is handed back if the record is unknown.
    pub fn file(&mut self, report: Report, received_here: bool, policy: &Policy, out: &mut Output) -> Option<Report> {
        let Some(id) = report.record else {
            out.filed.push(Filed { report, subject: Subject::Nothing, ours: received_here, received_here });
            return None;
        };
        let decided = self.remembered.find(id).filter(|memo| memo.fate.verdict().is_some());
        if let Some(memo) = decided.max_by_key(|memo| memo.fate.is_chosen()) {
            out.filed.push(Filed::under(memo, report, received_here));
            return None;
        }
        let Some(place) = self.open.find_id(id) else { return Some(report) };
        self.edit_open(place, policy, out, |open, _, _, out| {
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
    pub fn generations(&self) -> impl Iterator<Item = u16> {
        self.open.iter().map(|(_, open)| open.head.generation)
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

    /// Starts every wait afresh after a restart: senders could not reach the service while it was down.
    pub fn resume(&mut self, policy: &Policy, now: Millis) {
        self.open_bytes = 0;
        for place in self.open.places() {
            let open = &mut self.open[place];
            open.head.opened = (open.head.opened + now.saturating_sub(open.head.touched)).min(now);
            open.head.touched = now;
            self.open_bytes += open.bytes();
        }
        for place in self.contexts.places() {
            let served = self.context_fates(self.contexts[place].head.key);
            let context = &mut self.contexts[place];
            (context.head.opened, context.head.touched, context.served) = (now, now, served);
            self.open_bytes += context.bytes();
        }
        self.reschedule(policy);
    }

    /// All that other replicas may have missed: open records, and memos made at or after `since`.
    pub fn retell(&self, policy: &Policy, since: Millis, notes: &mut Vec<Note>) {
        for (_, open) in self.open.iter().filter(|(_, open)| !open.head.tops.is_empty()) {
            let marks = if policy.keys.counts_tokens { open.spans.marks() } else { &[] };
            notes.push(Note::Part(Box::new(Part::of(&open.head, marks))));
        }
        let recent = self.remembered.since(seconds(since)).filter(|memo| memo.fate.is_ours());
        notes.extend(recent.cloned().map(Note::Memo));
    }

    pub fn snapshot<E>(&self, mut write: impl FnMut(Entry<'_>) -> Result<(), E>) -> Result<(), E> {
        for memo in self.remembered.since(0) {
            write(ShardEntry::Memo(Cow::Borrowed(memo)).into())?;
        }
        for (_, open) in self.open.iter() {
            write(
                ShardEntry::Open { head: Cow::Borrowed(&open.head), spans: open.spans.since(Saved::default()) }.into(),
            )?;
        }
        for (_, context) in self.contexts.iter() {
            let spans = context.spans.since(Saved::default());
            write(ShardEntry::Context { head: Cow::Borrowed(&context.head), spans }.into())?;
        }
        Ok(())
    }

    /// Applies a stored entry. [`Self::resume`] follows the last one.
    pub fn restore(&mut self, entry: ShardEntry<'_>, arrival: u32) {
        match entry {
            ShardEntry::Open { head, spans } => {
                let mut head = head.into_owned();
                head.app = head.app.map(|app| self.names.get(&app));
                for top in head.tops.iter_mut() {
                    top.app = top.app.take().map(|app| self.names.get(&app));
                }
                let earlier = self.open.find(head.key).map(|place| self.open.remove(place).spans);
                let place = self.open.insert(Open { head, spans: earlier.unwrap_or_default() }, arrival);
                self.open[place].spans.apply(spans);
            }
            ShardEntry::Closed { key } => drop(self.open.find(key).map(|place| self.open.remove(place))),
            ShardEntry::Context { head, spans } => {
                let earlier = self.contexts.find(head.key).map(|place| self.contexts.remove(place).spans);
                let context = Context::new(head.into_owned(), earlier.unwrap_or_default());
                let place = self.contexts.insert(context, arrival);
                self.contexts[place].spans.apply(spans);
            }
            ShardEntry::ContextEnded { key } => drop(self.contexts.find(key).map(|place| self.contexts.remove(place))),
            ShardEntry::Memo(memo) => {
                let fate = self.remembered.share(Fate::clone(&memo.fate));
                self.remembered.add(Memo { fate, ..memo.into_owned() });
            }
        }
    }
}

impl Filed {
    pub(super) fn under(memo: &Memo, report: Report, received_here: bool) -> Self {
        let ours = if memo.fate.is_chosen() { memo.fate.is_ours() } else { received_here };
        Self { report, subject: memo.subject(), ours, received_here }
    }

    pub fn unmatched(report: Report, received_here: bool) -> Self {
        Self { report, subject: Subject::Other, ours: received_here, received_here }
    }
}
