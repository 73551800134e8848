//! The decision itself: app scope, sample, throttle, budget. It reads no clock and does no I/O.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::account::RecordId;
use super::book::{Book, Change};
use super::config::{Limits, SamplingConfig};
use super::conversation::Conversation;
use super::money::Money;
use super::pacers::{Pacers, Wish};
use super::pacing::{Class, Demand, Headroom, Pace};
use super::report::{Content, Report, Subject};
use super::restate::BookEntry;
use super::rules::Rating;
use super::spending::DAYS_KEPT;
use super::today::{Today, Turn};
use super::verdict::{Cause, EvalDecisionReason, Verdict};
use crate::name::Name;
use crate::time::{Day, Moment, Wall};
use crate::tray::Tray;

/// A closed record, as far as the controller needs it.
#[derive(Debug, Clone)]
pub(crate) struct Candidate<'a> {
    /// What its account is to be kept under.
    pub record: RecordId,
    pub app: Option<&'a Name>,
    /// Of its app, for fair shares.
    pub version: Option<&'a Name>,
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
    pub(super) evaluators: u8,
}

pub(crate) struct Gate {
    pub config: Arc<SamplingConfig>,
    pub book: Book,
    /// Bytes that the book may take.
    pub room: usize,
    /// The latest reading of the clock that the day follows.
    pub(super) wall: Wall,
    /// How far the ledger's clock is ahead of ours, once it has answered.
    pub(super) skew: Option<i64>,
    /// Whether the day has been held against this configuration's zone.
    knows_zone: bool,
    /// Whether it sees all traffic, as in a replay, so that a time with no reading of the clock had none.
    pub is_unbroken: bool,
    pub(super) pacers: Pacers,
    /// Days of which storage lacks what the fleet has spent.
    pub(super) unlogged_days: BTreeSet<Day>,
    pub entries: Tray<BookEntry>,
}

impl Gate {
    pub fn new(config: Arc<SamplingConfig>, room: usize) -> Self {
        let (book, wall, pacers, unlogged_days, entries) = Default::default();
        Self {
            config,
            book,
            room,
            wall,
            skew: None,
            knows_zone: false,
            is_unbroken: false,
            pacers,
            unlogged_days,
            entries,
        }
    }

    pub fn reconfigure(&mut self, config: Arc<SamplingConfig>) {
        (self.config, self.knows_zone) = (config, false);
    }

    pub fn advance(&mut self, now: Moment) {
        let last = std::mem::replace(&mut self.wall, Wall(now.wall.0.saturating_add_signed(self.skew.unwrap_or(0))));
        self.book.advance(now.steady, &self.config, self.room);
        while let Some(record) = self.book.next_to_settle(&self.config, self.room) {
            self.change(Change::Settle(record));
        }
        if !self.knows_zone || !self.book.spending.today().holds(self.wall) {
            self.follow_day(last);
        }
        self.follow_hour(last);
    }

    /// `last` is the clock's reading before the present one.
    fn follow_day(&mut self, last: Wall) {
        self.knows_zone = true;
        let today = *self.book.spending.today();
        let Some((to, turn)) = today.next(last, self.wall, &self.config.calendar, self.skew.is_some()) else { return };
        self.learn();
        if self.is_unbroken && turn == Turn::Midnight && to.day - today.day < DAYS_KEPT {
            for day in today.day + 1..to.day {
                self.change(Change::Turn { to: Today::of(day, &self.config.calendar), turn });
            }
        }
        self.change(Change::Turn { to, turn });
        self.pacers.scopes.apps.retain(|app, _| self.book.apps.contains_key(app));
        // The fleet's factor was for what the other day had left.
        self.pacers.scopes.iter_mut().for_each(|(_, pacer)| pacer.peers.pace = None);
        self.look_ahead();
    }

    /// The time as the book has it.
    pub fn moment(&self) -> Moment {
        Moment { wall: self.wall, steady: self.book.now() }
    }

