//! Everything the controller must remember: slots, spend, accounts, conversations and scores.
//!
//! It changes only through [`Change`]s and the passing of time, so a journal can rebuild it.

use std::collections::BTreeMap;

use super::account::{Account, CostSource, RecordId};
use super::config::{Limits, SamplingConfig};
use super::conversation::Conversation;
use super::draw::digest;
use super::money::Money;
use super::recent::Recent;
use super::report::{Content, Report, Subject};
use super::scores::Scores;
use super::shape::{Hour, HourAsked, Shape};
use super::spending::{FleetPage, Spending};
use super::today::{Today, Turn};
use super::usage::{Spend, Usage};
use crate::name::Name;
use crate::time::{self, DAY, Day, Steady};

/// Apps beyond this many in a day, unless `per_app` names them, share one set of figures and limits.
pub(crate) const MAX_APPS: usize = 1000;
pub(crate) const OTHER_APPS: &str = "(other)";

/// Rough memory of an entry, with its place in the indexes.
const ACCOUNT_BYTES: usize = 400;
const CONVERSATION_BYTES: usize = 180;
const ID_BYTES: usize = 100;
/// The days and hours of a few apps are always there, and so part of what the process takes when it is idle.
const UNCOUNTED_BYTES: usize = 64 << 10;

#[derive(Debug, Clone)]
pub(crate) enum Change {
    /// It names the account, since a journal may be read back with other room or settings than it was written with.
    Settle(RecordId),
    Turn {
        to: Today,
        turn: Turn,
    },
    /// The app has had a record today.
    App(Name),
    Asked {
        hour: Hour,
        asked: HourAsked,
    },
    /// What a fleet has spent on a day.
    Heard(FleetPage),
    Slot {
        app: Option<Name>,
        overall: bool,
    },
    Reserve {
        record: RecordId,
        scope: Name,
        amount: Money,
        evaluators: u8,
    },
    Delivery {
        record: RecordId,
        taken: bool,
    },
    /// `ours` is false where another replica keeps the money.
    Report {
        report: Report,
        subject: Subject,
        ours: bool,
        /// What was unspent of its app's own budget, if that has one. Any more is an overrun.
        app_left: Option<Money>,
    },
    Conversation {
        id: u64,
        state: Conversation,
    },
    /// A record passed sampling, and was chosen unless a limit `cut` it.
    Sampled {
        scope: Name,
        weight: f64,
        cut: bool,
    },
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Book {
    pub(super) now: Steady,
    pub spending: Spending,
    pub shape: Shape,
    pub overall: Usage,
    pub apps: BTreeMap<Name, Usage>,
    pub unbudgeted: Money,
    /// Accounts whose record no evaluator has yet. They are bounded by the export queues.
    pub(super) undelivered: Recent<RecordId, Account>,
    pub(super) settling: Recent<RecordId, Account>,
    pub(super) settled: Recent<RecordId, Account>,
    pub(super) seen_reports: Recent<u64, ()>,
    pub conversations: Recent<u64, Conversation>,
    pub scores: Scores,
    /// Records charged their reservation since the start.
    pub unpriced: u64,
    pub cost_was_reported: bool,
}

impl Book {
    pub fn now(&self) -> Steady {
        self.now
    }

    pub fn day(&self) -> Day {
        self.spending.today().day
    }

    pub fn bytes(&self) -> usize {
        (self.spending.bytes() + self.shape.bytes()).saturating_sub(UNCOUNTED_BYTES)
            + (self.undelivered.len() + self.settling.len() + self.settled.len()) * ACCOUNT_BYTES
            + self.conversations.len() * CONVERSATION_BYTES
            + (self.seen_reports.len() + self.scores.len()) * ID_BYTES
    }

    fn most_accounts(room: usize) -> usize {
        room / 2 / ACCOUNT_BYTES
    }

    /// An account that has waited for `cost_settle`, or must give way.
    pub fn next_to_settle(&self, config: &SamplingConfig, room: usize) -> Option<RecordId> {
        self.settling.stale(self.now, time::millis(config.cost_settle), Self::most_accounts(room))
    }

    /// Forgets the oldest entries to stay within `room` bytes. It moves no money.
    pub fn advance(&mut self, now: Steady, config: &SamplingConfig, room: usize) {
        self.now = self.now.max(now);
        let now = self.now;
        self.settled.trim(now, DAY, Self::most_accounts(room).saturating_sub(self.settling.len()));
        self.conversations.trim(now, time::millis(config.conversation_idle), room / 4 / CONVERSATION_BYTES);
        self.seen_reports.trim(now, DAY, Self::most_reports(room));
        self.scores.trim(now, room / 12 / ID_BYTES);
    }

