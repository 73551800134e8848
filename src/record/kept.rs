//! Skipped records that are kept in case a rule comes to want them. Their second look is in `late`.
//!
//! A kept record is an open one that has been decided, and its memo says how.

use super::errand::Errand;
use super::fleet::{Note, Part};
use super::key::Key;
use super::memo::Memo;
use super::open::{Basis, Head, Open};
use super::output::Output;
use super::policy::Policy;
use super::restate::ShardEntry;
use super::shard::Shard;
use super::spans::{Delta, IdSet, Spans};
use super::table::{Keyed, Place, Table};
use crate::memory::Bulk;
use crate::name::Names;
use crate::otlp::scan::TraceId;
use crate::route::held::Held;
use crate::sampling::account::RecordId;
use crate::time::Steady;

/// What the allocator takes for a kept record beyond an open one.
const KEEPING_BYTES: usize = 32;

pub struct Kept {
    pub open: Open,
    pub keeping: Keeping,
}

#[derive(Debug, Clone, Copy)]
pub struct Keeping {
    pub kind: KeptKind,
    /// For a record, when it was first decided.
    pub since: Steady,
    /// A rule wants it, and the limits have yet to answer.
    pub is_wanted: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum KeptKind {
    Record,
    /// The spans around kept records that state their ids, under their trace's id.
    Context,
    /// It came before any span of its record, as it may when an SDK sends those in batches.
    Feedback,
}

/// The oldest has the earliest deadline.
#[derive(Default)]
pub(super) struct Shelf {
    pub table: Table<Kept>,
    bulk: Bulk,
    records: usize,
}

impl Keyed for Kept {
    fn key(&self) -> Key {
        self.open.head.key
    }
}

impl Kept {
    pub(super) fn entry(&self, spans: Delta) -> ShardEntry {
        ShardEntry::Kept { head: self.open.head.clone().into(), spans, keeping: self.keeping }
    }

    fn bulk(&self) -> Bulk {
        self.open.bulk() + Bulk::index(KEEPING_BYTES)
    }
}

impl Shelf {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.table.len() == 0
    }

    #[inline]
    pub fn find(&self, key: Key, kind: KeptKind) -> Option<Place> {
        let place = if self.is_empty() { None } else { self.table.find(key) };
        place.filter(|place| self.table[*place].keeping.kind == kind)
    }

    fn insert(&mut self, kept: Kept) -> Place {
        self.remove(kept.key());
        self.bulk = self.bulk + kept.bulk();
        self.records += usize::from(kept.keeping.kind == KeptKind::Record);
        let (since, place) = (kept.keeping.since, self.table.insert(kept, 0));
        self.table.set_deadline(place, since);
        place
    }

    pub fn remove(&mut self, key: Key) -> Option<Box<Kept>> {
        let kept = self.table.remove(self.table.find(key)?);
        self.bulk = self.bulk - kept.bulk();
        self.records -= usize::from(kept.keeping.kind == KeptKind::Record);
        Some(kept)
    }

    pub fn restore(&mut self, head: Head, delta: Delta, keeping: Keeping) {
        let mut spans = self.remove(head.key).map(|earlier| earlier.open.spans).unwrap_or_default();
        spans.apply(delta);
        spans.shrink();
        self.insert(Kept { open: Open { head, spans }, keeping });
    }

    fn oldest(&self) -> Option<&Kept> {
        self.table.earliest().map(|place| &self.table[place])
    }
}

impl Shard {
    pub fn kept_records(&self) -> usize {
        self.kept.records
    }

    pub fn kept_bulk(&self) -> Bulk {
        self.kept.bulk
    }

    /// When the oldest was decided.
    pub fn kept_since(&self) -> Option<Steady> {
        self.kept.table.next_deadline()
    }

    /// Keeps a record that has just been released, if it may yet be chosen.
    #[inline]
    pub(super) fn keep(&mut self, open: Open, memo: &Memo, policy: &Policy, now: Steady, out: &mut Output) {
        if policy.keep_skipped > 0 && open.may_be_chosen_late(memo, policy) {
            self.keep_skipped(open, memo, policy, now, out);
        }
    }

    fn keep_skipped(&mut self, mut open: Open, memo: &Memo, policy: &Policy, now: Steady, out: &mut Output) {
        ask_to_keep_contexts(open.head.stated.iter().flat_map(|stated| &stated.traces), memo.key, policy, out);
        if !memo.fate.is_ours() && open.head.stated.is_none() && open.spans.held().is_empty() {
            return;
        }
        let has_waited = std::mem::take(&mut open.head.claimed);
        self.begin_keeping(open, KeptKind::Record, now);
        // Its verdict does not allow for what came while it waited for the ledger.
        if has_waited {
            self.add_facts(memo, policy, now, out, |_, _, _| {});
        }
    }

