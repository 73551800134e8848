//! The items that may share a request: which go next, and whether a failure is theirs or the endpoint's.

use std::collections::{BTreeMap, VecDeque};

use super::answer::{About, Answer, Outage};
use super::line::{Entry, Line};
use super::rules::Context;
use super::run::{Run, State};
use super::window::{Load, Window};
use crate::route::queue::Loss;
use crate::time::{HOUR, MINUTE, Millis, Steady};

pub const MOST_REQUESTS: usize = 4;
/// How long a small batch waits for company.
pub const LINGER: Millis = 50;
/// An item that is down with the backend this often may be what brings it down, and lets the others go first.
const TIMES_IN_FRONT: u32 = 3;
/// When this many records in a row are each refused alone, the endpoint is in doubt, whatever passed before them.
const MOST_SUSPECTS_IN_A_ROW: u32 = 16;
/// How long an empty flow is remembered: one that is well, and one that is failing.
const KEPT_EMPTY: (Millis, Millis) = (10 * MINUTE, HOUR);

pub struct Flow {
    can_share: bool,
    line: Line,
    /// Those that failed alone in this run. They are tried again, in turn, only when there is no other.
    probed: VecDeque<Entry>,
    /// Those that fail alone while others pass, by when they are tried again.
    aside: BTreeMap<(Steady, u64), Entry>,
    window: Window,
    requests: usize,
    under_way: Load,
    /// The numbers of the latest request that was begun, that passed, and that had been begun at the latest failure.
    begun: u64,
    passed: u64,
    failed_by: u64,
    run: Option<Run>,
    suspects_in_a_row: u32,
    last_active: Steady,
}

pub struct Sent {
    pub entries: Vec<Entry>,
    pub own: Load,
    /// With all else that was under way.
    total: Load,
    number: u64,
}

impl Flow {
    pub fn new(can_share: bool) -> Self {
        let (line, probed, aside, under_way, last_active) = Default::default();
        Self {
            can_share,
            line,
            probed,
            aside,
            window: Window::new(),
            requests: 0,
            under_way,
            begun: 0,
            passed: 0,
            failed_by: 0,
            run: None,
            suspects_in_a_row: 0,
            last_active,
        }
    }

    pub fn add(&mut self, entry: Entry) {
        self.line.extend([entry]);
    }

    pub fn is_empty(&self) -> bool {
        self.requests == 0 && self.line.first().is_none() && self.probed.is_empty() && self.aside.is_empty()
    }

    pub fn failing_since(&self) -> Option<Steady> {
        self.run.as_ref().filter(|run| run.is_failing()).map(|run| run.since)
    }

