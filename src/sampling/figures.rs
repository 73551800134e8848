//! The controller's figures for the status: where each scope stands, and where it is heading.

use serde::{Deserialize, Serialize};

use super::config::Limits;
use super::gate::Gate;
use super::money::Money;
use super::pacing::{Class, Headroom, Pace};
use super::scopes::ByScope;
use super::usage::Spend;
use crate::name::Name;
use crate::time::{DAY, SECOND, Wall};

/// Whether a budget has room for one more record.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BudgetState {
    #[default]
    Open,
    /// It may have again, once the judge reports costs below what is reserved.
    Reserved,
    UsedUp,
}

/// One scope, across the fleet if there is one.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Figures {
    pub throttle: Option<u32>,
    /// The most that today may spend, by the daily and the monthly budget.
    pub limit: Option<Money>,
    pub spend: Spend,
    pub state: BudgetState,
    pub expected_cost: Option<Money>,
    /// The factor on paced rates.
    pub pacing: f64,
    /// Spend by midnight. Only the overall one, without pacing, may pass its limit: it then tells that money runs out.
    pub forecast: Money,
    /// When the forecast reaches the limit, if it passes it.
    pub runs_out: Option<Wall>,
    pub month_limit: Option<Money>,
    pub month_spend: Spend,
    /// What the month's days without books are taken to have spent.
    pub month_assumed: Money,
    pub month_forecast: Money,
}

/// What a scope is expected to spend, in nano-dollars.
#[derive(Debug, Clone, Copy, Default)]
struct Course {
    rest_of_today: f64,
    later_days: f64,
}

impl Gate {
    pub(super) fn expected_cost(&self, scope: Option<&Name>) -> Option<Money> {
        match scope {
            Some(scope) => self.book.expected_cost(scope, &self.config),
            None => self.book.overall.price.learned().or(self.config.cost_estimate),
        }
    }

    pub fn budget_state(&self, scope: Option<&Name>) -> BudgetState {
        let headroom = self.usual_headroom(scope);
        let unreserved = Headroom { spend: Spend { reserved: Money::ZERO, ..headroom.spend }, ..headroom };
        match (unreserved.is_exhausted(), headroom.is_exhausted()) {
            (true, _) => BudgetState::UsedUp,
            (false, true) => BudgetState::Reserved,
            (false, false) => BudgetState::Open,
        }
    }

    /// The apps, here or elsewhere in a fleet, whose own budgets have no room.
    pub fn stopped_apps(&self) -> impl Iterator<Item = &Name> {
        let spending = &self.book.spending;
        let listed = spending.pages().get(&spending.today().day).into_iter().flat_map(|page| page.lines.apps.keys());
        let unlisted = self.book.apps.keys().filter(|app| !spending.had_record_today(app));
        listed.chain(unlisted).filter(|app| self.budget_state(Some(app)) != BudgetState::Open)
    }

    pub fn usual_headroom(&self, scope: Option<&Name>) -> Headroom {
        self.headroom(scope, self.expected_cost(scope).unwrap_or_default())
    }

    pub(super) fn proposed_pace(&self, scope: Option<&Name>) -> Pace {
        let pacer = self.pacers.scopes.get(scope).filter(|_| self.config.pacing);
        pacer.map_or(Pace::FULL, |pacer| pacer.work_out(&self.usual_headroom(scope), self.book.now()))
    }

    /// By the scope's own limits alone.
    pub(super) fn own_pace(&self, scope: Option<&Name>) -> Pace {
        self.pacers.scopes.get(scope).and_then(|pacer| pacer.peers.pace).unwrap_or_else(|| self.proposed_pace(scope))
    }

