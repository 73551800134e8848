//! Context spans: those with no record id, in a trace where others state one. They go wherever any
//! record of their trace goes.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::fate::{Fate, Outcome};
use super::intake::Arrival;
use super::key::Key;
use super::note::Notice;
use super::open::DEFERENCE;
use super::output::Output;
use super::policy::Policy;
use super::shard::Shard;
use super::spans::{Held, Mark, Saved, Spans};
use super::table::{Keyed, Place};
use crate::otlp::scan::{NO_PARENT, Span};
use crate::sampling::account::RecordId;
use crate::store::entry::ShardEntry;
use crate::time::{self, Millis};

const CONTEXT_BYTES: usize = 200;
/// A trace may have any number of records open. Past this many, its context waits only for the latest.
const MAX_AWAITED: usize = 64;
const MAX_SERVED: usize = 64;

pub struct Context {
    pub head: Head,
    pub spans: Spans,
    /// Its records should have closed by now, and it is in its last wait for them.
    overdue: bool,
    /// The fates that its spans have gone out with. The memos of these may be forgotten first.
    pub(super) served: Fates,
}

type Fates = SmallVec<[Arc<Fate>; 1]>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Head {
    pub key: Key,
    pub opened: Millis,
    pub touched: Millis,
    /// The trace's records that are still open.
    awaited: SmallVec<[RecordId; 1]>,
    has_root: bool,
}

impl Keyed for Context {
    fn key(&self) -> Key {
        self.head.key
    }
}

impl Context {
    pub fn new(head: Head, spans: Spans) -> Self {
        Self { head, spans, overdue: false, served: Fates::new() }
    }

    pub fn bytes(&self) -> usize {
        let awaited = self.head.awaited.capacity() * size_of::<RecordId>();
        CONTEXT_BYTES + self.spans.bytes() + awaited + self.served.len() * size_of::<Fate>()
    }

    /// Spans are held after the last decision too, since a later record of the trace may be chosen.
    pub fn deadline(&self, policy: &Policy) -> Millis {
        let (head, records) = (&self.head, &policy.records);
        let max_age = time::millis(records.max_age);
        if !head.awaited.is_empty() {
            // Its records' decisions come first; this only bounds the wait for one that never does.
            head.touched + max_age
        } else if self.spans.bytes() >= records.max_size {
            head.touched
        } else {
            (head.touched + time::millis(if head.has_root { records.settle } else { records.idle }))
                .min(head.opened + max_age)
        }
    }

    fn hold(&mut self, held: Vec<Held>, policy: &Policy) {
        if policy.routes.holds_all || policy.routes.holds_chosen {
            held.into_iter().for_each(|held| self.spans.hold(Held { passed: true, ..held }));
        }
    }
}

impl Shard {
    pub(super) fn context_fates(&self, key: Key) -> Fates {
        let mut fates = self.contexts.find(key).map_or_else(Fates::new, |place| self.contexts[place].served.clone());
        for memo in self.remembered.find(key.id).filter(|memo| memo.key == key) {
            let is_new = matches!(memo.fate.outcome, Outcome::Context { .. }) && !fates.contains(&memo.fate);
            if is_new && fates.len() < MAX_SERVED {
                fates.push(memo.fate.clone());
            }
        }
        fates
    }

    fn edit_context(
        &mut self,
        key: Key,
        policy: &Policy,
        now: Millis,
        out: &mut Output,
        edit: impl FnOnce(&mut Context, &mut Output),
    ) {
        let place = self.contexts.find(key).unwrap_or_else(|| {
            let head = Head { key, opened: now, touched: now, awaited: SmallVec::new(), has_root: false };
            let context = Context::new(head, Spans::default());
            self.open_bytes += context.bytes();
            self.contexts.insert(context, 0)
        });
        let served = self.context_fates(key);
        let context = &mut self.contexts[place];
        let (before, saved): (usize, Saved) = (context.bytes(), context.spans.saved());
        (context.head.touched, context.overdue, context.served) = (now, false, served);
        edit(context, out);
        self.open_bytes = self.open_bytes + context.bytes() - before;
        if context.head.awaited.is_empty() && context.spans.marks().is_empty() {
            self.end_context(place, policy, out);
            return;
        }
        out.log.add(|| {
            ShardEntry::Context { head: Cow::Borrowed(&context.head), spans: context.spans.since(saved) }.into()
        });
        let deadline = context.deadline(policy);
        self.contexts.set_deadline(place, deadline);
    }

