//! A second look: late spans and feedback add to a kept record's facts, and a rule may then choose it.
//!
//! In a fleet each replica keeps its own part. Only the one that first decided looks again, and the others follow.

use super::closing::release;
use super::fleet::{Claim, Note, Part, Settlement};
use super::intake::Arrival;
use super::kept::{KeptKind, ask_to_keep_contexts};
use super::key::Key;
use super::memo::Memo;
use super::open::{Basis, Head, Open};
use super::output::{Output, Ruling};
use super::policy::Policy;
use super::requests::{Home, Requests};
use super::root::Further;
use super::shard::Shard;
use super::spans::Mark;
use super::table::Place;
use crate::name::Names;
use crate::otlp::scan::{Span, SpanId};
use crate::route::fate::{Fate, Outcome};
use crate::route::held::Held;
use crate::sampling::gate::Ticket;
use crate::sampling::late::{Late, SecondLook};
use crate::sampling::rules::{Facts, Rating};
use crate::sampling::verdict::Verdict;
use crate::time::{MINUTE, Millis, SECOND, Steady};

impl Memo {
    pub fn first_decided(&self) -> Steady {
        Steady::from(self.at) - self.fate.late().map_or(0, |late| Millis::from(late.seconds_after) * SECOND)
    }

    /// The verdict that a rule must now outbid. A second look that failed may be tried again after a minute.
    pub(super) fn to_outbid(&self, now: Steady) -> Option<&Verdict> {
        let verdict = self.fate.verdict().filter(|verdict| !verdict.is_chosen())?;
        Some(if now.since(self.at.into()) >= MINUTE { verdict.first() } else { verdict })
    }

    /// Whether it tells of a second look since `known`.
    pub(super) fn supersedes(&self, known: &Self) -> bool {
        let after = |memo: &Self| memo.fate.late().map(|late| late.seconds_after);
        let is_news =
            self.fate.is_chosen() || after(self) >= after(known) && self.fate.verdict() != known.fate.verdict();
        self.fate.late().is_some() && !known.fate.is_chosen() && is_news
    }

    /// An empty part of a record that another replica decided, if that one may still keep it.
    pub(super) fn empty_part(&self, policy: &Policy, now: Steady) -> Option<Open> {
        let is_in_time = !self.fate.is_ours() && now < self.first_decided() + policy.keep_skipped;
        let open = is_in_time.then(|| Open::new(Head::new(self.key, self.draw, Basis::Record, policy, now)))?;
        open.may_be_chosen_late(self, policy).then_some(open)
    }
}

impl Open {
    /// Its app stays the one that it was decided under.
    fn late_facts<'a>(&'a self, memo: &'a Memo, policy: &Policy) -> Facts<'a> {
        Facts { app: memo.fate.app.as_deref(), ..self.facts(policy) }
    }

    /// Payload is held only for a draw below the ceiling, and only up to a size.
    fn is_whole(&self, memo: &Memo, policy: &Policy) -> bool {
        memo.draw < self.head.ceiling && (self.head.size as usize) < policy.records.max_size
    }

    pub(super) fn may_be_chosen_late(&self, memo: &Memo, policy: &Policy) -> bool {
        memo.fate.verdict().is_some_and(|verdict| {
            !verdict.is_chosen()
                && self.is_whole(memo, policy)
                && (policy.is_replay || policy.routes.takes_late(memo.fate.app.as_ref()))
                && policy.sampling.could_choose_late(&self.late_facts(memo, policy), memo.draw, verdict.first())
        })
    }

    /// Its rating, if that calls for a second look.
    fn late_rating<'a>(&self, memo: &Memo, policy: &'a Policy, now: Steady) -> Option<Rating<'a>> {
        let earlier = memo.to_outbid(now).filter(|_| memo.fate.is_ours() && self.is_whole(memo, policy))?;
        let rating = policy.sampling.rate(&self.late_facts(memo, policy))?;
        (memo.draw < rating.rate && rating.raises(earlier)).then_some(rating)
    }

    /// As in an open record, a span sent again replaces the earlier copy if it ends later.
    fn add_late_spans(&mut self, spans: &[&Span<'_>], arrival: &Arrival<'_>, names: &mut Names) {
        let mut fresh: Vec<&Span<'_>> = Vec::new();
        for (span, mark) in spans.iter().map(|span| (*span, Mark::of(span))) {
            if self.spans.has(span.id) {
                let is_as_late = |(id, end)| id == span.id && end >= span.end;
                let held = self.spans.held().iter().map(|held| (held.id, held.end));
                if self.spans.repeats(&mark) || held.chain(fresh.iter().map(|it| (it.id, it.end))).any(is_as_late) {
                    continue;
                }
                self.spans.take_held_if(|held| held.id == span.id);
                fresh.retain(|other| other.id != span.id);
            }
            self.learn(span, arrival.origins, arrival.policy, names);
            self.spans.mark(mark);
            fresh.extend(Some(span).filter(|_| arrival.policy.routes.holds_chosen));
        }
        self.spans.hold_all(Held::copy(&fresh, arrival.origins, false));
    }
}

