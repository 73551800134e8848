//! A fleet's part in a record's life: what replicas tell each other, the waits for that, and claims on the ledger.

use smallvec::SmallVec;

use super::closing::{Closed, release};
use super::errand::Errand;
use super::key::Key;
use super::labelling::Labelling;
use super::memo::Memo;
use super::open::{Basis, Head, Open};
use super::output::{Output, Ruling};
use super::policy::Policy;
use super::root::Further;
use super::shard::Shard;
use super::spans::Mark;
use super::tops::{Rank, Top};
use crate::name::{Name, Names};
use crate::otlp::scan::{NO_PARENT, TraceId};
use crate::route::fate::{Fate, Outcome};
use crate::sampling::account::RecordId;
use crate::sampling::conversation::Conversation;
use crate::sampling::gate::Ticket;
use crate::sampling::report::Report;
use crate::sampling::verdict::Verdict;
use crate::time::{Millis, SECOND, Steady};

/// Time for the facts of other replicas to arrive: two rounds of the ledger, twice over.
const FACTS_IN_TRANSIT: Millis = 400;
/// How much longer a replica waits when another holds a better root, and should decide.
const DEFERENCE: Millis = 5 * SECOND;

/// Whether other replicas may hold parts of a record. The rest of `record` asks this, and never branches on it.
#[derive(Debug, Clone, Copy)]
pub enum Company {
    Alone,
    /// `patience` is how long a record may wait for the ledger.
    Fleet {
        patience: Millis,
    },
}

impl Company {
    pub fn patience(self) -> Millis {
        if let Self::Fleet { patience } = self { patience } else { 0 }
    }

    /// How long past its own wait a record stays open.
    pub(super) fn grace(self, head: &Head) -> Millis {
        match self {
            Self::Alone => 0,
            Self::Fleet { patience } if head.defers() => patience + DEFERENCE,
            Self::Fleet { .. } => FACTS_IN_TRANSIT,
        }
    }

    /// The longest that a record which is due may still take to be decided.
    pub(super) fn longest_delay(self) -> Millis {
        2 * (self.patience() + DEFERENCE)
    }

    /// Whether the spans form one tree under a remote parent. In a fleet, other tops' parents are likely elsewhere.
    pub(super) fn has_remote_root(self, head: &Head) -> bool {
        let mut tops = head.own_tops();
        (tops.clone().count() == 1 || matches!(self, Self::Fleet { .. })) && tops.any(Top::is_remote_root)
    }

    /// Whether the spans between a root and those beneath it may be at other replicas.
    pub(super) fn may_lack_links(self) -> bool {
        matches!(self, Self::Fleet { .. })
    }

    /// A trace with no LLM span may surround a record that another replica has yet to tell of.
    pub(super) fn may_be_context(self, head: &Head) -> bool {
        matches!(self, Self::Fleet { .. }) && head.stated.is_none() && !head.llm
    }
}

/// What one replica tells the rest. Taking one twice does no harm.
#[derive(Debug, Clone)]
pub enum Note {
    Part(Box<Part>),
    /// Facts that open no record: feedback, and what comes late to a kept one.
    Late(Box<Part>),
    Memo(Memo),
    Report(Report),
    Conversation {
        id: u64,
        state: Conversation,
    },
}

/// What one replica knows of an open record. It holds no payload.
#[derive(Debug, Clone)]
pub struct Part {
    pub key: Key,
    pub draw: f64,
    pub basis: Basis,
    pub ceiling: f64,
    pub error: bool,
    pub llm: bool,
    pub longest: u64,
    pub llm_app: Option<(Name, u64)>,
    pub labelling: Labelling,
    pub rank: Option<Rank>,
    pub passed_tests: Vec<u32>,
    /// Empty unless the record states its id.
    pub traces: SmallVec<[TraceId; 1]>,
    pub further: Option<Further>,
    /// Sent only when a rule counts tokens.
    pub marks: Vec<Mark>,
}

