//! The decision itself: app scope, sample, throttle, budget. It reads no clock and does no I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::account::RecordId;
use super::book::{Book, Change};
use super::config::{Limits, SamplingConfig};
use super::conversation::Conversation;
use super::money::Money;
use super::pacing::{Class, Demand, Headroom, Pace, Pacer, seconds_left};
use super::report::{Report, Subject};
use super::restate::BookEntry;
use super::rules::Rating;
use super::verdict::{Cause, EvalDecisionReason, Verdict};
use crate::name::Name;
use crate::time::{Moment, Wall};
use crate::tray::Tray;

/// A closed record, as far as the controller needs it.
#[derive(Debug, Clone)]
pub(crate) struct Candidate<'a> {
    pub record: RecordId,
    pub app: Option<&'a Name>,
    pub draw: f64,
    /// Whether the draw is that of a conversation, which it then also identifies.
    pub by_conversation: bool,
    /// `None` for an app out of scope.
    pub rating: Option<Rating<'a>>,
    /// Its payload was kept only if its draw is below this.
    pub ceiling: f64,
    /// How many exporters are to deliver it to a judge.
    pub evaluators: u8,
}

pub(crate) enum Sampled {
    Decided(Verdict),
    /// It passed sampling, and a ledger must now answer for the limits.
    Passed(Ticket),
}

#[derive(Debug, Clone)]
pub(crate) struct Ticket {
    pub record: RecordId,
    pub scope: Name,
    /// Its verdict, should no limit refuse it.
    pub verdict: Verdict,
    pub conversation: Option<u64>,
    pub needs_slot: bool,
    pub reservation: Money,
    evaluators: u8,
}

pub(crate) struct Gate {
    pub config: Arc<SamplingConfig>,
    pub book: Book,
    /// Bytes that the book may take.
    pub room: usize,
    /// The latest reading of the clock that the day follows.
    pub(super) wall: Wall,
    /// How far the ledger's clock is ahead of ours.
    pub(super) skew: i64,
    pub(super) overall: Pacer,
    pub(super) apps: BTreeMap<Name, Pacer>,
    pub entries: Tray<BookEntry>,
}

impl Gate {
    pub fn new(config: Arc<SamplingConfig>, room: usize) -> Self {
        let (book, wall, overall, apps, entries) = Default::default();
        Self { config, book, room, wall, skew: 0, overall, apps, entries }
    }

    pub fn advance(&mut self, now: Moment) {
        let day = self.book.day;
        self.wall = Wall(now.wall.0.saturating_add_signed(self.skew));
        if self.book.advance(Moment { wall: self.wall, ..now }, &self.config, self.room) {
            self.change(Change::Tick);
        }
        if self.book.day > day {
            self.apps.retain(|app, _| self.book.apps.contains_key(app));
            for pacer in self.apps.values_mut().chain([&mut self.overall]) {
                pacer.peers.spend = Default::default();
            }
        }
    }

    /// The time as the book has it.
    pub fn moment(&self) -> Moment {
        Moment { wall: self.wall, steady: self.book.now() }
    }

    fn change(&mut self, change: Change) {
        let at = self.moment();
        self.entries.add(|| BookEntry::Change { at, change: change.clone() });
        self.book.apply(change, &self.config);
    }

    /// Decides against this process's own limits.
    pub fn decide(&mut self, candidate: &Candidate<'_>) -> Verdict {
        match self.sample(candidate) {
            Sampled::Decided(verdict) => verdict,
            Sampled::Passed(ticket) => {
                let refusal = self.refusal(&ticket);
                self.conclude(ticket, refusal)
            }
        }
    }

    pub fn sample(&mut self, candidate: &Candidate<'_>) -> Sampled {
        let unlimited = Rating { rate: 1.0, rule: None, paced: true };
        let rating = match candidate.rating {
            None if candidate.ceiling >= 1.0 => return Sampled::Decided(Verdict::not_configured(self.book.day)),
            rating => rating.unwrap_or(unlimited),
        };
        let scope = self.book.scope(candidate.app, &self.config);
        let reservation = self.book.expected_cost(&scope, &self.config).unwrap_or_default();
        let own = (if rating.paced { Class::Paced } else { Class::Unpaced }, rating.rate.min(candidate.ceiling));
        let conversation_id = candidate.by_conversation.then(|| candidate.draw.to_bits());
        let earlier = conversation_id.and_then(|id| self.book.conversations.get(&id).copied());

        let mut turn = earlier.unwrap_or(Conversation::new(Pace::FULL));
        let asked_before = turn.leading().1;
        turn.raise(own.0, own.1);
        let (class, configured) = turn.leading();
        // A conversation takes one slot, however many turns it has.
        let demand = Demand::of(class, (configured - asked_before).max(0.0), configured * reservation.0 as f64);
        let pace = self.observe(&scope, class, configured, demand, reservation);
        if earlier.is_none() {
            turn.pace = pace;
        }
        if let Some(id) = conversation_id {
            self.change(Change::Conversation { id, state: turn });
        }

        let configured = configured.min(candidate.ceiling);
        let rate = (turn.highest[class as usize] * turn.pace.factor(class)).min(candidate.ceiling);
        let verdict = Verdict {
            reason: EvalDecisionReason::Evaluated,
            rate,
            configured_rate: (self.config.pacing || rate != own.1).then_some(own.1),
            rule: rating.rule.map(Name::new),
            by_conversation: candidate.by_conversation,
            cause: None,
            day: self.book.day,
        };
        if candidate.draw >= configured {
            Sampled::Decided(Verdict { reason: EvalDecisionReason::NotSampled, ..verdict })
        } else if candidate.draw >= rate {
            Sampled::Decided(verdict.skipped_for(Cause::Paced))
        } else if turn.admitted == Some(false) {
            self.change(Change::Sampled { scope, weight: 1.0 / rate, cut: true });
            Sampled::Decided(verdict.skipped_for(Cause::ConversationThrottled))
        } else {
            Sampled::Passed(Ticket {
                record: candidate.record,
                scope,
                verdict,
                conversation: conversation_id,
                needs_slot: turn.admitted.is_none(),
                reservation,
                evaluators: candidate.evaluators,
            })
        }
    }