    /// Starts afresh all that is for one day.
    fn end_day(&mut self, config: &SamplingConfig) {
        let (now, spending) = (self.now(), &self.spending);
        self.unbudgeted = Money::ZERO;
        self.scores = Scores::default();
        self.apps.retain(|app, usage| spending.spend(Some(app)) != Spend::default() || usage.slots_in_use(now) > 0);
        let apps = self.apps.iter_mut().map(|(app, usage)| (usage, config.app_limits(app)));
        for (usage, own) in apps.chain([(&mut self.overall, None)]) {
            (usage.sampled_weight, usage.cut_weight) = Default::default();
            usage.price.forget_if_doubtful(own.and_then(Limits::most_in_a_day).or(config.limits.most_in_a_day()));
        }
    }

    /// The name under which an app's figures are kept.
    pub fn scope(&mut self, app: Option<&Name>, config: &SamplingConfig) -> Name {
        let name = app.map_or("", |app| app);
        if let Some((known, _)) = self.apps.get_key_value(name) {
            return known.clone();
        }
        let scope =
            Name::new(if self.apps.len() < MAX_APPS || config.per_app.contains_key(name) { name } else { OTHER_APPS });
        self.apps.entry(scope.clone()).or_default();
        scope
    }

    pub fn expected_cost(&self, scope: &str, config: &SamplingConfig) -> Option<Money> {
        let own = self.apps.get(scope).and_then(|usage| usage.price.learned());
        own.or(config.cost_estimate).or(self.overall.price.learned())
    }

    fn most_reports(room: usize) -> usize {
        room / 6 / ID_BYTES
    }

    /// Up to when reports may have been forgotten for lack of room. `None` if there is room for all.
    pub fn reports_forgotten_until(&self, room: usize) -> Option<Steady> {
        self.seen_reports.oldest_touch().filter(|_| self.seen_reports.len() >= Self::most_reports(room))
    }

    pub fn has_seen(&self, report: &Report) -> bool {
        self.seen_reports.get(&report.id).is_some()
    }

    pub fn account(&self, record: &RecordId) -> Option<&Account> {
        [&self.undelivered, &self.settling, &self.settled].into_iter().find_map(|accounts| accounts.get(record))
    }

    /// What the account of a tenant's record is kept under.
    pub fn account_of(&self, record: RecordId, tenant: u32, subject: &Subject) -> RecordId {
        let own = record.of_tenant(tenant);
        // The first release left the tenant out.
        let is_its = |account: &Account| matches!(subject, Subject::Chosen { app, .. } if *app == account.scope);
        if self.account(&own).is_none() && self.account(&record).is_some_and(is_its) { record } else { own }
    }

    pub fn apply(&mut self, change: Change, config: &SamplingConfig) {
        let now = self.now();
        match change {
            Change::Settle(record) => self.settle(record, config),
            Change::Turn { to, turn } => {
                if turn == Turn::Midnight {
                    self.end_day(config);
                }
                self.spending.turn(to, turn);
            }
            Change::App(app) => self.spending.list_app(&app),
            Change::Asked { hour, asked } => self.shape.merge(hour, &asked),
            Change::Heard(page) => _ = self.spending.merge(&page),
            Change::Slot { app, overall } => {
                if let Some(app) = app {
                    self.apps.entry(app).or_default().take_slot(now);
                }
                if overall {
                    self.overall.take_slot(now);
                }
            }
            Change::Reserve { record, scope, amount, evaluators } => {
                let earlier = self.take_account(&record).filter(|known| known.budgeted && known.day == self.day());
                let account = earlier.unwrap_or_else(|| Account::new(Some(scope), self.day(), true));
                self.update(record, account, None, |account| {
                    account.reservation = account.spend().committed() + amount;
                    account.awaited = account.awaited.saturating_add(evaluators);
                    account.delivered |= evaluators == 0;
                });
            }
            Change::Delivery { record, taken } => {
                let Some(account) = self.take_account(&record) else { return };
                self.update(record, account, None, |account| {
                    account.awaited = account.awaited.saturating_sub(1);
                    account.delivered |= taken;
                    if account.awaited == 0 && !account.delivered {
                        account.reservation = Money::ZERO;
                    }
                });
            }
            Change::Report { report, subject, ours, app_left } => {
                self.take_report(report, subject, ours, app_left, config)
            }
            Change::Conversation { id, state } => self.conversations.insert(id, state, now),
            Change::Sampled { scope, weight, cut } => {
                let usage = self.apps.entry(scope).or_default();
                usage.sampled_weight += weight;
                usage.cut_weight += if cut { weight } else { 0.0 };
            }
        }
    }