impl Note {
    /// Of an open record, whose marks from `first_new` on have not been told.
    pub(super) fn part(open: &Open, first_new: usize, policy: &Policy) -> Self {
        Self::Part(Part::since(open, first_new, policy))
    }
}

impl Part {
    pub(super) fn since(Open { head, spans }: &Open, first_new: usize, policy: &Policy) -> Box<Self> {
        let marks = if policy.keys.counts_tokens { &spans.marks()[first_new..] } else { &[] };
        let marks = marks.iter().filter(|mark| mark.is_here() && !mark.is_log()).map(|mark| mark.elsewhere()).collect();
        Box::new(Self { marks, ..Self::of(head) })
    }

    /// With no marks.
    pub fn of(head: &Head) -> Self {
        Self {
            key: head.key,
            draw: head.draw,
            basis: head.basis,
            ceiling: head.ceiling,
            error: head.error,
            llm: head.llm,
            longest: head.longest,
            llm_app: head.llm_app.clone(),
            labelling: head.labelling.clone(),
            rank: head.rank(),
            passed_tests: head.rare.as_ref().map(|rare| rare.passed_tests.clone()).unwrap_or_default(),
            traces: head.stated.as_ref().map(|stated| stated.traces.clone()).unwrap_or_default(),
            further: head.further(),
            marks: Vec::new(),
        }
    }

    pub(super) fn merge_into(self, open: &mut Open, policy: &Policy, names: &mut Names) {
        let head = &mut open.head;
        if self.basis > head.basis {
            (head.draw, head.basis) = (self.draw, self.basis);
        }
        // The other replica may have dropped payload, so its ceiling binds here too.
        if head.basis != Basis::Answered {
            head.ceiling = head.ceiling.min(self.ceiling);
        }
        head.error |= self.error;
        head.llm |= self.llm;
        if self.llm {
            head.end_llm_wait();
        }
        if self.further.is_some() {
            head.rare().further = self.further;
        }
        head.longest = head.longest.max(self.longest);
        if let Some(named) = self.llm_app.filter(|(_, start)| head.is_earliest_to_name_app(*start)) {
            head.llm_app = Some(named);
        }
        head.labelling.merge(&self.labelling, &policy.labels, names);
        head.pass_tests(self.passed_tests.into_iter());
        // An orphan that loses now loses for good: a local top only ever gives way to its own ancestor.
        if self.rank > head.rank() {
            head.rare().rival = head.rare().rival.max(self.rank);
        }
        for trace in self.traces {
            head.stated.get_or_insert_default().join(trace);
        }
        open.spans.reserve(self.marks.len());
        for mark in self.marks {
            open.spans.mark(mark);
        }
    }
}

/// A question for the ledger.
#[derive(Debug, Clone)]
pub struct Claim {
    /// How the record ends if nothing refuses it and no other replica has decided.
    pub memo: Memo,
    /// `None` when it failed sampling here, and only asks whether another replica chose it.
    pub ticket: Option<Ticket>,
    /// When to stop waiting for the ledger.
    pub give_up: Steady,
    /// The id as given, when a caller is asking.
    pub asked_as: Option<Box<str>>,
}

pub enum Settlement {
    Ours(Verdict),
    Theirs(Memo),
}

impl Head {
    /// Whether another replica should decide.
    pub fn defers(&self) -> bool {
        self.rare.as_ref().is_some_and(|rare| rare.rival > self.rank())
    }

    /// When a record that is due should be looked at again, while this replica is behind with the others' notes.
    /// Without their facts, a rule that would choose it might not be seen to match.
    pub(super) fn put_off(&self, policy: &Policy, now: Steady) -> Option<Steady> {
        let give_up = self.closes(policy).0 + policy.company.patience();
        let is_in_scope = self.llm_app.as_ref().is_none_or(|(app, _)| policy.sampling.app_rate(Some(app)).is_some());
        (now < give_up && self.may_be_chosen() && is_in_scope).then(|| give_up.min(now + SECOND / 2))
    }
}