    /// A record has spans in this trace. If the trace was taken for a record itself, it is dissolved.
    pub(super) fn join(&mut self, key: Key, record: RecordId, policy: &Policy, now: Millis, out: &mut Output) {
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
                context.head.has_root |= mark.parent == NO_PARENT;
                context.spans.mark(*mark);
            }
            let held = spans.into_held();
            policy.routes.pass(held.iter().filter(|held| !held.passed).cloned().collect(), &mut out.items);
            context.hold(held, policy);
        });
    }

    pub(super) fn take_context(&mut self, key: Key, spans: &[&Span<'_>], arrival: &Arrival<'_>, out: &mut Output) {
        let (fates, policy) = (self.context_fates(key), arrival.policy);
        self.edit_context(key, policy, arrival.now, out, |context, out| {
            let mut held = Vec::new();
            for span in spans {
                if !context.spans.has(span.id) {
                    context.head.has_root |= span.parent == NO_PARENT;
                    context.spans.mark(Mark::of(span));
                    held.push(Held::copy(span, arrival.origins));
                }
            }
            policy.routes.pass(held.clone(), &mut out.items);
            policy.routes.context(&held, &fates, &[], &mut out.items);
            context.hold(held, policy);
        });
    }

    pub fn take_notice(&mut self, notice: Notice, policy: &Policy, now: Millis, out: &mut Output) {
        match notice {
            Notice::Joined { trace, record } => self.join(trace, record, policy, now, out),
            Notice::Dissolve { record } => self.dissolve_evaluated(record, policy, out),
            Notice::Settled { trace, record, fate } => {
                let served = self.context_fates(trace);
                let new = fate.filter(|fate| served.iter().all(|known| **known != *fate));
                let memo = new.map(|fate| self.new_memo(trace, 0.0, NO_PARENT, fate, now));
                let fates: Vec<_> = memo.iter().map(|memo| memo.fate.clone()).collect();
                if let Some(memo) = memo {
                    self.remember(memo, &mut out.log);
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
        self.open_bytes -= context.bytes();
        out.log.add(|| ShardEntry::ContextEnded { key: context.head.key }.into());
        // With no decision in the trace, exporters that keep everything are still owed its spans.
        if !context.spans.held().is_empty() && is_undecided {
            policy.routes.unjudged(None, context.spans.into_held(), &mut out.items);
        }
        context.head.awaited
    }

    pub fn end_due_contexts(&mut self, policy: &Policy, now: Millis, out: &mut Output) {
        while let Some(place) = self.contexts.pop_due(now) {
            let context = &mut self.contexts[place];
            if context.head.awaited.is_empty() || std::mem::replace(&mut context.overdue, true) {
                self.end_context(place, policy, out);
            } else {
                // Counted from now: after a stall or a restart, its records are due too, in other shards.
                self.contexts.set_deadline(place, now + 2 * (policy.patience.unwrap_or(0) + DEFERENCE));
            }
        }
    }

    /// The records whose decisions context spans are held for.
    pub fn awaited_by_contexts(&self) -> impl Iterator<Item = RecordId> {
        let holding = self.contexts.iter().filter(|(_, context)| !context.spans.held().is_empty());
        holding.flat_map(|(_, context)| context.head.awaited.iter().copied())
    }

    /// Whether the record is open, and another replica should decide it.
    pub fn defers(&self, key: Key) -> bool {
        self.open.find(key).is_some_and(|place| self.open[place].head.defers())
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
