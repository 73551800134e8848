//! What a replica's controller tells a fleet's ledger, and what it takes from it.

use std::ops::RangeInclusive;

use super::book::Change;
use super::gate::Gate;
use super::money::Money;
use super::pacing::{Demand, Pace, Peers};
use super::shape::{Asked, HOURS_KEPT, Hour, HourAsked};
use super::spending::{DAYS_KEPT, FleetPage};
use super::usage::Spend;
use super::versions::Mix;
use crate::name::Name;
use crate::time::{Day, Wall};

/// This process's part in one scope, as it tells the ledger in every round.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Contribution {
    /// `None` for the overall limits.
    pub scope: Option<Name>,
    pub throttle: Option<u32>,
    /// What the whole fleet may spend under today's date.
    pub budget: Option<Money>,
    pub spend: Spend,
    pub demand: Demand,
    /// Its proposal for the fleet's factor.
    pub pace: Pace,
    /// The running hour, and what it has asked for in that.
    pub asked: (Hour, Asked),
    pub mix: Mix,
}

/// What a fleet must remember for longer than its replicas live. Two of them merge, in any order, to the same.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Past {
    pub days: Vec<FleetPage>,
    pub hours: Vec<(Hour, HourAsked)>,
}

/// The days and hours of one exchange of the [`Past`]. Each range ends with the running one.
#[derive(Debug, Clone)]
pub(crate) struct Reach {
    pub days: RangeInclusive<Day>,
    pub hours: RangeInclusive<Hour>,
}

impl Gate {
    /// The overall scope first, then in order each known app that is `wanted`.
    pub fn contributions(&self, wanted: impl Fn(&Name) -> bool) -> Vec<Contribution> {
        let (now, spending) = (self.book.now(), &self.book.spending);
        let contribution = |scope: Option<&Name>| {
            let (headroom, pacer) = (self.headroom(scope, Money::ZERO), self.pacers.scopes.get(scope));
            Contribution {
                scope: scope.cloned(),
                throttle: headroom.throttle,
                budget: headroom.budget.map(|budget| budget - spending.carried(scope)),
                spend: spending.line(self.book.day(), scope).own,
                demand: pacer.map(|pacer| pacer.own_demand(now)).unwrap_or_default(),
                pace: self.proposed_pace(scope),
                asked: (self.pacers.hour, pacer.map(|pacer| pacer.own_asked_this_hour()).unwrap_or_default()),
                mix: pacer.map(|pacer| pacer.versions.mix()).unwrap_or_default(),
            }
        };
        [None].into_iter().chain(self.book.apps.keys().filter(|app| wanted(app)).map(Some)).map(contribution).collect()
    }

    /// From now on the day follows a clock that is this many milliseconds ahead of ours.
    pub fn follow_clock(&mut self, skew: i64) {
        self.skew = Some(skew);
    }

    /// Takes in the other replicas' rows of a day, as they were when the ledger's clock showed `heard`.
    pub fn hear_spend(&mut self, scope: Option<&Name>, day: Day, others: Spend, heard: Wall) {
        if self.book.spending.hear_others(day, scope, others, heard) {
            self.unlogged_days.insert(day);
        }
    }

    pub fn set_peers(&mut self, scope: Option<&Name>, hour: Hour, peers: Peers) {
        let pace = peers.pace.filter(|_| self.config.pacing);
        let asked = if hour == self.pacers.hour { peers.asked } else { Asked::default() };
        self.pacer(scope).peers = Peers { pace, asked, ..peers };
    }

    /// Another replica has decided a record of this app.
    pub fn hear_of_app(&mut self, app: Option<&Name>) {
        let scope = self.book.scope(app, &self.config);
        self.list_app(&scope);
    }

    /// This replica's own spend on a day, for each scope that the day lists.
    pub fn own_spend(&self, day: Day) -> Vec<(Option<Name>, Spend)> {
        let lines = self.book.spending.pages().get(&day).into_iter().flat_map(|page| page.lines.iter());
        lines.map(|(scope, line)| (scope.cloned(), line.own)).collect()
    }

    /// All that a fleet shares, or only what may still change.
    pub fn reach(&self, whole: bool) -> Reach {
        let (days, hours) = if whole { (DAYS_KEPT - 1, HOURS_KEPT - 1) } else { (1, 1) };
        let (day, hour) = (self.book.day(), self.pacers.hour);
        Reach { days: day.saturating_sub(days)..=day, hours: hour.saturating_sub(hours)..=hour }
    }

    pub fn take_past(&mut self, theirs: Past, reach: &Reach) {
        for page in theirs.days.iter().filter(|page| reach.days.contains(&page.day)) {
            if self.book.spending.merge(page) {
                self.unlogged_days.insert(page.day);
            }
            if page.day == self.book.day() {
                page.lines.apps.keys().for_each(|app| _ = self.book.scope(Some(app), &self.config));
            }
        }
        let mut has_learned = false;
        for (hour, asked) in theirs.hours.into_iter().filter(|(hour, _)| reach.hours.contains(hour)) {
            has_learned |= self.learn_hour(hour, asked) && hour < self.pacers.hour;
        }
        if has_learned {
            self.look_ahead();
        }
    }

    /// What this replica knows. The others' spend changes in every round, so storage gets it only here.
    pub fn past(&mut self, reach: &Reach) -> Past {
        for day in std::mem::take(&mut self.unlogged_days) {
            self.book.spending.fleet_page(day).into_iter().for_each(|page| self.change(Change::Heard(page)));
        }
        self.learn();
        Past {
            days: reach.days.clone().filter_map(|day| self.book.spending.fleet_page(day)).collect(),
            hours: self
                .book
                .shape
                .hours
                .range(reach.hours.clone())
                .map(|(hour, asked)| (*hour, asked.clone()))
                .collect(),
        }
    }
}
