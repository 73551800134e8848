//! What was spent on each recent day, and what that leaves for today.
//!
//! A date's page stays when the clock leaves it, so a day that is entered again has spent what it had.

use std::collections::BTreeMap;

use super::config::Limits;
use super::money::Money;
use super::scopes::{ByScope, keep_nearest};
use super::today::{Today, Turn};
use super::usage::Spend;
use crate::calendar::Month;
use crate::name::Name;
use crate::time::{Day, Wall};

/// A month, and some days for a clock to stray into.
pub(crate) const DAYS_KEPT: Day = 40;
const LINE_BYTES: usize = 120;

/// One date. It lists each app that had a record then.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Page {
    /// Whether the service knew this date as today. If not, more may have been spent than the page says.
    pub kept: bool,
    pub lines: ByScope<Line>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Line {
    pub own: Spend,
    /// The rest of a fleet's, as it was `heard` by the ledger's clock.
    pub others: Spend,
    pub heard: Wall,
}

/// A [`Page`] as it is the same for a whole fleet.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct FleetPage {
    pub day: Day,
    pub kept: bool,
    pub lines: ByScope<FleetLine>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct FleetLine {
    pub spend: Spend,
    pub heard: Wall,
    /// What the day had spent under other dates.
    pub carried: Money,
}

/// How many nano-dollars more the running day and month have spent than their present date and month show.
///
/// Only what is above zero counts. The rest is kept so that nothing is owed for a visit to a date that had spent more.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Carried {
    pub day: i64,
    pub month: i64,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Spending {
    today: Today,
    pages: BTreeMap<Day, Page>,
    carried: ByScope<Carried>,
    month: MonthSoFar,
}

/// Worked out from the pages, since every record asks.
#[derive(Debug, Clone, Default)]
struct MonthSoFar {
    /// On all days but today.
    spend: ByScope<Spend>,
    days: u64,
    days_not_kept: u64,
    /// Today is one of them.
    days_left: u64,
}

impl Line {
    pub fn total(self) -> Spend {
        self.own.plus(self.others)
    }

    /// What is spent only grows, so a lower figure comes from a ledger that has lost some.
    fn hear(&mut self, others: Spend, heard: Wall, is_latest: bool) {
        let spent = self.others.spent.max(others.spent);
        let committed = if is_latest { others.committed() } else { self.others.committed() };
        self.others = Spend { spent, reserved: committed - spent, overrun: self.others.overrun.max(others.overrun) };
        self.heard = self.heard.max(heard);
    }
}

fn signed(money: Money) -> i64 {
    money.0.try_into().unwrap_or(i64::MAX)
}

fn above_zero(nanos: i64) -> Money {
    Money(nanos.try_into().unwrap_or(0))
}

impl Spending {
    pub fn from_parts(today: Today, pages: BTreeMap<Day, Page>, carried: ByScope<Carried>) -> Self {
        let mut spending = Self { today, pages, carried, month: MonthSoFar::default() };
        spending.add_up_month();
        spending
    }

    pub fn today(&self) -> &Today {
        &self.today
    }

    pub fn pages(&self) -> &BTreeMap<Day, Page> {
        &self.pages
    }

    pub fn all_carried(&self) -> &ByScope<Carried> {
        &self.carried
    }

    pub fn bytes(&self) -> usize {
        self.pages.values().map(|page| page.lines.apps.len() * LINE_BYTES).sum()
    }

    pub fn line(&self, day: Day, scope: Option<&Name>) -> Line {
        self.pages.get(&day).map(|page| page.lines.at(scope)).unwrap_or_default()
    }

    pub fn had_record_today(&self, app: &str) -> bool {
        self.pages.get(&self.today.day).is_some_and(|page| page.lines.apps.contains_key(app))
    }

    /// What the running day spent under other dates, before a clock or the zone moved.
    pub fn carried(&self, scope: Option<&Name>) -> Money {
        above_zero(self.carried.at(scope).day)
    }

    /// Today's, across the fleet if there is one.
    pub fn spend(&self, scope: Option<&Name>) -> Spend {
        self.line(self.today.day, scope).total().plus(Spend { spent: self.carried(scope), ..Spend::default() })
    }

    /// The month's, today included.
    pub fn month_spend(&self, scope: Option<&Name>) -> Spend {
        let carried = Spend { spent: above_zero(self.carried.at(scope).month), ..Spend::default() };
        self.month.spend.at(scope).plus(self.line(self.today.day, scope).total()).plus(carried)
    }

    /// What the month's earlier days are taken to have spent where there are no books of them: an even share.
    pub fn assumed(&self, monthly: Money) -> Money {
        Money(
            (u128::from(monthly.0) * u128::from(self.month.days_not_kept) / u128::from(self.month.days.max(1))) as u64,
        )
    }

    /// The days of the month, from today on.
    pub fn days_left(&self) -> u64 {
        self.month.days_left.max(1)
    }

    /// The most that today may spend.
    pub fn limit(&self, scope: Option<&Name>, limits: Limits, pacing: bool) -> Option<Money> {
        let of_month = limits.monthly.map(|monthly| {
            let before_today =
                self.month_spend(scope).counted(scope).committed() - self.spend(scope).counted(scope).committed();
            let remainder = monthly - self.assumed(monthly) - before_today;
            if pacing { Money(remainder.0 / self.days_left()) } else { remainder }
        });
        limits.budget.into_iter().chain(of_month).min()
    }

