//! Its book, and the changes to that.

use serde::Deserialize;

use super::shared::{ConversationV1, ReportV1};
use crate::calendar::Calendar;
use crate::format::ids::name;
use crate::name::Name;
use crate::sampling::account::{Account, Evaluation, RecordId};
use crate::sampling::book::Change;
use crate::sampling::money::Money;
use crate::sampling::report::Subject;
use crate::sampling::restate::{BookPart, Stage, Totals};
use crate::sampling::scores::{Scores, Series};
use crate::sampling::shape::Shape;
use crate::sampling::spending::{Line, Page, Spending};
use crate::sampling::today::Today;
use crate::sampling::usage::{Price, Spend, Usage};
use crate::time::{Steady, WallFollower};

#[derive(Deserialize)]
pub struct BookV1 {
    /// Its latest steady time, and how far that was ahead of the wall clock.
    clock: (u64, u64),
    day: u32,
    overall: UsageV1,
    apps: Vec<(String, UsageV1)>,
    unbudgeted: u64,
    undelivered: RecentV1<[u8; 16], AccountV1>,
    settling: RecentV1<[u8; 16], AccountV1>,
    settled: RecentV1<[u8; 16], AccountV1>,
    seen_reports: RecentV1<u64, ()>,
    conversations: RecentV1<u64, ConversationV1>,
    series: Vec<((String, String), SeriesV1)>,
    clusters: RecentV1<(u32, u64), (f64, f64)>,
    cost_was_reported: bool,
}

/// Its number, its count, and its five sums.
type SeriesV1 = (u32, u64, [f64; 5]);

#[derive(Deserialize)]
struct RecentV1<K, V> {
    entries: Vec<(K, u64, V)>,
    _by_age: Vec<(u64, K)>,
}

#[derive(Deserialize)]
struct UsageV1 {
    spent: u64,
    reserved: u64,
    slots: Vec<u64>,
    price: (f64, u32),
    sampled_weight: f64,
    cut_weight: f64,
}

#[derive(Deserialize)]
struct AccountV1 {
    scope: Option<String>,
    day: u32,
    budgeted: bool,
    teaches_price: bool,
    reservation: u64,
    assumed: u64,
    awaited: u8,
    delivered: bool,
    posted: u64,
    evaluations: Vec<(u64, u64, u64)>,
}

impl BookV1 {
    pub fn clock(&self) -> WallFollower {
        WallFollower { latest: Steady(self.clock.0), ahead_by: self.clock.1 }
    }

    /// Its days were UTC's.
    pub fn today(&self) -> Today {
        Today::of(self.day, &Calendar::default())
    }

    fn spending(&self) -> Spending {
        let line = |usage: &UsageV1| {
            let own = Spend { spent: Money(usage.spent), reserved: Money(usage.reserved), overrun: Money::ZERO };
            Line { own, ..Line::default() }
        };
        let apps = self.apps.iter().map(|(app, usage)| (Some(Name::new(app)), line(usage)));
        let page = Page { kept: true, lines: apps.chain([(None, line(&self.overall))]).collect() };
        Spending::from_parts(self.today(), [(self.day, page)].into(), Default::default())
    }

    pub fn into_parts(self) -> Vec<BookPart> {
        let spending = self.spending();
        let mut scores = Scores::default();
        for ((app, metric), (number, count, [a, b, aa, ab, bb])) in self.series {
            scores.series.insert((Name::new(&app), Name::new(&metric)), Series { number, count, a, b, aa, ab, bb });
        }
        for (key, touched, sums) in self.clusters.entries {
            scores.clusters.insert(key, sums, Steady(touched));
        }
        let mut parts = vec![BookPart::Totals(Box::new(Totals {
            spending,
            shape: Shape::default(),
            overall: self.overall.into(),
            apps: self.apps.into_iter().map(|(app, usage)| (Name::new(&app), usage.into())).collect(),
            unbudgeted: Money(self.unbudgeted),
            scores,
            cost_was_reported: self.cost_was_reported,
        }))];
        let stages =
            [(Stage::Undelivered, self.undelivered), (Stage::Settling, self.settling), (Stage::Settled, self.settled)];
        for (stage, accounts) in stages {
            parts.extend(accounts.entries.into_iter().map(|(record, touched, account)| BookPart::Account {
                record: RecordId(record),
                stage,
                touched: Steady(touched),
                account: account.into(),
            }));
        }
        for (id, touched, ()) in self.seen_reports.entries {
            parts.push(BookPart::SeenReport { id, touched: Steady(touched) });
        }
        for (id, touched, state) in self.conversations.entries {
            parts.push(BookPart::Conversation { id, touched: Steady(touched), state: state.into() });
        }
        parts
    }
}

impl From<UsageV1> for Usage {
    fn from(usage: UsageV1) -> Self {
        Self {
            slots: usage.slots.into_iter().map(Steady).collect(),
            price: Price { mean: usage.price.0, samples: usage.price.1 },
            sampled_weight: usage.sampled_weight,
            cut_weight: usage.cut_weight,
        }
    }
}

impl From<AccountV1> for Account {
    fn from(account: AccountV1) -> Self {
        let evaluation = |(id, root, parts)| Evaluation { id, root: Money(root), parts: Money(parts) };
        Self {
            scope: name(account.scope),
            day: account.day,
            budgeted: account.budgeted,
            teaches_price: account.teaches_price,
            reservation: Money(account.reservation),
            assumed: Money(account.assumed),
            awaited: account.awaited,
            delivered: account.delivered,
            posted: Money(account.posted),
            evaluations: account.evaluations.into_iter().map(evaluation).collect(),
        }
    }
}

#[derive(Deserialize)]
pub enum ChangeV1 {
    Slot { app: Option<String>, overall: bool },
    Reserve { record: [u8; 16], scope: String, amount: u64, evaluators: u8 },
    Delivery { record: [u8; 16], taken: bool },
    Report { report: ReportV1, subject: SubjectV1, ours: bool },
    Conversation { id: u64, state: ConversationV1 },
    Sampled { scope: String, weight: f64, cut: bool },
}

#[derive(Deserialize)]
pub enum SubjectV1 {
    Nothing,
    Chosen { app: Option<String>, day: u32, rate: f64, cluster: u64 },
    Other,
}

impl From<ChangeV1> for Change {
    fn from(change: ChangeV1) -> Self {
        match change {
            ChangeV1::Slot { app, overall } => Self::Slot { app: name(app), overall },
            ChangeV1::Reserve { record, scope, amount, evaluators } => {
                Self::Reserve { record: RecordId(record), scope: Name::new(&scope), amount: Money(amount), evaluators }
            }
            ChangeV1::Delivery { record, taken } => Self::Delivery { record: RecordId(record), taken },
            ChangeV1::Report { report, subject, ours } => {
                let subject = match subject {
                    SubjectV1::Nothing => Subject::Nothing,
                    SubjectV1::Chosen { app, day, rate, cluster } => {
                        Subject::Chosen { app: name(app), day, rate, cluster }
                    }
                    SubjectV1::Other => Subject::Other,
                };
                Self::Report { report: report.into(), subject, ours, app_left: None }
            }
            ChangeV1::Conversation { id, state } => Self::Conversation { id, state: state.into() },
            ChangeV1::Sampled { scope, weight, cut } => Self::Sampled { scope: Name::new(&scope), weight, cut },
        }
    }
}