    /// Counts one record's demand, and returns the pacing that applies to its app.
    fn observe(&mut self, scope: &Name, class: Class, rate: f64, demand: Demand, cost: Money) -> Pace {
        let now = self.book.now();
        let overall = self.headroom(None, cost);
        let (mut own_pace, mut share) = (Pace::FULL, 1.0);
        if self.config.app_limits(scope).is_some() {
            let own = self.headroom(Some(scope), cost);
            let pacer = self.apps.entry(scope.clone()).or_default();
            pacer.add(class, rate, demand, now);
            if self.config.pacing {
                own_pace = pacer.pace(&own, now);
                // What an app's own limits hold back is no demand on the rest.
                let (own, overall) = (own_pace.factor(class), self.overall.pace(&overall, now).factor(class));
                share = if own < overall { own / overall } else { 1.0 };
            }
            if own.is_exhausted() {
                share = 0.0;
            }
        }
        self.overall.add(class, rate * share, demand.times(share), now);
        if self.config.pacing { own_pace.min(self.overall.pace(&overall, now)) } else { Pace::FULL }
    }

    pub fn limits(&self, scope: Option<&Name>) -> Limits {
        scope.map_or(self.config.limits, |scope| self.config.app_limits(scope).unwrap_or_default())
    }

    /// For one app, or with `None` for all; the fleet's spend included.
    pub(super) fn headroom(&self, scope: Option<&Name>, next_cost: Money) -> Headroom {
        let (usage, pacer) = match scope {
            Some(scope) => (self.book.apps.get(scope), self.apps.get(scope)),
            None => (Some(&self.book.overall), Some(&self.overall)),
        };
        let own = usage.map(|usage| usage.spend).unwrap_or_default();
        let spend = own.plus(pacer.map(|pacer| pacer.peers.spend).unwrap_or_default());
        Headroom { limits: self.limits(scope), spend, next_cost, seconds_left: seconds_left(self.book.day, self.wall) }
    }

    /// The in-process ledger: the first limit that refuses the ticket.
    pub fn refusal(&self, ticket: &Ticket) -> Option<Cause> {
        let own = self.book.apps.get(&ticket.scope).map(|usage| (usage, self.limits(Some(&ticket.scope)), true));
        let scopes = || own.into_iter().chain([(&self.book.overall, self.config.limits, false)]);
        let throttled = scopes()
            .filter(|_| ticket.needs_slot)
            .find_map(|(usage, limits, of_app)| usage.throttle_refusal(limits, of_app, self.book.now()));
        throttled.or_else(|| {
            scopes().find_map(|(usage, limits, of_app)| usage.budget_refusal(limits, of_app, ticket.reservation))
        })
    }

    /// Books a ledger's answer.
    pub fn conclude(&mut self, ticket: Ticket, refusal: Option<Cause>) -> Verdict {
        let passed_throttle = match refusal {
            None | Some(Cause::Budget { .. }) => Some(true),
            Some(Cause::Throttle { .. } | Cause::ConversationThrottled) => Some(false),
            Some(_) => None,
        };
        if ticket.needs_slot && passed_throttle == Some(true) {
            let app = self.limits(Some(&ticket.scope)).throttle.map(|_| ticket.scope.clone());
            // An app that is past its own budget must not use up the slots of the others.
            let overall =
                self.config.limits.throttle.is_some() && !matches!(refusal, Some(Cause::Budget { of_app: true, .. }));
            if app.is_some() || overall {
                self.change(Change::Slot { app, overall });
            }
        }
        if let Some(id) = ticket.conversation
            && let Some(&state) = self.book.conversations.get(&id)
            && state.admitted.is_none()
        {
            self.change(Change::Conversation { id, state: Conversation { admitted: passed_throttle, ..state } });
        }
        let verdict = Verdict { day: self.book.day, ..ticket.verdict };
        self.change(Change::Sampled {
            scope: ticket.scope.clone(),
            weight: 1.0 / verdict.rate,
            cut: refusal.is_some(),
        });
        if let Some(cause) = refusal {
            return verdict.skipped_for(cause);
        }
        if ticket.reservation > Money::ZERO {
            let Ticket { record, scope, reservation, evaluators, .. } = ticket;
            self.change(Change::Reserve { record, scope, amount: reservation, evaluators });
        }
        verdict
    }

    /// An evaluator took the record, or refused it for good.
    pub fn delivered(&mut self, record: RecordId, taken: bool) {
        if self.book.has_account(&record) {
            self.change(Change::Delivery { record, taken });
        }
    }

    /// False for a report that has been counted before.
    pub fn report(&mut self, report: Report, subject: Subject, ours: bool) -> bool {
        let fresh = !self.book.has_seen(&report);
        if fresh {
            self.change(Change::Report { report, subject, ours });
        }
        fresh
    }

    /// Takes in what another replica knows of a conversation.
    pub fn merge_conversation(&mut self, id: u64, theirs: Conversation) {
        let state = self.book.conversations.get(&id).map_or(theirs, |ours| ours.merged(theirs));
        self.change(Change::Conversation { id, state });
    }
}