    pub fn turn(&mut self, to: Today, turn: Turn) {
        let (before, same_month) = (self.shown(), Month::of(to.day) == Month::of(self.today.day));
        self.today = to;
        self.pages.entry(to.day).or_default().kept |= turn != Turn::Step;
        keep_nearest(&mut self.pages, to.day, DAYS_KEPT as usize);
        self.add_up_month();
        if turn == Turn::Midnight {
            for (_, carried) in self.carried.iter_mut() {
                *carried = Carried { day: 0, month: if same_month { carried.month } else { 0 } };
            }
        } else {
            for (sign, shown) in [(1, before), (-1, self.shown())] {
                for (scope, figures) in shown.iter() {
                    let carried = self.carried.entry(scope);
                    carried.day = carried.day.saturating_add(sign * figures.day);
                    carried.month = carried.month.saturating_add(sign * figures.month);
                }
            }
        }
        self.carried.apps.retain(|_, carried| *carried != Carried::default());
    }

    /// What the present date and its month show.
    fn shown(&self) -> ByScope<Carried> {
        let of_today = self.pages.get(&self.today.day).into_iter().flat_map(|page| page.lines.iter());
        let scopes = self.month.spend.iter().map(|(scope, _)| scope).chain(of_today.map(|(scope, _)| scope));
        ByScope::from_iter(scopes.map(|scope| {
            let today = self.line(self.today.day, scope).total();
            let [day, month] =
                [today, today.plus(self.month.spend.at(scope))].map(|spend| signed(spend.counted(scope).committed()));
            (scope.cloned(), Carried { day, month })
        }))
    }

    fn add_up_month(&mut self) {
        let (today, days) = (self.today.day, Month::of(self.today.day).days());
        let mut spend = ByScope::<Spend>::default();
        for (_, page) in self.pages.range(days.clone()).filter(|(day, _)| **day != today) {
            for (scope, line) in page.lines.iter() {
                let sum = spend.entry(scope);
                *sum = sum.plus(line.total());
            }
        }
        let not_kept = (days.start..today).filter(|day| !self.pages.get(day).is_some_and(|page| page.kept));
        let (days_not_kept, days_left) = (not_kept.count() as u64, days.end.saturating_sub(today).into());
        self.month = MonthSoFar { spend, days: days.len() as u64, days_not_kept, days_left };
    }

    /// Changes one line. A day that is no longer kept belongs to no running month, and is passed over.
    fn edit(&mut self, day: Day, scope: Option<&Name>, edit: impl FnOnce(&mut Line)) {
        if day.abs_diff(self.today.day) >= DAYS_KEPT && !self.pages.contains_key(&day) {
            return;
        }
        let line = self.pages.entry(day).or_default().lines.entry(scope);
        let before = line.total();
        edit(line);
        if day != self.today.day && line.total() != before {
            let pages = self.pages.range(Month::of(self.today.day).days()).filter(|(day, _)| **day != self.today.day);
            let sum = pages.fold(Spend::default(), |sum, (_, page)| sum.plus(page.lines.at(scope).total()));
            *self.month.spend.entry(scope) = sum;
        }
    }

    pub fn list_app(&mut self, app: &Name) {
        self.edit(self.today.day, Some(app), |_| {});
    }

    /// Books a change of this process's spend, for the app if there is one and for the whole service.
    pub fn add(&mut self, day: Day, app: Option<&Name>, more: Spend, released: Money) {
        for scope in app.map(Some).into_iter().chain([None]) {
            self.edit(day, scope, |line| {
                line.own = line.own.plus(more);
                line.own.reserved -= released;
            });
        }
    }

    /// Takes the other replicas' spend from the ledger's rows. Returns whether it has changed.
    pub fn hear_others(&mut self, day: Day, scope: Option<&Name>, others: Spend, heard: Wall) -> bool {
        let before = self.line(day, scope);
        // An app with nothing to its name is not listed as having had a record.
        if others != Spend::default() || before != Line::default() {
            // Rows are later than all that was heard before, even within one millisecond.
            self.edit(day, scope, |line| line.hear(others, heard.max(Wall(line.heard.0.saturating_add(1))), true));
        }
        self.line(day, scope).others != before.others
    }

    pub fn fleet_page(&self, day: Day) -> Option<FleetPage> {
        let page = self.pages.get(&day)?;
        let mut lines = ByScope::from_iter(page.lines.iter().map(|(scope, line)| {
            (scope.cloned(), FleetLine { spend: line.total(), heard: line.heard, carried: Money::ZERO })
        }));
        for (scope, carried) in self.carried.iter().filter(|(_, carried)| day == self.today.day && carried.day > 0) {
            lines.entry(scope).carried = above_zero(carried.day);
        }
        Some(FleetPage { day, kept: page.kept, lines })
    }

    /// Takes in what another replica knew of a day. Returns whether any of it was news.
    pub fn merge(&mut self, theirs: &FleetPage) -> bool {
        if theirs.day.abs_diff(self.today.day) >= DAYS_KEPT {
            return false;
        }
        let page = self.pages.entry(theirs.day).or_default();
        let (was_kept, apps) = (page.kept, page.lines.apps.len());
        page.kept |= theirs.kept;
        let mut is_news = page.kept != was_kept;
        for (scope, their_line) in theirs.lines.iter() {
            let line = page.lines.entry(scope);
            let (before, spent) = (line.others, their_line.spend.spent - line.own.spent);
            let overrun = their_line.spend.overrun - line.own.overrun;
            let reserved = their_line.spend.committed() - line.own.committed() - spent;
            line.hear(Spend { spent, reserved, overrun }, their_line.heard, their_line.heard > line.heard);
            is_news |= line.others != before;
            if theirs.day == self.today.day && their_line.carried > above_zero(self.carried.at(scope).day) {
                self.carried.entry(scope).day = signed(their_line.carried);
                is_news = true;
            }
        }
        is_news |= page.lines.apps.len() > apps;
        if is_news && theirs.day != self.today.day {
            self.add_up_month();
        }
        is_news
    }
}