    fn take_report(
        &mut self,
        report: Report,
        subject: Subject,
        ours: bool,
        app_left: Option<Money>,
        config: &SamplingConfig,
    ) {
        let now = self.now();
        self.seen_reports.insert(report.id, (), now);
        match (report.content, subject) {
            (Content::Score { metric, value }, Subject::Chosen { app, day, rate, cluster }) if day == self.day() => {
                self.scores.add((app.unwrap_or_else(|| Name::new("")), metric), value, 1.0 / rate, cluster, now);
            }
            (Content::Score { .. }, _) => {}
            (Content::Cost { amount, source }, subject) => {
                self.cost_was_reported |= amount > Money::ZERO;
                let record = match (report.record, source) {
                    (Some(record), _) => record,
                    (None, CostSource::EvaluationRoot(id) | CostSource::EvaluationPart(id)) => {
                        RecordId(digest(&[b"evaluation", &id.to_be_bytes()]))
                    }
                    (None, CostSource::Posted) => {
                        self.add_cost(if ours { amount } else { Money::ZERO });
                        return;
                    }
                };
                let account = match (self.take_account(&record), subject) {
                    (Some(account), _) if account.budgeted || account.day == self.day() => account,
                    _ if !ours => return,
                    (_, Subject::Chosen { app, day, .. }) => {
                        Account::new(Some(self.scope(app.as_ref(), config)), day, true)
                    }
                    (_, Subject::App(app)) => Account::for_no_record(app, self.day()),
                    (_, subject) => Account::new(None, self.day(), subject == Subject::Nothing),
                };
                self.update(record, account, app_left, |account| account.add(source, amount));
            }
        }
    }

    /// For a caller that knows no record ids, and sends nothing twice.
    pub fn add_cost(&mut self, amount: Money) {
        self.spending.add(self.day(), None, Spend { spent: amount, ..Spend::default() }, Money::ZERO);
    }

    pub(super) fn take_account(&mut self, record: &RecordId) -> Option<Account> {
        [&mut self.undelivered, &mut self.settling, &mut self.settled].into_iter().find_map(|each| each.remove(record))
    }

    /// Edits an account and files it again, which restarts its wait for `cost_settle`.
    fn update(
        &mut self,
        record: RecordId,
        mut account: Account,
        app_left: Option<Money>,
        edit: impl FnOnce(&mut Account),
    ) {
        self.edit(&mut account, app_left, edit);
        let now = self.now();
        let accounts = if account.awaited > 0 { &mut self.undelivered } else { &mut self.settling };
        accounts.insert(record, account, now);
    }

    /// Carries an edit of an account into the totals of its day.
    fn edit(&mut self, account: &mut Account, app_left: Option<Money>, edit: impl FnOnce(&mut Account)) {
        let before = account.spend();
        edit(account);
        let after = account.spend();
        let more = after.spent - before.spent;
        if !account.budgeted {
            self.unbudgeted += if account.day == self.day() { more } else { Money::ZERO };
            return;
        }
        // What was reserved had been granted, even if the app's budget has been lowered since.
        let overrun = app_left.map_or(Money::ZERO, |left| (more - left).min(after.committed() - before.committed()));
        let more = Spend { spent: more - overrun, reserved: after.reserved - before.reserved, overrun };
        if let Some(app) =
            account.scope.as_ref().filter(|app| account.day == self.day() && !self.apps.contains_key(*app))
        {
            self.apps.insert(app.clone(), Usage::default());
        }
        self.spending.add(account.day, account.scope.as_ref(), more, before.reserved - after.reserved);
    }

    fn settle(&mut self, record: RecordId, config: &SamplingConfig) {
        let Some(mut account) = self.settling.remove(&record) else { return };
        let cost = account.reported();
        if cost == Money::ZERO {
            self.unpriced += u64::from(account.reservation > account.assumed);
        } else if std::mem::take(&mut account.teaches_price) {
            self.learn(&account, cost, config);
        }
        self.edit(&mut account, None, |account| {
            let reservation = std::mem::take(&mut account.reservation);
            if cost == Money::ZERO {
                account.assumed = account.assumed.max(reservation);
            }
        });
        self.settled.insert(record, account, self.now());
    }

    fn learn(&mut self, account: &Account, cost: Money, config: &SamplingConfig) {
        let Some(scope) = &account.scope else { return };
        let current = self.expected_cost(scope, config);
        // The overall price is what new apps reserve, and one app's wild report must not stop them.
        let own_budget = config.app_limits(scope).and_then(|limits| limits.even_day(account.day));
        let (today, overall) =
            (self.day(), own_budget.is_none_or(|budget| cost <= budget).then_some(&mut self.overall));
        for usage in self.apps.get_mut(scope).into_iter().chain(overall) {
            // Yesterday's last report must not be all that today's price rests on.
            if account.day == today || usage.price.is_trusted() {
                usage.price.learn(cost, current);
            }
        }
    }
}