    pub fn is_held(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.state == State::Held)
    }

    /// The run, unless it no longer keeps anything back.
    fn cautious_run(&self) -> Option<&Run> {
        self.run.as_ref().filter(|run| run.state != State::Lapsed)
    }

    /// When there is something to send or to give up; or, if it is empty, when it may be forgotten.
    pub fn due(&self, context: &Context) -> Option<Steady> {
        if self.is_empty() {
            return Some(self.last_active + if self.run.is_some() { KEPT_EMPTY.1 } else { KEPT_EMPTY.0 });
        }
        let oldest = self.line.first().into_iter().chain(&self.probed).map(|entry| entry.queued).min();
        let expiry = oldest.and_then(|queued| self.expiry(queued, context));
        self.send_time(context).into_iter().chain(expiry).min()
    }

    fn send_time(&self, context: &Context) -> Option<Steady> {
        let retrial = self.aside.keys().next().map(|(due, _)| *due);
        let first = self.line.first();
        if let Some(run) = self.cautious_run() {
            let retrial = retrial.filter(|_| first.is_none() && self.probed.is_empty()).unwrap_or_default();
            return (self.requests == 0).then(|| run.due(first.is_some()).max(retrial));
        }
        let room = self.room(context);
        if self.requests >= MOST_REQUESTS || self.requests > 0 && !first.map_or(room, Entry::load).fits_in(room) {
            return None;
        }
        let waits_for_company = self.can_share && !context.is_hurried && self.line.load().fits_in(room);
        first.map(|first| first.queued + if waits_for_company { LINGER } else { 0 }).into_iter().chain(retrial).min()
    }

    fn room(&self, context: &Context) -> Load {
        let Load { items, bytes } = self.window.room(self.under_way);
        Load { items: if self.can_share { items } else { items.min(1) }, bytes: bytes.min(context.batch_size) }
    }

    /// When `max_elapsed_time` is up. It never is while an answer is awaited, which may end the run.
    fn expiry(&self, queued: Steady, context: &Context) -> Option<Steady> {
        Some(queued.max(self.cautious_run().filter(|_| self.requests == 0)?.since) + context.max_elapsed()?)
    }

    pub fn next(&mut self, context: &mut Context, now: Steady) -> Option<Sent> {
        self.give_up_overdue(context, now);
        self.send_time(context).filter(|due| *due <= now)?;
        let entries = self.choose(context, now).filter(|entries| !entries.is_empty())?;
        let own = entries.iter().fold(Load::default(), |sum, entry| sum + entry.load());
        (self.requests, self.begun, self.under_way) = (self.requests + 1, self.begun + 1, self.under_way + own);
        Some(Sent { entries, own, total: self.under_way, number: self.begun })
    }

    fn give_up_overdue(&mut self, context: &mut Context, now: Steady) {
        let Some(run) = self.cautious_run() else { return };
        let is_unanswered = run.state == State::Objection && self.requests == 0 && self.line.first().is_none();
        let (loss, is_final) = (run.loss(), is_unanswered && now >= run.due(false));
        let is_overdue = |flow: &Self, entry: &Entry| flow.expiry(entry.queued, context).is_some_and(|at| at <= now);
        let mut lost = Vec::new();
        while let Some(id) = self.line.first().filter(|entry| is_overdue(self, entry)).map(|entry| entry.id) {
            lost.extend(self.line.remove(id));
        }
        for entry in std::mem::take(&mut self.probed) {
            if is_final || is_overdue(self, &entry) { lost.push(entry) } else { self.probed.push_back(entry) }
        }
        self.lose(lost, loss, context, now);
    }

    fn choose(&mut self, context: &Context, now: Steady) -> Option<Vec<Entry>> {
        let (room, run) = (self.room(context), self.cautious_run().map(|run| (run.state, run.tries_newest())));
        let (oldest, newest) = (self.line.first().map(|entry| entry.id), self.line.last().map(|entry| entry.id));
        let mut retrial = || Some(self.aside.first_entry().filter(|first| first.key().0 <= now)?.remove());
        let probe = match run {
            None => return Some(retrial().map_or_else(|| self.line.take(room), |entry| vec![entry])),
            Some((State::Out(_), _)) if oldest.is_some() => return Some(self.line.take(room)),
            Some((_, tries_newest)) => if tries_newest { newest } else { oldest }.and_then(|id| self.line.remove(id)),
        };
        Some(vec![probe.or_else(|| self.probed.pop_front()).or_else(retrial)?])
    }

    pub fn answered(&mut self, sent: Sent, answer: Answer, took: Millis, context: &mut Context, now: Steady) {
        (self.requests, self.under_way, self.last_active) = (self.requests - 1, self.under_way - sent.own, now);
        match answer {
            Answer::Taken => self.pass(&sent, took, context, now),
            Answer::Dropped => {}
            Answer::TooLarge if sent.own.items == 1 => self.lose(sent.entries, Loss::TooLarge, context, now),
            Answer::TooLarge => {
                context.note_too_large(sent.own.bytes);
                self.split(sent.entries, now);
            }
            Answer::Refused(About::Unsendable) if sent.own.items == 1 => {
                self.lose(sent.entries, Loss::Refused, context, now);
            }
            Answer::Refused(About::Unsendable) => self.split(sent.entries, now),
            Answer::Refused(about) => self.refused(sent, about, took, context, now),
            Answer::Retry { outage, after } => self.retry(sent, outage, after, took, context, now),
        }
    }

    fn pass(&mut self, sent: &Sent, took: Millis, context: &mut Context, now: Steady) {
        self.passed = self.passed.max(sent.number);
        if sent.entries.iter().any(|entry| entry.charge.as_ref().is_some_and(|charge| charge.was_blamed)) {
            context.note_erratic(now);
        }
        // A request that was under way at a failure says nothing of the time since.
        if sent.number > self.failed_by {
            (self.run, self.suspects_in_a_row) = (None, 0);
            self.line.extend(self.probed.drain(..));
            self.window.answered(sent.own, sent.total, took, context.rules.timeout, now);
        }
    }

    /// Returns whether this is news: requests that were under way together fail as one.
    fn fail(&mut self, sent: &Sent) -> bool {
        let is_news = sent.number > self.failed_by;
        if is_news {
            self.failed_by = self.begun;
        }
        is_news
    }

    fn retry(
        &mut self,
        mut sent: Sent,
        outage: Outage,
        after: Option<Millis>,
        took: Millis,
        context: &mut Context,
        now: Steady,
    ) {
        let mut steps_back = false;
        if let [entry] = &mut sent.entries[..]
            && outage != Outage::RateLimit
            && (outage == Outage::Unreadable || !context.rules.in_order)
        {
            let charge = entry.charged(now);
            let have_others_passed = self.passed > std::mem::replace(&mut charge.alone_by, self.begun);
            charge.times_alone += 1;
            steps_back = charge.times_alone >= TIMES_IN_FRONT;
            charge.company = if steps_back { 1 } else { charge.company };
            if steps_back && have_others_passed && after.is_none() && self.run.is_none() {
                return self.set_aside(sent.entries, Loss::RetriesExhausted, context, now);
            }
        }
        let is_repeated = self.run.is_some();
        if self.fail(&sent) {
            self.run.get_or_insert_with(|| Run::new(now)).note_outage(outage, context, now);
            match outage {
                Outage::Down | Outage::Unreadable if context.rules.retry.is_some() => self.window.collapse(),
                Outage::Down | Outage::Unreadable | Outage::Timeout => {}
                Outage::RateLimit => self.window.narrow(is_repeated && context.rules.retry.is_some()),
            }
        }
        if outage == Outage::Timeout {
            self.window.timed_out(took, context.rules.timeout, now);
        }
        if context.rules.retry.is_none() {
            self.run.iter_mut().for_each(|run| run.state = State::Lapsed);
            return self.lose(sent.entries, Loss::RetriesExhausted, context, now);
        }
        self.run.iter_mut().for_each(|run| run.note_request_to_wait(now + after.unwrap_or(0)));
        self.put_back(sent.entries, steps_back);
    }

    fn refused(&mut self, mut sent: Sent, about: About, took: Millis, context: &mut Context, now: Steady) {
        let (is_alone, mut is_theirs, mut has_new_witness) = (sent.own.items == 1, true, false);
        for entry in &mut sent.entries {
            let charge = entry.charged(now);
            is_theirs &= self.passed > *charge.refused_by.get_or_insert(self.begun);
            if is_alone {
                has_new_witness = self.passed > std::mem::replace(&mut charge.alone_by, self.begun);
                self.suspects_in_a_row += u32::from(charge.times_alone == 0);
                charge.was_blamed |= about != About::Endpoint;
                (charge.company, charge.times_alone) = (1, charge.times_alone + 1);
            }
        }
        if is_theirs && self.run.is_none() && self.suspects_in_a_row <= MOST_SUSPECTS_IN_A_ROW {
            let [entry] = &mut sent.entries[..] else { return self.split(sent.entries, now) };
            let charge = entry.charged(now);
            // While others wait, only one of them passing shows that the endpoint has not failed since.
            charge.strikes += u32::from(has_new_witness || self.line.first().is_none());
            if charge.strikes >= about.strikes(context.is_erratic(now)) || now >= charge.since + context.hold() {
                return self.lose(sent.entries, Loss::Refused, context, now);
            }
            return self.set_aside(sent.entries, Loss::Refused, context, now);
        }

        if self.fail(&sent) || self.run.is_none() {
            let run = self.run.get_or_insert_with(|| Run::new(now));
            if !run.lapses(context, now) {
                run.note_refusal(about, is_alone.then(|| sent.entries[0].id), context, now);
            }
        }
        if self.cautious_run().is_none() {
            self.line.extend(self.probed.drain(..));
            self.window.answered(sent.own, sent.total, took, context.rules.timeout, now);
            // Where nothing is ever held, a bad record must still not take good ones with it.
            if is_alone || about != About::Content || context.hold() > 0 || context.rules.retry.is_none() {
                return self.lose(sent.entries, Loss::Refused, context, now);
            }
        } else if self.is_held() {
            self.window.collapse();
        }
        if is_alone { self.put_back(sent.entries, true) } else { self.split(sent.entries, now) }
    }

    fn put_back(&mut self, entries: Vec<Entry>, lets_others_go_first: bool) {
        if lets_others_go_first && self.run.is_some() { self.probed.extend(entries) } else { self.line.extend(entries) }
    }

    fn split(&mut self, mut entries: Vec<Entry>, now: Steady) {
        let half = entries.len().div_ceil(2);
        entries.iter_mut().for_each(|entry| entry.charged(now).company = half);
        self.line.extend(entries);
    }

    /// Each waits by itself, while the flow goes on.
    fn set_aside(&mut self, entries: Vec<Entry>, loss: Loss, context: &mut Context, now: Steady) {
        for mut entry in entries {
            let charge = entry.charged(now);
            let waits = if loss == Loss::Refused { charge.strikes.saturating_sub(1) / 2 } else { charge.times_alone };
            let due = now + context.back_off(waits);
            if context.max_elapsed().is_some_and(|limit| due > charge.since + limit) {
                context.lost.push((entry.id, loss));
            } else {
                self.aside.insert((due, entry.id), entry);
            }
        }
    }

    fn lose(&mut self, entries: Vec<Entry>, loss: Loss, context: &mut Context, now: Steady) {
        if !entries.is_empty() {
            self.last_active = now;
        }
        context.lost.extend(entries.iter().map(|entry| (entry.id, loss)));
    }

    pub fn oldest_to_shed(&self, now: Steady) -> Option<u64> {
        self.run.as_ref().filter(|run| run.gives_way(now))?;
        self.line.first().into_iter().chain(&self.probed).map(|entry| entry.id).min()
    }

    pub fn shed(&mut self, id: u64, context: &mut Context) {
        if self.line.remove(id).is_none() {
            self.probed.retain(|entry| entry.id != id);
        }
        context.lost.push((id, Loss::Refused));
    }

    pub fn restart(&mut self, now: Steady) {
        self.line.extend(self.probed.drain(..).chain(std::mem::take(&mut self.aside).into_values()));
        self.line.acquit_all(now);
        (self.run, self.window, self.failed_by, self.suspects_in_a_row) = (None, Window::new(), self.begun, 0);
    }

    pub fn hurry(&mut self, now: Steady) {
        self.run.iter_mut().for_each(|run| run.hurry(now));
        self.line.extend(std::mem::take(&mut self.aside).into_values());
    }
}