    pub(super) fn begin_keeping(&mut self, mut open: Open, kind: KeptKind, since: Steady) -> Place {
        open.spans.end_edit(open.spans.counts());
        open.spans.note_stored();
        open.spans.shrink();
        let kept = Kept { open, keeping: Keeping { kind, since, is_wanted: false } };
        self.entries.add(|| kept.entry(kept.open.spans.all()));
        self.kept.insert(kept)
    }

    /// Every change to a kept record goes through here, which keeps its memory and journal true.
    pub(super) fn edit_kept(&mut self, place: Place, edit: impl FnOnce(&mut Kept, &mut Names)) {
        let kept = &mut self.kept.table[place];
        let (before, counts) = (kept.bulk(), kept.open.spans.counts());
        edit(kept, &mut self.names);
        kept.open.spans.note_stored();
        let unchanged = kept.open.spans.end_edit(counts);
        self.kept.bulk = self.kept.bulk + kept.bulk() - before;
        self.entries.add(|| kept.entry(kept.open.spans.since(unchanged)));
    }

    pub(super) fn take_kept(&mut self, key: Key, kind: KeptKind) -> Option<Box<Open>> {
        self.kept.find(key, kind)?;
        self.let_go(key).map(|kept| Box::new(kept.open))
    }

    fn let_go(&mut self, key: Key) -> Option<Box<Kept>> {
        self.entries.add(|| ShardEntry::LetGo { key });
        self.kept.remove(key)
    }

    /// Before its time. A record that has lost a part must not be chosen, so the replica that would do so is told.
    pub(super) fn let_go_early(&mut self, key: Key, out: &mut Output) {
        let Some(Kept { open, keeping }) = self.let_go(key).map(|kept| *kept) else { return };
        let is_a_part = self.remembered.record(key).is_some_and(|memo| !memo.fate.is_ours());
        if is_a_part && keeping.kind == KeptKind::Record && open.head.ceiling > 0.0 && !open.spans.held().is_empty() {
            out.notes.add(|| Note::Late(Box::new(Part { ceiling: 0.0, ..Part::of(&open.head) })));
        }
    }

    /// Returns what that freed, and whether it was a record.
    pub fn let_oldest_go(&mut self, out: &mut Output) -> (Bulk, bool) {
        let (before, records) = (self.kept.bulk, self.kept.records);
        self.kept.oldest().map(Kept::key).into_iter().for_each(|key| self.let_go_early(key, out));
        (before - self.kept.bulk, self.kept.records < records)
    }

    /// Lets go of up to `limit` whose time is up, and returns whether more may be.
    pub fn expire_kept(&mut self, policy: &Policy, now: Steady, limit: usize) -> bool {
        (0..limit).all(|_| {
            let over = self.kept.oldest().filter(|kept| kept.keeping.since + policy.keep_skipped <= now);
            over.map(Kept::key).and_then(|key| self.let_go(key)).is_some()
        })
    }

    /// A record of this trace is kept, so the spans around it will be too.
    pub(super) fn keep_context(&mut self, trace: Key, policy: &Policy, now: Steady) {
        if let Some(place) = self.kept.find(trace, KeptKind::Context) {
            self.edit_kept(place, |kept, _| kept.keeping.since = now);
            self.kept.table.set_deadline(place, now);
        } else if self.kept.find(trace, KeptKind::Record).is_none() {
            self.begin_keeping(Open::new(Head::new(trace, 0.0, Basis::Record, policy, now)), KeptKind::Context, now);
        }
    }

    /// For a context that has ended.
    pub(super) fn keep_context_spans(&mut self, trace: Key, spans: Spans) {
        let Some(place) = self.kept.find(trace, KeptKind::Context) else { return };
        let ids = IdSet::from_iter(spans.held().iter().map(|held| held.id));
        self.edit_kept(place, |Kept { open, .. }, _| {
            open.spans.take_held_if(|held| ids.contains(&held.id));
            open.spans.hold_all(spans.into_held());
        });
    }

    pub(super) fn kept_context(&self, trace: Key) -> Option<&[Held]> {
        self.kept.find(trace, KeptKind::Context).map(|place| self.kept.table[place].open.spans.held())
    }
}

pub(super) fn ask_to_keep_contexts<'a>(
    traces: impl Iterator<Item = &'a TraceId>,
    record: Key,
    policy: &Policy,
    out: &mut Output,
) {
    let traces = traces.filter(|_| policy.routes.holds_chosen);
    out.errands.extend(traces.map(|trace| Errand::Kept { trace: Key { id: RecordId(*trace), ..record } }));
}