impl Shard {
    pub(super) fn find_kept(&self, key: Key, policy: &Policy, now: Steady) -> Option<Place> {
        let is_current = |place: &Place| now < self.kept.table[*place].keeping.since + policy.keep_skipped;
        self.kept.find(key, KeptKind::Record).filter(is_current)
    }

    /// Which of a trace's kept records has this span.
    pub(super) fn kept_home(&self, requests: &Requests, id: SpanId) -> Option<Home> {
        let further = requests.roots.iter().map(|root| root.further).filter(Option::is_some);
        [None].into_iter().chain(further).take_while(|_| !self.kept.is_empty()).find(|home| {
            let place = self.kept.find(requests.key(*home), KeptKind::Record);
            place.is_some_and(|place| self.kept.table[place].open.spans.has(id))
        })
    }

    /// Adds to the facts of a kept record, and asks for a second look if a rule now wants it.
    pub(super) fn add_facts(
        &mut self,
        memo: &Memo,
        policy: &Policy,
        now: Steady,
        out: &mut Output,
        add: impl FnOnce(&mut Open, &mut Names, &mut Output),
    ) {
        let Some(place) = self.find_kept(memo.key, policy, now) else { return };
        self.edit_kept(place, |kept, names| {
            add(&mut kept.open, names, out);
            if !kept.keeping.is_wanted && kept.open.late_rating(memo, policy, now).is_some() {
                kept.keeping.is_wanted = true;
                out.wanted.push(memo.key);
            }
        });
        if !self.kept.table[place].open.is_whole(memo, policy) {
            self.let_go_early(memo.key, out);
        }
    }

    /// Adds what has come late to a record, if that is kept here or at another replica.
    #[inline]
    pub(super) fn add_late(
        &mut self,
        memo: &Memo,
        policy: &Policy,
        now: Steady,
        out: &mut Output,
        add: impl FnOnce(&mut Open, &mut Names, &mut Output),
    ) {
        if policy.keep_skipped == 0 {
            return;
        }
        if self.kept.find(memo.key, KeptKind::Record).is_none()
            && let Some(part) = memo.empty_part(policy, now)
        {
            self.begin_keeping(part, KeptKind::Record, memo.first_decided());
        }
        self.add_facts(memo, policy, now, out, |open, names, out| {
            let first_new = open.spans.marks().len();
            add(open, names, out);
            if !memo.fate.is_ours() {
                out.notes.add(|| Note::Late(Part::since(open, first_new, policy)));
            }
        });
    }

