//! What a stopping replica gives to the rest of its fleet, so that no record is decided early or left behind.

use super::key::Key;
use super::output::Output;
use super::policy::Policy;
use super::shard::Shard;
use super::spans::IdSet;
use crate::route::fate::ClosedBy;
use crate::route::held::Held;
use crate::time::Steady;

/// Where an undecided span is held.
#[derive(Clone, Copy, PartialEq)]
pub enum Holder {
    Record(Key),
    Context(Key),
}

impl Shard {
    /// Context that has gone out with a record is left out: another replica would send it again.
    pub fn undecided(&self) -> impl Iterator<Item = (Holder, &Held)> {
        let records = self.open.iter().map(|(_, open)| (Holder::Record(open.head.key), &open.spans));
        let unserved = self.contexts.iter().filter(|(_, context)| self.context_fates(context.head.key).is_empty());
        let contexts = unserved.map(|(_, context)| (Holder::Context(context.head.key), &context.spans));
        records.chain(contexts).flat_map(|(holder, spans)| spans.held().iter().map(move |held| (holder, held)))
    }

    /// Lets go of spans that another replica has taken, and of their record once it holds no more.
    pub fn handed_over(&mut self, holder: Holder, ids: &IdSet, policy: &Policy, now: Steady, out: &mut Output) {
        let is_taken = |held: &Held| ids.contains(&held.id);
        match holder {
            Holder::Record(key) => {
                let Some(place) = self.open.find(key) else { return };
                self.edit_open(place, policy, out, |open, _, _| drop(open.spans.take_held_if(is_taken)));
                if self.open[place].spans.held().is_empty() {
                    self.dissolve(place, out);
                }
            }
            Holder::Context(key) if self.contexts.find(key).is_some() => {
                self.edit_context(key, policy, now, out, |context, _| drop(context.spans.take_held_if(is_taken)));
            }
            Holder::Context(_) => {}
        }
    }

    /// Forgets the records that hold no payload and still run. The others have their facts, and will get their roots.
    pub fn leave_running_records(&mut self, policy: &Policy, out: &mut Output) {
        for place in self.open.places() {
            let open = &self.open[place];
            let has_ended = matches!(open.head.closes(policy).1, ClosedBy::Root | ClosedBy::RemoteRoot);
            if open.spans.held().is_empty() && open.head.may_be_chosen() && !has_ended {
                self.dissolve(place, out);
            }
        }
    }
}