    /// For the whole service, and for each of `apps`.
    pub fn figures<'a>(&self, apps: impl IntoIterator<Item = &'a Name>) -> ByScope<Figures> {
        let (overall, divisions) = (self.own_pace(None), self.config.fair.then(|| self.divide()));
        let pace = |app: &Name| {
            let own = self.own_pace(Some(app));
            let mut pace = own.min(overall);
            if let Some(divisions) = &divisions {
                pace.0[Class::Paced as usize] = self.portion(app, divisions, own).factor;
            }
            pace
        };
        let mut course = self.course(None, overall);
        if self.config.per_app.values().any(|limits| *limits != Limits::default()) {
            let courses = Vec::from_iter(self.pacers.scopes.apps.keys().map(|app| self.course(Some(app), pace(app))));
            course.rest_of_today = course.rest_of_today.min(courses.iter().map(|app| app.rest_of_today).sum());
            course.later_days = course.later_days.min(courses.iter().map(|app| app.later_days).sum());
        }
        let of_app = |app: &Name| {
            let pace = pace(app);
            (app.clone(), self.figures_of(Some(app), pace, self.course(Some(app), pace)))
        };
        ByScope { overall: self.figures_of(None, overall, course), apps: apps.into_iter().map(of_app).collect() }
    }

    fn course(&self, scope: Option<&Name>, pace: Pace) -> Course {
        let Some(pacer) = self.pacers.scopes.get(scope) else { return Course::default() };
        let (headroom, limits, spending) = (self.usual_headroom(scope), self.limits(scope), &self.book.spending);
        let demand = pacer.demand(self.book.now());
        let to_come = pacer.to_come(&headroom, demand);
        let paced = |each: [f64; 2]| each[0] * pace.0[0] + each[1] * pace.0[1];
        let at_most = |limit: Option<Money>| limit.map_or(f64::INFINITY, |limit| limit.0 as f64);
        let slots_a_second = headroom.throttle.map_or(f64::INFINITY, |throttle| f64::from(throttle) / 60.0);
        // A conversation's turns share one slot.
        let price = match demand.slots.iter().sum::<f64>() {
            slots if slots > 0.0 => (demand.nanos.iter().sum::<f64>() / slots).max(headroom.next_cost.0 as f64),
            _ => headroom.next_cost.0 as f64,
        };
        let throttled = |nanos: f64, seconds: f64| nanos.min(slots_a_second * seconds * price.max(1.0));

        let left = headroom.budget.filter(|_| scope.is_some() || self.config.pacing);
        let left = at_most(left.map(|budget| budget - headroom.spend.committed()));
        let rest_of_today = throttled(paced(to_come), headroom.seconds_left).min(left);

        let day_seconds = (DAY / SECOND) as f64;
        let a_day =
            throttled(pacer.outlook.usual_day(demand.nanos.iter().sum()), day_seconds).min(at_most(limits.budget));
        let month_left = limits.monthly.map(|monthly| {
            monthly
                - spending.assumed(monthly)
                - spending.month_spend(scope).counted(scope).committed()
                - Money(rest_of_today as u64)
        });
        Course { rest_of_today, later_days: (a_day * (spending.days_left() - 1) as f64).min(at_most(month_left)) }
    }

    fn figures_of(&self, scope: Option<&Name>, pace: Pace, course: Course) -> Figures {
        let (headroom, spending) = (self.usual_headroom(scope), &self.book.spending);
        let (spend, month_spend, monthly) =
            (spending.spend(scope), spending.month_spend(scope), self.limits(scope).monthly);
        let rest_of_today = Money(course.rest_of_today as u64);
        let within_limit =
            headroom.budget.map_or(rest_of_today, |budget| rest_of_today.min(budget - headroom.spend.committed()));
        let runs_out = self.pacers.scopes.get(scope).filter(|_| within_limit < rest_of_today).map(|pacer| {
            let (part, demand) =
                (within_limit.usd() / rest_of_today.usd(), pacer.demand(self.book.now()).nanos.iter().sum());
            pacer.outlook.when_come(part, demand, self.wall, spending.today().ends)
        });
        Figures {
            throttle: headroom.throttle,
            limit: headroom.budget,
            spend,
            state: self.budget_state(scope),
            expected_cost: self.expected_cost(scope),
            pacing: pace.factor(Class::Paced),
            forecast: spend.billed() + spend.reserved + rest_of_today,
            runs_out,
            month_limit: monthly,
            month_spend,
            month_assumed: monthly.map(|monthly| spending.assumed(monthly)).unwrap_or_default(),
            month_forecast: month_spend.billed()
                + month_spend.reserved
                + within_limit
                + Money(course.later_days as u64),
        }
    }
}
