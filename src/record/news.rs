//! When a replica tells the others of an open record. Most spans change nothing that a decision turns on, so word of
//! them waits a moment, and is dropped if the replica with the root shows that it knows as much.

use std::collections::{HashSet, VecDeque};

use super::fleet::{Company, Note, Part};
use super::key::Key;
use super::open::{Basis, Head, Open};
use super::output::Output;
use super::policy::Policy;
use super::root::Further;
use super::shard::Shard;
use super::table::Place;
use super::tops::TopKind;
use crate::time::{self, Millis, SECOND, Steady};

const LONGEST_WAIT: Millis = SECOND / 2;
/// News waits for at most this part of the time in which a record may close.
const WAITS_TO_CLOSE: Millis = 5;

/// The records that have changed since they were last told of.
#[derive(Default)]
pub struct News {
    waiting: HashSet<Key, foldhash::fast::RandomState>,
    /// A key that is no longer waiting is passed over.
    due: VecDeque<(Steady, Key)>,
}

/// What the others must hear of at once, when it changes.
#[derive(PartialEq)]
pub struct Gist {
    basis: Basis,
    has_top: [bool; 2],
    traces: usize,
    further: Option<Further>,
    /// `None` for a record that no rule could choose.
    facts: Option<RuleFacts>,
}

#[derive(PartialEq)]
struct RuleFacts {
    has_spans: bool,
    error: bool,
    llm: bool,
    longest: u64,
    passed_tests: usize,
    /// Where its name is in memory.
    app: Option<usize>,
}

impl Gist {
    /// `None` where there is no one to tell.
    pub fn of(head: &Head, policy: &Policy) -> Option<Self> {
        matches!(policy.company, Company::Fleet { .. }).then(|| Self {
            basis: head.basis,
            has_top: [TopKind::RemoteParent, TopKind::Root].map(|kind| head.tops.iter().any(|top| top.kind == kind)),
            traces: head.stated.as_ref().map_or(0, |stated| stated.traces.len()),
            further: head.further(),
            facts: head.may_be_chosen().then(|| RuleFacts {
                has_spans: !head.tops.is_empty(),
                error: head.error,
                llm: head.llm,
                longest: if policy.keys.reads_durations { head.longest } else { 0 },
                passed_tests: passed_tests(head).len(),
                app: head.llm_app.as_ref().map(|(app, _)| app.as_ptr().addr()),
            }),
        })
    }
}

fn passed_tests(head: &Head) -> &[u32] {
    head.rare.as_ref().map_or(&[], |rare| &rare.passed_tests)
}

impl Note {
    /// A record's later part says all that an earlier one did, but for its marks.
    pub fn without_outdated(mut notes: Vec<Self>) -> Vec<Self> {
        let mut told_later = HashSet::with_capacity_and_hasher(notes.len(), foldhash::fast::RandomState::default());
        notes.reverse();
        notes.retain(|note| match note {
            Self::Part(part) => told_later.insert(part.key) || !part.marks.is_empty(),
            Self::Memo(memo) => {
                told_later.remove(&memo.key);
                true
            }
            _ => true,
        });
        notes.reverse();
        notes
    }
}

impl Part {
    /// Whether it would learn nothing from this head, and would not end its wait sooner for not hearing of it.
    fn covers(&self, head: &Head) -> bool {
        let (ours, theirs) = (&head.labelling, &self.labelling);
        let app = head.llm_app.as_ref().map(|(app, _)| app);
        self.rank > head.rank()
            && (self.basis >= head.basis && self.ceiling <= head.ceiling)
            && (self.error >= head.error && self.llm >= head.llm && self.longest >= head.longest)
            && passed_tests(head).iter().all(|test| self.passed_tests.contains(test))
            && (app.is_none() || app == self.llm_app.as_ref().map(|(app, _)| app))
            && (ours.is_empty() || (&ours.labels, ours.ranks) == (&theirs.labels, theirs.ranks))
    }
}

impl Shard {
    /// After spans have joined a record, whose gist was `before` and whose marks from `first_new` on are theirs.
    pub(super) fn tell_of_spans(
        &mut self,
        place: Place,
        (before, first_new): (Gist, usize),
        policy: &Policy,
        now: Steady,
        out: &mut Output,
    ) {
        let open @ Open { head, .. } = &self.open[place];
        if head.is_lobby() {
            return;
        }
        // Its wait has begun at another replica, and may be about to end.
        let is_closing_elsewhere =
            || head.rare.as_ref().and_then(|rare| rare.rival).is_some_and(|(kind, ..)| kind != TopKind::Orphan);
        if policy.keys.counts_tokens || is_closing_elsewhere() || Gist::of(head, policy) != Some(before) {
            self.news.waiting.remove(&head.key);
            out.notes.add(|| Note::part(open, first_new, policy));
        } else if self.news.waiting.insert(head.key) {
            let records = &policy.records;
            let soonest = time::millis(records.settle.min(records.remote_settle).min(records.idle));
            self.news.due.push_back((now + LONGEST_WAIT.min(soonest / WAITS_TO_CLOSE), head.key));
        }
    }

    /// News waits no longer once another replica has a root: it is told now, if that replica lacks it.
    pub(super) fn answer_part(&mut self, place: Place, part: &Part, out: &mut Output) {
        let has_root = part.rank.is_some_and(|(kind, ..)| kind != TopKind::Orphan);
        let head = &self.open[place].head;
        if has_root && self.news.waiting.remove(&head.key) && !part.covers(head) {
            out.notes.add(|| Note::Part(Box::new(Part::of(head))));
        }
    }

    /// Tells the news that has waited long enough.
    pub(super) fn tell_news(&mut self, now: Steady, out: &mut Output) {
        while let Some((_, key)) = self.news.due.pop_front_if(|(due, _)| *due <= now) {
            if self.news.waiting.remove(&key)
                && let Some(place) = self.open.find(key)
            {
                out.notes.add(|| Note::Part(Box::new(Part::of(&self.open[place].head))));
            }
        }
    }
}
