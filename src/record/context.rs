//! Context spans: those with no record id, in a trace where others state one. They go wherever any
//! record of their trace goes.

use std::sync::Arc;

use smallvec::SmallVec;

use super::errand::Errand;
use super::intake::Arrival;
use super::key::Key;
use super::open::is_root;
use super::output::Output;
use super::policy::Policy;
use super::restate::ShardEntry;
use super::shard::Shard;
use super::spans::{IdMap, Mark, Spans};
use super::table::{Keyed, Place};
use crate::memory::Bulk;
use crate::otlp::had::HadBy;
use crate::otlp::scan::{NO_PARENT, Span};
use crate::route::fate::{Fate, Outcome};
use crate::route::held::Held;
use crate::sampling::account::RecordId;
use crate::time::{self, Steady};

const CONTEXT_BYTES: usize = 240;
const OWNER_BYTES: usize = 30;
/// A trace may have any number of records open. Past this many, its context waits only for the latest.
const MAX_AWAITED: usize = 64;
const MAX_SERVED: usize = 64;

pub struct Context {
    pub head: ContextHead,
    pub spans: Spans,
    /// Its records should have closed by now, and it is in its last wait for them.
    overdue: bool,
    /// The fates that its spans have gone out with. The memos of these may be forgotten first.
    pub(super) served: Served,
    /// The record that each span of the trace states, for the log events that name it. It is not stored.
    pub(super) owners: IdMap<RecordId>,
}

type Served = SmallVec<[Arc<Fate>; 1]>;

#[derive(Clone)]
pub struct ContextHead {
    pub key: Key,
    pub opened: Steady,
    pub touched: Steady,
    /// The trace's records that are still open.
    pub awaited: SmallVec<[RecordId; 1]>,
    pub has_root: bool,
}

impl Keyed for Context {
    fn key(&self) -> Key {
        self.head.key
    }
}

impl Context {
    pub fn new(head: ContextHead, spans: Spans) -> Self {
        Self { head, spans, overdue: false, served: Served::new(), owners: IdMap::default() }
    }

    pub fn bulk(&self) -> Bulk {
        let awaited = self.head.awaited.capacity() * size_of::<RecordId>();
        let owners = self.owners.capacity() * OWNER_BYTES;
        Bulk::index(CONTEXT_BYTES + awaited + owners + self.served.len() * size_of::<Fate>()) + self.spans.bulk()
    }

    /// Spans are held after the last decision too, since a later record of the trace may be chosen.
    pub fn deadline(&self, policy: &Policy) -> Steady {
        let (head, records) = (&self.head, &policy.records);
        let max_age = time::millis(records.max_age);
        if !head.awaited.is_empty() {
            // Its records' decisions come first; this only bounds the wait for one that never does.
            head.touched + max_age
        } else if self.spans.bulk().total() >= records.max_size {
            head.touched
        } else {
            (head.touched + time::millis(if head.has_root { records.settle } else { records.idle }))
                .min(head.opened + max_age)
        }
    }

    pub(super) fn hold(&mut self, held: Vec<Held>, policy: &Policy) {
        if policy.routes.holds_all || policy.routes.holds_chosen {
            held.into_iter().for_each(|held| self.spans.hold(held.had_by(HadBy::Eager)));
        }
    }
}

impl Shard {
    /// The open records that state ids in this trace.
    pub fn awaited_by(&self, trace: RecordId) -> SmallVec<[RecordId; 1]> {
        self.contexts.find_id(trace).map(|place| self.contexts[place].head.awaited.clone()).unwrap_or_default()
    }

    /// Of an open record.
    pub fn stated_id_of(&self, id: RecordId) -> Option<Box<str>> {
        self.open[self.open.find_id(id)?].head.stated_id()
    }

    pub(super) fn context_fates(&self, key: Key) -> Served {
        let mut fates = self.contexts.find(key).map_or_else(Served::new, |place| self.contexts[place].served.clone());
        for memo in self.remembered.find(key.id).filter(|memo| memo.key == key) {
            let is_new = matches!(memo.fate.outcome, Outcome::Context { .. }) && !fates.contains(&memo.fate);
            if is_new && fates.len() < MAX_SERVED {
                fates.push(memo.fate.clone());
            }
        }
        fates
    }

    pub(super) fn edit_context(
        &mut self,
        key: Key,
        policy: &Policy,
        now: Steady,
        out: &mut Output,
        edit: impl FnOnce(&mut Context, &mut Output),
    ) {
        let place = self.contexts.find(key).unwrap_or_else(|| {
            let head = ContextHead { key, opened: now, touched: now, awaited: SmallVec::new(), has_root: false };
            let context = Context::new(head, Spans::default());
            self.open_bulk = self.open_bulk + context.bulk();
            self.contexts.insert(context, 0)
        });
        let served = self.context_fates(key);
        let context = &mut self.contexts[place];
        let (before, counts) = (context.bulk(), context.spans.counts());
        (context.head.touched, context.overdue, context.served) = (now, false, served);
        edit(context, out);
        let kept = context.spans.end_edit(counts);
        self.open_bulk = self.open_bulk + context.bulk() - before;
        if context.head.awaited.is_empty() && context.spans.marks().is_empty() && context.owners.is_empty() {
            self.end_context(place, policy, out);
            return;
        }
        self.entries
            .add(|| ShardEntry::Context { head: context.head.clone().into(), spans: context.spans.since(kept) });
        let deadline = context.deadline(policy);
        self.contexts.set_deadline(place, deadline);
    }

