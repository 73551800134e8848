//! The controller's figures: for the status, and to and from a fleet's ledger.

use super::config::Limits;
use super::gate::Gate;
use super::money::Money;
use super::pacing::{Class, Demand, Pace, Pacer, Peers};
use super::usage::Spend;
use crate::name::Name;
use crate::time::{Day, Wall};

/// One scope today, across the fleet if there is one.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Figures {
    pub limits: Limits,
    pub spend: Spend,
    pub expected_cost: Option<Money>,
    /// The factor on paced rates.
    pub pacing: f64,
    /// Spend by midnight at the present traffic, pacing and throttle, were there no budget to stop it.
    pub forecast: Money,
}

/// This process's part in one scope, as it tells the ledger.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Contribution {
    /// `None` for the overall limits.
    pub scope: Option<Name>,
    pub limits: Limits,
    pub spend: Spend,
    pub demand: Demand,
    /// Its proposal for the fleet's factor.
    pub pace: Pace,
}

impl Gate {
    fn expected_cost(&self, scope: Option<&Name>) -> Option<Money> {
        match scope {
            Some(scope) => self.book.expected_cost(scope, &self.config),
            None => self.book.overall.price.learned().or(self.config.cost_estimate),
        }
    }

    fn pacer(&self, scope: Option<&Name>) -> Option<&Pacer> {
        scope.map_or(Some(&self.overall), |scope| self.apps.get(scope))
    }

    fn proposed_pace(&self, scope: Option<&Name>) -> Pace {
        let headroom = self.headroom(scope, self.expected_cost(scope).unwrap_or_default());
        let pacer = self.pacer(scope).filter(|_| self.config.pacing);
        pacer.map_or(Pace::FULL, |pacer| pacer.work_out(&headroom, self.book.now()))
    }

    pub fn figures(&self, scope: Option<&Name>) -> Figures {
        let expected_cost = self.expected_cost(scope);
        let headroom = self.headroom(scope, expected_cost.unwrap_or_default());
        let pacer = self.pacer(scope);
        let pace = pacer.and_then(|pacer| pacer.peers.pace).unwrap_or_else(|| self.proposed_pace(scope));
        let demand = pacer.map(|pacer| pacer.own_demand(self.book.now()).plus(pacer.peers.demand)).unwrap_or_default();
        let paced = |each: [f64; 2]| each[0] * pace.0[0] + each[1] * pace.0[1];
        let slots_a_second = headroom.limits.throttle.map_or(f64::INFINITY, |throttle| f64::from(throttle) / 60.0);
        let nanos_a_second = paced(demand.nanos) * (slots_a_second / paced(demand.slots)).min(1.0);
        let overall = if scope.is_some() { self.figures(None).pacing } else { 1.0 };
        Figures {
            limits: headroom.limits,
            spend: headroom.spend,
            expected_cost,
            pacing: pace.factor(Class::Paced).min(overall),
            forecast: headroom.spend.committed() + Money((nanos_a_second * headroom.seconds_left) as u64),
        }
    }

    /// The overall scope first, then each known app that has limits of its own.
    pub fn contributions(&self) -> Vec<Contribution> {
        let now = self.book.now();
        let apps = self.book.apps.iter().filter(|(app, _)| self.config.app_limits(app).is_some());
        let scopes = [(None, &self.book.overall)].into_iter().chain(apps.map(|(app, usage)| (Some(app), usage)));
        scopes
            .map(|(scope, usage)| Contribution {
                scope: scope.cloned(),
                limits: self.limits(scope),
                spend: usage.spend,
                demand: self.pacer(scope).map(|pacer| pacer.own_demand(now)).unwrap_or_default(),
                pace: self.proposed_pace(scope),
            })
            .collect()
    }

    /// From now on the day follows a clock that is this many milliseconds ahead of ours.
    pub fn follow_clock(&mut self, skew: i64, wall: Wall) {
        self.skew = skew;
        // Our own clock may have passed a midnight that the ledger's has not.
        self.book.day = self.book.day.min(Wall(wall.0.saturating_add_signed(skew)).day());
    }

    pub fn set_peers(&mut self, scope: Option<Name>, day: Day, peers: Peers) {
        if day == self.book.day {
            let pacer = scope.map_or(&mut self.overall, |scope| self.apps.entry(scope).or_default());
            pacer.peers = Peers { pace: peers.pace.filter(|_| self.config.pacing), ..peers };
        }
    }
}