    pub(super) fn change(&mut self, change: Change) {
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
            None if candidate.ceiling >= 1.0 => return Sampled::Decided(Verdict::not_configured(self.book.day())),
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
        let wish =
            Wish { scope: &scope, version: candidate.version, class, rate: configured, demand, cost: reservation };
        let pace = self.observe(&wish);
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
            day: self.book.day(),
            late: None,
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

    pub(super) fn list_app(&mut self, app: &Name) {
        if !self.book.spending.had_record_today(app) {
            self.change(Change::App(app.clone()));
        }
    }

    pub fn limits(&self, scope: Option<&Name>) -> Limits {
        scope.map_or(self.config.limits, |scope| self.config.app_limits(scope).unwrap_or_default())
    }

    /// For one app, or with `None` for all; the fleet's spend included.
    pub(super) fn headroom(&self, scope: Option<&Name>, next_cost: Money) -> Headroom {
        let (limits, spending) = (self.limits(scope), &self.book.spending);
        Headroom {
            throttle: limits.throttle,
            budget: spending.limit(scope, limits, self.config.pacing),
            spend: spending.spend(scope).counted(scope),
            next_cost,
            wall: self.wall,
            seconds_left: spending.today().seconds_left(self.wall),
        }
    }

    /// The in-process ledger: the first limit that refuses the ticket.
    pub fn refusal(&self, ticket: &Ticket) -> Option<Cause> {
        let own = self.book.apps.get(&ticket.scope).map(|usage| (usage, Some(&ticket.scope)));
        let scopes = || own.into_iter().chain([(&self.book.overall, None)]);
        let throttled = scopes().filter(|_| ticket.needs_slot).find_map(|(usage, scope)| {
            usage.throttle_refusal(self.limits(scope).throttle, scope.is_some(), self.book.now())
        });
        throttled.or_else(|| {
            scopes().find_map(|(_, scope)| self.headroom(scope, ticket.reservation).budget_refusal(scope.is_some()))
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
        let verdict = Verdict { day: self.book.day(), ..ticket.verdict };
        if verdict.late.is_none() {
            self.change(Change::Sampled {
                scope: ticket.scope.clone(),
                weight: 1.0 / verdict.rate,
                cut: refusal.is_some(),
            });
        }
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
        if self.book.account(&record).is_some() {
            self.change(Change::Delivery { record, taken });
        }
    }

    /// False for a report that has been counted before.
    pub fn report(&mut self, report: Report, subject: Subject, ours: bool) -> bool {
        let fresh = !self.book.has_seen(&report);
        if fresh {
            let subject = match subject {
                Subject::App(app) if !self.book.spending.had_record_today(&app) => Subject::Nothing,
                subject => subject,
            };
            let record = report.record.map(|record| self.book.account_of(record, report.tenant, &subject));
            let report = Report { record, tenant: 0, ..report };
            let app_left = matches!(report.content, Content::Cost { .. }).then(|| self.app_left(&subject)).flatten();
            self.change(Change::Report { report, subject, ours, app_left });
        }
        fresh
    }

    /// What is unspent of the own budget of the app that a cost goes to.
    fn app_left(&mut self, subject: &Subject) -> Option<Money> {
        let (app, day) = match subject {
            Subject::Chosen { app, day, .. } => (app.as_ref(), *day),
            Subject::App(app) => (Some(app), self.book.day()),
            Subject::Nothing | Subject::Other => return None,
        };
        // No limit stops an app that is out of scope, so all that it spends must count overall.
        self.config.app_rate(app.map(|app| &**app))?;
        let scope = self.book.scope(app, &self.config);
        if day == self.book.day() {
            let headroom = self.headroom(Some(&scope), Money::ZERO);
            return Some(headroom.budget? - headroom.spend.spent);
        }
        Some(self.limits(Some(&scope)).even_day(day)? - self.book.spending.line(day, Some(&scope)).total().billed())
    }

    /// Takes in what another replica knows of a conversation.
    pub fn merge_conversation(&mut self, id: u64, theirs: Conversation) {
        let state = self.book.conversations.get(&id).map_or(theirs, |ours| ours.merged(theirs));
        self.change(Change::Conversation { id, state });
    }
}
