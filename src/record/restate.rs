//! A shard for storage: its changes, and the shard itself a slice at a time.

use super::context::{Context, ContextHead};
use super::kept::Keeping;
use super::key::Key;
use super::memo::Memo;
use super::open::{Head, Open};
use super::policy::Policy;
use super::remembered::MemoCursor;
use super::shard::Shard;
use super::spans::Delta;
use super::table::Place;
use crate::memory::Bulk;
use crate::route::fate::Fate;
use crate::sampling::account::RecordId;
use crate::time::Steady;
use crate::tray::Tray;

/// A memo is several times smaller than an open record, so a slice takes that many more.
const MEMOS_FOR_A_RECORD: usize = 4;

pub enum ShardEntry {
    Open { head: Box<Head>, spans: Delta },
    Closed { key: Key },
    Context { head: Box<ContextHead>, spans: Delta },
    ContextEnded { key: Key },
    Kept { head: Box<Head>, spans: Delta, keeping: Keeping },
    LetGo { key: Key },
    Memo(Memo),
}

impl ShardEntry {
    pub fn id(&self) -> RecordId {
        match self {
            Self::Open { head, .. } | Self::Kept { head, .. } => head.key.id,
            Self::Context { head, .. } => head.key.id,
            Self::Closed { key } | Self::ContextEnded { key } | Self::LetGo { key } => key.id,
            Self::Memo(memo) => memo.key.id,
        }
    }
}

/// How far a shard has been restated. What is added meanwhile is among its changes, so it may be missed here.
#[derive(Debug, Clone, Copy)]
pub enum ShardCursor {
    Open(Place),
    Contexts(Place),
    Kept(Place),
    Memos(MemoCursor),
}

impl Default for ShardCursor {
    fn default() -> Self {
        Self::Open(Place::FIRST)
    }
}

impl Shard {
    pub fn entries(&mut self) -> &mut Tray<ShardEntry> {
        &mut self.entries
    }

    /// Writes about `count` entries, and returns where to go on; `None` when that was all.
    pub fn restate(&self, from: ShardCursor, count: usize, mut write: impl FnMut(ShardEntry)) -> Option<ShardCursor> {
        match from {
            ShardCursor::Open(place) => {
                let (slice, rest) = self.open.slice(place, count);
                slice.for_each(|open| {
                    write(ShardEntry::Open { head: open.head.clone().into(), spans: open.spans.all() })
                });
                Some(rest.map_or(ShardCursor::Contexts(Place::FIRST), ShardCursor::Open))
            }
            ShardCursor::Contexts(place) => {
                let (slice, rest) = self.contexts.slice(place, count);
                for Context { head, spans, .. } in slice {
                    write(ShardEntry::Context { head: head.clone().into(), spans: spans.all() });
                }
                Some(rest.map_or(ShardCursor::Kept(Place::FIRST), ShardCursor::Contexts))
            }
            ShardCursor::Kept(place) => {
                let (slice, rest) = self.kept.table.slice(place, count);
                slice.for_each(|kept| write(kept.entry(kept.open.spans.all())));
                Some(rest.map_or(ShardCursor::Memos(MemoCursor::default()), ShardCursor::Kept))
            }
            ShardCursor::Memos(cursor) => {
                let write = |memo: &Memo| write(ShardEntry::Memo(memo.clone()));
                self.remembered.restate(cursor, count * MEMOS_FOR_A_RECORD, write).map(ShardCursor::Memos)
            }
        }
    }

    /// Applies a stored entry; memos must come oldest first. [`Self::resume`] follows the last one.
    pub fn restore(&mut self, entry: ShardEntry, arrival: u32) {
        match entry {
            ShardEntry::Open { mut head, spans } => {
                self.share_names(&mut head);
                let earlier = self.open.find(head.key).map(|place| self.open.remove(place).spans);
                let place = self.open.insert(Open { head: *head, spans: earlier.unwrap_or_default() }, arrival);
                self.open[place].spans.apply(spans);
            }
            ShardEntry::Closed { key } => drop(self.open.find(key).map(|place| self.open.remove(place))),
            ShardEntry::Context { head, spans } => {
                let earlier = self.contexts.find(head.key).map(|place| self.contexts.remove(place).spans);
                let place = self.contexts.insert(Context::new(*head, earlier.unwrap_or_default()), arrival);
                self.contexts[place].spans.apply(spans);
            }
            ShardEntry::ContextEnded { key } => drop(self.contexts.find(key).map(|place| self.contexts.remove(place))),
            ShardEntry::Kept { mut head, spans, keeping } => {
                self.share_names(&mut head);
                self.kept.restore(*head, spans, keeping);
            }
            ShardEntry::LetGo { key } => drop(self.kept.remove(key)),
            ShardEntry::Memo(memo) if self.remembered.find(memo.key.id).any(|known| *known == memo) => {}
            ShardEntry::Memo(memo) => {
                let fate = self.remembered.share(Fate::clone(&memo.fate));
                self.remembered.add(Memo { fate, ..memo });
            }
        }
    }

    fn share_names(&mut self, head: &mut Head) {
        head.llm_app = head.llm_app.take().map(|(app, start)| (self.names.get(&app), start));
        for top in head.tops.iter_mut() {
            top.app = top.app.take().map(|app| self.names.get(&app));
        }
    }

    /// Notes every change from now on, and starts every wait afresh: senders could not reach the service meanwhile.
    pub fn resume(&mut self, policy: &Policy, now: Steady) {
        (self.entries, self.open_bulk) = (Tray::on(), Bulk::default());
        for place in self.open.places() {
            let open = &mut self.open[place];
            open.head.opened = (open.head.opened + now.since(open.head.touched)).min(now);
            open.head.touched = now;
            self.open_bulk = self.open_bulk + open.bulk();
        }
        for place in self.contexts.places() {
            let served = self.context_fates(self.contexts[place].head.key);
            let context = &mut self.contexts[place];
            (context.head.opened, context.head.touched, context.served) = (now, now, served);
            self.open_bulk = self.open_bulk + context.bulk();
        }
        self.reschedule(policy);
    }
}
