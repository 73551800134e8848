//! An unbroken run of failures that no single record accounts for. It ends when a request passes.

use super::answer::{About, Outage};
use super::rules::{Context, HURRIED_WAIT};
use crate::route::queue::Loss;
use crate::time::{MINUTE, Millis, SECOND, Steady};

/// How long the only record that a backend objects to waits for another to show whether it objects to all.
const LONE_GRACE: Millis = 2 * SECOND;
/// A refusal that lasts this long needs a person, and must not stop the other exporters until one comes.
const PUSH_BACK_FOR: Millis = 5 * MINUTE;

pub struct Run {
    pub since: Steady,
    pub state: State,
    /// Until when nothing is sent again.
    until: Steady,
    asked_until: Steady,
    waits: u32,
    refusals: u32,
    refused_since: Option<Steady>,
    /// The one item that has been refused, while it is the only one.
    sole: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum State {
    Out(Outage),
    /// The fault may lie with what was sent, so any other record is tried at once.
    InDoubt {
        has_failed_alone: bool,
    },
    /// The same, and the one record that was refused is given up if no other comes.
    Objection,
    Held,
    /// Nothing is kept any longer: what fails is lost, and the rest is sent as if all were well.
    Lapsed,
}

impl Run {
    pub fn new(now: Steady) -> Self {
        let (state, refused_since, sole) = (State::InDoubt { has_failed_alone: false }, None, None);
        Self { since: now, state, until: now, asked_until: now, waits: 0, refusals: 0, refused_since, sole }
    }

    pub fn note_outage(&mut self, outage: Outage, context: &mut Context, now: Steady) {
        (self.state, self.refusals, self.refused_since, self.sole) = (State::Out(outage), 0, None, None);
        self.wait(context, now);
    }

    pub fn note_request_to_wait(&mut self, until: Steady) {
        self.asked_until = self.asked_until.max(until);
    }

    /// Returns whether the refusals have gone on for too long to keep this one's items.
    pub fn lapses(&mut self, context: &Context, now: Steady) -> bool {
        let has_lapsed = now >= *self.refused_since.get_or_insert(now) + context.hold();
        if has_lapsed {
            self.state = State::Lapsed;
        }
        has_lapsed
    }

    /// `alone` is the item, if the request had only one.
    pub fn note_refusal(&mut self, about: About, alone: Option<u64>, context: &mut Context, now: Steady) {
        let is_repeat = alone.is_some() && self.sole == alone;
        self.sole = alone.filter(|_| is_repeat || self.refusals == 0);
        self.refusals += u32::from(!is_repeat);
        self.state = match about {
            About::Content if self.sole.is_some() && !context.is_erratic(now) => State::Objection,
            _ if self.refusals > about.benefit_of_doubt() => State::Held,
            _ => State::InDoubt { has_failed_alone: alone.is_some() },
        };
        if self.state == State::Objection {
            self.until = now + if context.is_hurried { HURRIED_WAIT } else { LONE_GRACE };
        } else {
            self.wait(context, now);
            self.until = self.until.min(self.refused_since.unwrap_or(now) + context.hold());
        }
    }

    fn wait(&mut self, context: &mut Context, now: Steady) {
        // Only a wait that was sat out makes the next one longer.
        self.waits -= u32::from(now < self.until && self.waits > 0);
        self.until = now + context.back_off(self.waits);
        self.waits += 1;
    }

    pub fn hurry(&mut self, now: Steady) {
        self.until = self.until.min(now + HURRIED_WAIT);
    }

    /// When the next request may go, which is of a record that has not been tried if `is_another`.
    pub fn due(&self, is_another: bool) -> Steady {
        match self.state {
            State::InDoubt { .. } | State::Objection if is_another => self.asked_until,
            _ => self.until.max(self.asked_until),
        }
    }

    /// Whether to try the newest item, in case the oldest are all bad, as after one app's bad hour.
    pub fn tries_newest(&self) -> bool {
        self.refusals > 2 && self.refusals % 2 == 1
    }

    pub fn is_failing(&self) -> bool {
        self.state != State::InDoubt { has_failed_alone: false }
    }

    pub fn gives_way(&self, now: Steady) -> bool {
        self.refused_since.is_some_and(|since| now >= since + PUSH_BACK_FOR)
    }

    /// Of an item that runs out of time.
    pub fn loss(&self) -> Loss {
        if self.refused_since.is_some() { Loss::Refused } else { Loss::RetriesExhausted }
    }
}