    /// A record has spans in this trace. If the trace was taken for a record itself, it is dissolved.
    pub(super) fn join(&mut self, key: Key, record: RecordId, policy: &Policy, now: Steady, out: &mut Output) {
        let mistaken = self.open.find(key).filter(|place| self.open[*place].head.stated.is_none());
        let dissolved = mistaken.map(|place| self.dissolve(place, out));
        self.edit_context(key, policy, now, out, |context, out| {
            let awaited = &mut context.head.awaited;
            if !awaited.contains(&record) {
                if awaited.len() == MAX_AWAITED {
                    awaited.remove(0);
                }
                awaited.push(record);
            }
            let Some(spans) = dissolved else { return };
            for mark in spans.marks().iter().filter(|mark| mark.is_here()) {
                context.head.has_root |= mark.parent == NO_PARENT && !mark.is_log();
                context.spans.mark(*mark);
            }
            let held = spans.into_held();
            policy.routes.pass(&held, &mut out.items);
            context.hold(held, policy);
        });
    }

    pub(super) fn take_context(&mut self, key: Key, spans: &[&Span<'_>], arrival: &Arrival<'_>, out: &mut Output) {
        let (fates, policy) = (self.context_fates(key), arrival.policy);
        self.edit_context(key, policy, arrival.now, out, |context, out| {
            let mut fresh = Vec::new();
            for (span, mark) in spans.iter().map(|span| (*span, Mark::of(span))) {
                if !context.spans.repeats(&mark) {
                    context.head.has_root |= is_root(span, false);
                    context.spans.mark(mark);
                    fresh.push(span);
                }
            }
            let held = Held::copy(&fresh, arrival.origins, policy.routes.keeps_everything);
            policy.routes.pass(&held, &mut out.items);
            policy.routes.context(&held, &fates, &[], &mut out.items);
            context.hold(held, policy);
        });
    }

    pub fn take_errand(&mut self, errand: Errand, policy: &Policy, now: Steady, out: &mut Output) {
        match errand {
            Errand::Joined { trace, record } => self.join(trace, record, policy, now, out),
            Errand::Kept { trace } => self.keep_context(trace, policy, now),
            Errand::Log { record, mark, held } => self.take_log_of_stated(record, mark, held, policy, out),
            Errand::Dissolve { record } => self.dissolve_evaluated(record, policy, out),
            Errand::Settled { trace, record, fate } => {
                let served = self.context_fates(trace);
                let new = fate.filter(|fate| served.iter().all(|known| **known != *fate));
                let memo = new.map(|fate| self.new_memo(trace, 0.0, NO_PARENT, fate, now));
                let fates: Vec<_> = memo.iter().map(|memo| memo.fate.clone()).collect();
                if let Some(memo) = memo {
                    self.remember(memo);
                }
                if let Some(kept) = self.kept_context(trace) {
                    policy.routes.context(kept, &fates, &served, &mut out.items);
                }
                if self.contexts.find(trace).is_some() {
                    self.edit_context(trace, policy, now, out, |context, out| {
                        context.head.awaited.retain(|awaited| *awaited != record);
                        policy.routes.context(context.spans.held(), &fates, &served, &mut out.items);
                    });
                }
            }
        }
    }

    /// Returns the records that it was still waiting for.
    pub(super) fn end_context(&mut self, place: Place, policy: &Policy, out: &mut Output) -> SmallVec<[RecordId; 1]> {
        let is_undecided = self.context_fates(self.contexts[place].head.key).is_empty();
        let context = self.contexts.remove(place);
        self.open_bulk = self.open_bulk - context.bulk();
        self.entries.add(|| ShardEntry::ContextEnded { key: context.head.key });
        // With no decision in the trace, exporters that keep everything are still owed its spans.
        if !context.spans.held().is_empty() && is_undecided {
            policy.routes.unjudged(None, context.spans.held(), &mut out.items);
        }
        self.keep_context_spans(context.head.key, context.spans);
        context.head.awaited
    }

    pub fn end_due_contexts(&mut self, policy: &Policy, now: Steady, out: &mut Output) {
        while let Some(place) = self.contexts.pop_due(now) {
            let context = &mut self.contexts[place];
            if context.head.awaited.is_empty() || std::mem::replace(&mut context.overdue, true) {
                self.end_context(place, policy, out);
            } else {
                // Counted from now: after a stall or a restart, its records are due too, in other shards.
                self.contexts.set_deadline(place, now + policy.company.longest_delay());
            }
        }
    }

    /// Ends those that wait for no open record, to free their memory.
    pub fn end_idle_contexts(&mut self, policy: &Policy, out: &mut Output) {
        for place in self.contexts.places() {
            if self.contexts[place].head.awaited.is_empty() {
                self.end_context(place, policy, out);
            }
        }
    }
}