impl Shard {
    /// Takes in what another replica knows of an open record.
    pub fn take_part(&mut self, part: Part, policy: &Policy, now: Steady, out: &mut Output) {
        let (key, memo) = (part.key, self.remembered.record(part.key).cloned());
        let settled = memo.as_ref().map(|memo| &*memo.fate).filter(|fate| !fate.awaits_spans());
        for &trace in &part.traces {
            // Even after the decision, the trace may have been taken here for a record of its own.
            out.errands.push(Errand::Joined { trace: Key { id: RecordId(trace), ..key }, record: key.id });
            out.errands.extend(settled.map(|fate| Errand::settled(trace, key, Some(fate))));
        }
        let of_other_spans = |memo: &Memo| memo.key == key && memo.is_of_whole_trace();
        let is_no_record = part.traces.is_empty()
            && (self.contexts.find(key).is_some() || self.remembered.find(key.id).any(of_other_spans));
        let place = match self.open.find(key) {
            Some(place) => place,
            // Its sender had yet to hear of the decision.
            None if settled.is_some() => return self.take_late_part(part, policy, now, out),
            None if is_no_record => return,
            None => self.open_after(Head::new(key, part.draw, part.basis, policy, now), memo, 0),
        };
        self.answer_part(place, &part, out);
        self.edit_open(place, policy, out, |open, names, _| {
            open.head.touched = now;
            part.merge_into(open, policy, names);
            open.drop_hopeless_payload(policy);
        });
    }

    /// Follows what another replica has decided or found.
    pub fn take_memo(&mut self, memo: Memo, policy: &Policy, now: Steady, out: &mut Output) {
        if memo.fate.is_further() {
            let memo = Memo { at: now.into(), fate: self.remembered.share(Fate::clone(&memo.fate)), ..memo };
            return self.take_pointer(memo, policy, now, out);
        }
        let known = self.remembered.record(memo.key).filter(|known| known.fate.verdict().is_some());
        let mut fate = memo.fate.for_peers();
        if let Some(known) = known.filter(|known| fate.is_of_record() && !memo.supersedes(known)) {
            // What this replica has acted on stands; only the closing and the root can be news.
            if !known.fate.awaits_spans() && (known.root, known.traits) == (memo.root, memo.traits)
                || fate.awaits_spans()
            {
                return;
            }
            let closed_by = known.fate.closed_by().or(fate.closed_by());
            fate = Fate::clone(&known.fate);
            if let Outcome::Decided { closed_by: unknown, .. } = &mut fate.outcome {
                *unknown = closed_by;
            }
        }
        let mut memo = Memo { at: now.into(), fate: self.remembered.share(fate), ..memo };
        if memo.fate.outcome == Outcome::Evaluation {
            return self.take_evaluation_memo(memo, policy, out);
        }
        if memo.fate.is_of_record() && !memo.fate.awaits_spans() {
            self.part_from_first(&memo, policy, now, out);
            self.send_strays_of_peer_to_lobby(&memo, policy, now, out);
        }
        if memo.fate.awaits_spans() {
            self.bind_to_answer(&memo, policy, out);
        } else if let Some(mut open) =
            self.open.find(memo.key).map(|place| self.take_open(place)).or_else(|| self.take_chosen_late(&memo))
        {
            // The other replica has sent its copy of the root. Stores still get one that differs.
            let copy = open.spans.take_held_if(|held| held.id == memo.root);
            if ![0, open.spans.digest(memo.root)].contains(&memo.traits.digest) {
                policy.routes.unjudged(memo.fate.app.clone(), &copy, &mut out.items);
            }
            self.remember_calls(&open, &memo, out);
            if open.head.has_root() && open.head.tops[0].id != memo.root {
                (memo.root, memo.traits) = open.root();
            }
            release(&mut open, &memo, false, policy, out);
            self.keep(*open, &memo, policy, now, out);
        }
        self.remember(memo);
    }

