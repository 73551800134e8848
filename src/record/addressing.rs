//! Which of a trace's several records a cost or a score is for.

use super::key::Key;
use super::memo::Memo;
use super::requests::Requests;
use super::root::Further;
use super::shard::Shard;
use crate::otlp::scan::SpanId;
use crate::sampling::account::RecordId;

/// The record of a span that a score names.
pub enum Addressee {
    Chosen(RecordId),
    Skipped,
    /// The score waits under this id. While the span's root is still to come, that is the id which the span would
    /// have as a root, since every turn may have a score of the same metric.
    Undecided(RecordId),
    /// It may be a span of the first record, or one that is still to come; then it can wait under `own_id`.
    Unknown {
        trace: RecordId,
        own_id: RecordId,
    },
}

impl Shard {
    /// `named` has the trace's id, or the one that the score has waited under. `None` leaves the score as it is.
    pub fn addressee(&self, named: Key, span: SpanId) -> Option<Addressee> {
        // Mixing a span's id into a trace's twice gives the trace's back.
        let mixed = |key: Key| Further { trace: key.id.0, root: span }.key(key.tenant);
        let is_known = |requests: &Requests| !requests.roots.is_empty() || !requests.open.is_empty();
        let requests = [named, mixed(named)].into_iter().map(|key| self.requests(key)).find(is_known)?;
        let (trace, own_id) = (requests.trace.id, mixed(requests.trace).id);
        let has_several =
            requests.open.contains(&requests.lobby()) || requests.roots.iter().any(|root| root.further.is_some());
        let Some(home) = self.home_of_known(&requests, span) else {
            return (has_several || trace != named.id).then_some(Addressee::Unknown { trace, own_id });
        };
        let key = requests.key(home);
        Some(match self.open.find(key).map(|place| &self.open[place]) {
            Some(open) if open.head.is_lobby() || open.spans.is_later(span) => Addressee::Undecided(own_id),
            _ if !has_several && key == named => return None,
            Some(_) => Addressee::Undecided(key.id),
            None if self.remembered.record(key).is_some_and(|memo| memo.fate.is_chosen()) => Addressee::Chosen(key.id),
            None => Addressee::Skipped,
        })
    }

    /// Oldest first. It is empty for a trace with no further record that was chosen.
    pub fn chosen_in(&self, trace: RecordId, tenant: u32) -> Vec<Key> {
        let is_chosen = |memo: &&Memo| memo.fate.is_chosen() && (memo.fate.is_further() || memo.fate.is_of_record());
        let memos = self.remembered.find(trace).filter(|memo| tenant == 0 || memo.key.tenant == tenant);
        let mut memos = Vec::from_iter(memos.filter(is_chosen));
        if !memos.iter().any(|memo| memo.fate.is_further()) {
            return Vec::new();
        }
        memos.sort_by_key(|memo| (memo.at, memo.traits.end));
        let further = |memo: &Memo| Further { trace: trace.0, root: memo.root }.key(memo.key.tenant);
        memos.into_iter().map(|memo| if memo.fate.is_further() { further(memo) } else { memo.key }).collect()
    }
}