    pub(super) fn add_late_spans(
        &mut self,
        memo: &Memo,
        stated: bool,
        spans: &[&Span<'_>],
        arrival: &Arrival<'_>,
        out: &mut Output,
    ) {
        self.add_late(memo, arrival.policy, arrival.now, out, |open, names, out| {
            if stated {
                let id = spans[0].record_id().and_then(|id| id.id()).unwrap_or_default();
                open.head.stated.get_or_insert_default().id = id.into();
                let traces = spans.chunk_by(|a, b| a.trace == b.trace).map(|spans| &spans[0].trace);
                ask_to_keep_contexts(traces, memo.key, arrival.policy, out);
            } else if memo.key.id.0 != spans[0].trace && open.head.further().is_none() {
                open.head.rare().further = Some(Further { trace: spans[0].trace, root: memo.root });
            }
            open.add_late_spans(spans, arrival, names);
        });
    }

    /// Until when a skipped record is kept, room allowing, and whether it has had feedback here.
    pub fn kept_until(&self, memo: &Memo, policy: &Policy, now: Steady) -> Option<(Steady, bool)> {
        match self.find_kept(memo.key, policy, now).map(|place| &self.kept.table[place]) {
            Some(kept) => Some((kept.keeping.since + policy.keep_skipped, kept.open.head.feedback().is_some())),
            None => memo.empty_part(policy, now).map(|_| (memo.first_decided() + policy.keep_skipped, false)),
        }
    }

    /// The records that were waiting for the limits when the process stopped.
    pub fn wanted(&self) -> impl Iterator<Item = Key> {
        self.kept.table.iter().filter(|(_, kept)| kept.keeping.is_wanted).map(|(_, kept)| kept.open.head.key)
    }

    pub(super) fn is_wanted(&self, key: Key) -> bool {
        self.kept.find(key, KeptKind::Record).is_some_and(|place| self.kept.table[place].keeping.is_wanted)
    }

    pub fn second_look<'a>(&'a self, key: Key, policy: &'a Policy, now: Steady) -> Option<SecondLook<'a>> {
        let (kept, memo) = (&self.kept.table[self.find_kept(key, policy, now)?], self.remembered.record(key)?);
        let seconds_after = (now.since(kept.keeping.since) / SECOND) as u32;
        Some(SecondLook {
            record: key.id.of_tenant(key.tenant),
            app: memo.fate.app.as_ref(),
            version: kept.open.head.label("version"),
            draw: memo.draw,
            rating: kept.open.late_rating(memo, policy, now)?,
            evaluators: policy.routes.evaluators(memo.fate.app.as_ref()),
            late: Late { first: memo.fate.verdict()?.first().clone(), seconds_after, gave_way: false },
        })
    }

    /// The memo that a second look would leave.
    fn late_memo(&mut self, key: Key, verdict: Verdict, now: Steady) -> Option<Memo> {
        let open = &self.kept.table[self.kept.find(key, KeptKind::Record)?].open;
        let first = self.remembered.record(key)?.clone();
        let (root, traits) = if verdict.is_chosen() { open.root() } else { (first.root, first.traits) };
        let outcome = Outcome::Decided { verdict, closed_by: first.fate.closed_by(), ours: true, requests: 0.0 };
        let fate = Fate { app: first.fate.app.clone(), outcome };
        Some(Memo { traits, ..self.new_memo(key, first.draw, root, fate, now) })
    }

    /// Leaves a second look to wait for the ledger.
    pub fn claim_late(&mut self, key: Key, ticket: Ticket, policy: &Policy, now: Steady) -> Option<Claim> {
        let (memo, give_up) = (self.late_memo(key, ticket.verdict.clone(), now)?, now + policy.company.patience());
        Some(Claim { memo, ticket: Some(ticket), give_up, asked_as: None })
    }

    pub(super) fn settle_late(&mut self, key: Key, how: Settlement, policy: &Policy, now: Steady, out: &mut Output) {
        match how {
            Settlement::Ours(verdict) => self.decide_late(key, Some(verdict), policy, now, out),
            Settlement::Theirs(memo) => {
                self.decide_late(key, None, policy, now, out);
                self.take_memo(memo, policy, now, out);
            }
        }
    }

    /// Ends a second look. With no verdict, the record stays as it was.
    pub fn decide_late(&mut self, key: Key, verdict: Option<Verdict>, policy: &Policy, now: Steady, out: &mut Output) {
        let Some(place) = self.kept.find(key, KeptKind::Record) else { return };
        self.edit_kept(place, |kept, _| kept.keeping.is_wanted = false);
        let Some(memo) = verdict.and_then(|verdict| self.late_memo(key, verdict, now)) else { return };
        let head = &self.kept.table[place].open.head;
        out.late.push(Ruling {
            id: key.id,
            stated_id: head.stated_id(),
            fate: memo.fate.clone(),
            outline: head.outline(),
        });
        if let Some(mut open) = self.take_chosen_late(&memo) {
            if let Some(further) = open.head.further() {
                self.point_to(further, key.tenant, memo.traits, true, now, out);
            }
            release(&mut open, &memo, true, policy, out);
        }
        self.announce(memo, out);
    }

    pub(super) fn take_chosen_late(&mut self, memo: &Memo) -> Option<Box<Open>> {
        if memo.fate.is_chosen() { self.take_kept(memo.key, KeptKind::Record) } else { None }
    }
}