    /// Whether another replica may have chosen the record on facts that never reached this one.
    pub fn may_be_chosen_elsewhere(&self, closed: Closed) -> bool {
        let head = &self.open[closed.place].head;
        !head.has_root() && head.may_be_chosen()
    }

    /// Leaves a closed record to wait for the ledger. Spans that come meanwhile still join it.
    pub fn claim(
        &mut self,
        closed: Closed,
        verdict: Verdict,
        ticket: Option<Ticket>,
        policy: &Policy,
        now: Steady,
    ) -> Claim {
        let head = &mut self.open[closed.place].head;
        head.claimed = true;
        let give_up = head.closes(policy).0.min(now) + policy.company.patience();
        let outcome =
            Outcome::Decided { verdict, closed_by: Some(closed.closed_by), ours: true, requests: head.upstream() };
        let fate = Fate { app: head.app().cloned(), outcome };
        let (key, draw) = (head.key, head.draw);
        let (root, traits) = self.open[closed.place].root();
        Claim { memo: Memo { traits, ..self.new_memo(key, draw, root, fate, now) }, ticket, give_up, asked_as: None }
    }

    /// Whether a claim still needs an answer: another replica's decision may have come first.
    pub fn awaits(&self, claim: &Claim) -> bool {
        let key = claim.memo.key;
        match claim.asked_as {
            _ if claim.memo.fate.late().is_some() => self.is_wanted(key),
            Some(_) => self.answer(key).is_none(),
            None => self.open.find(key).is_some_and(|place| self.open[place].head.claimed),
        }
    }

    /// For a claim that it [awaits](Self::awaits).
    pub fn settle(&mut self, claim: Claim, settlement: Settlement, policy: &Policy, now: Steady, out: &mut Output) {
        let key = claim.memo.key;
        match (settlement, claim.asked_as, claim.memo.fate.closed_by()) {
            (settlement, ..) if claim.memo.fate.late().is_some() => self.settle_late(key, settlement, policy, now, out),
            (Settlement::Theirs(memo), ..) => self.take_memo(memo, policy, now, out),
            (Settlement::Ours(verdict), Some(id), _) => {
                let fate = Fate {
                    app: claim.memo.fate.app.clone(),
                    outcome: Outcome::Decided { verdict, closed_by: None, ours: true, requests: 1.0 },
                };
                let memo = self.new_memo(key, claim.memo.draw, NO_PARENT, fate, now);
                out.rulings.push(Ruling {
                    id: key.id,
                    stated_id: Some(id),
                    fate: memo.fate.clone(),
                    outline: memo.outline(),
                });
                self.bind_to_answer(&memo, policy, out);
                self.announce(memo, out);
            }
            (Settlement::Ours(verdict), None, closed_by) => {
                if let (Some(place), Some(closed_by)) = (self.open.find(key), closed_by) {
                    self.decide(Closed { place, closed_by }, verdict, policy, now, out);
                }
            }
        }
    }

    /// All that other replicas may have missed: open records, and memos made at or after `since`.
    pub fn retell(&self, policy: &Policy, since: Steady, notes: &mut Vec<Note>) {
        let here = self.open.iter().filter(|(_, open)| !open.head.tops.is_empty() && !open.head.is_lobby());
        notes.extend(here.map(|(_, open)| Note::part(open, 0, policy)));
        let recent = self.remembered.since(since.into()).filter(|memo| memo.fate.is_ours() || memo.fate.is_further());
        notes.extend(recent.cloned().map(Note::Memo));
    }

    /// The records whose decisions context spans are held for.
    pub fn awaited_by_contexts(&self) -> impl Iterator<Item = RecordId> {
        let holding = self.contexts.iter().filter(|(_, context)| !context.spans.held().is_empty());
        holding.flat_map(|(_, context)| context.head.awaited.iter().copied())
    }
}
