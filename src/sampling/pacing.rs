//! Pacing: the factor that lowers rates until demand fits what the limits allow.

use super::config::Limits;
use super::money::Money;
use super::usage::Spend;
use crate::time::{DAY, Day, Millis, SECOND, Steady, Wall};

/// Demand is averaged over about this many seconds, which is how fast pacing follows a surge.
const DECAY_SECONDS: f64 = 60.0;
/// The first few records say little about a rate, so they are spread over at least this long.
const LEAST_SECONDS: f64 = 10.0;
/// With fewer evaluations than this wanted in that time, demand for money is averaged over this many instead.
/// Otherwise each rare record would look like a surge beside a small budget.
const LEAST_EVALUATIONS: f64 = 5.0;
/// Rules with `paced: false` may take this much of the allowance before they give way.
const UNPACED_SHARE: f64 = 0.8;
/// The factor is worked out again after a second, or when demand has grown by this ratio.
const REGROWTH: f64 = 1.05;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Class {
    Paced,
    Unpaced,
}

/// The factors for paced and for unpaced rules.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Pace(pub [f64; 2]);

impl Pace {
    pub const FULL: Self = Self([1.0; 2]);

    /// For factors from storage or another replica: one that is not between 0 and 1 lowers nothing.
    pub fn checked(factors: [f64; 2]) -> Self {
        Self(factors.map(|factor| if (0.0..=1.0).contains(&factor) { factor } else { 1.0 }))
    }

    pub fn factor(self, class: Class) -> f64 {
        self.0[class as usize]
    }

    pub fn min(self, other: Self) -> Self {
        Self([self.0[0].min(other.0[0]), self.0[1].min(other.0[1])])
    }

    pub(super) fn fitting(allowance: f64, [paced, unpaced]: [f64; 2]) -> Self {
        // Rounding can leave a hair less than nothing for a class that wants nothing.
        let fit = |allowed: f64, wanted: f64| if wanted > allowed.max(0.0) { allowed.max(0.0) / wanted } else { 1.0 };
        let unpaced_factor = fit((allowance * UNPACED_SHARE).max(allowance - paced), unpaced);
        Self([fit(allowance - unpaced * unpaced_factor, paced), unpaced_factor])
    }
}

/// What the configured rates would take, for each class.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Demand {
    pub slots: [f64; 2],
    pub nanos: [f64; 2],
}

impl Demand {
    pub fn of(class: Class, slots: f64, nanos: f64) -> Self {
        let mut demand = Self::default();
        demand.slots[class as usize] = slots;
        demand.nanos[class as usize] = nanos;
        demand
    }

    pub fn plus(self, other: Self) -> Self {
        let add = |a: [f64; 2], b: [f64; 2]| [a[0] + b[0], a[1] + b[1]];
        Self { slots: add(self.slots, other.slots), nanos: add(self.nanos, other.nanos) }
    }

    pub fn times(self, factor: f64) -> Self {
        Self { slots: self.slots.map(|each| each * factor), nanos: self.nanos.map(|each| each * factor) }
    }

    fn outgrows(self, earlier: Self) -> bool {
        let mut pairs = self.slots.iter().chain(&self.nanos).zip(earlier.slots.iter().chain(&earlier.nanos));
        pairs.any(|(now, then)| *now > then * REGROWTH)
    }
}

/// What the rest of a fleet adds to one scope.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Peers {
    pub spend: Spend,
    /// Each second.
    pub demand: Demand,
    /// The one factor that the ledger holds for all replicas.
    pub pace: Option<Pace>,
}

/// Where one scope stands against its limits.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Headroom {
    pub limits: Limits,
    pub spend: Spend,
    pub next_cost: Money,
    /// Until the budget's day ends.
    pub seconds_left: f64,
}

impl Headroom {
    pub fn is_exhausted(&self) -> bool {
        self.limits.budget.is_some_and(|budget| !self.spend.has_room(self.next_cost, budget))
    }
}

/// A clock that is set back over midnight has not gone back to yesterday's budget, so this may exceed a day.
pub(crate) fn seconds_left(day: Day, wall: Wall) -> f64 {
    ((Millis::from(day) + 1) * DAY).saturating_sub(wall.0).max(1) as f64 / SECOND as f64
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Pacer {
    first: Option<Steady>,
    latest: Steady,
    decayed: Demand,
    trickles: [Trickle; 2],
    /// A factor that holds for many records lets them share one verdict in memory.
    pinned: Option<Pinned>,
    pub peers: Peers,
}

/// One class's demand for money, over its last few evaluations however long they took.
#[derive(Debug, Clone, Copy, Default)]
struct Trickle {
    nanos: f64,
    seconds: f64,
    /// Evaluations wanted, decayed with time.
    lately: f64,
}

#[derive(Debug, Clone, Copy)]
struct Pinned {
    pace: Pace,
    at: Steady,
    decayed: Demand,
    exhausted: bool,
}

impl Pacer {
    /// Counts one record, which wants `evaluations`: its rate.
    pub fn add(&mut self, class: Class, evaluations: f64, demand: Demand, now: Steady) {
        let (gap, decay) = self.since_latest(now);
        self.first.get_or_insert(now);
        self.latest = now;
        self.decayed = self.decayed.times(decay).plus(demand);
        for trickle in &mut self.trickles {
            trickle.seconds += gap;
            trickle.lately *= decay;
        }
        let (trickle, kept) = (&mut self.trickles[class as usize], 1.0 - evaluations / LEAST_EVALUATIONS);
        trickle.nanos = (trickle.nanos + demand.nanos[class as usize]) * kept;
        trickle.seconds *= kept;
        trickle.lately += evaluations;
    }

    /// The seconds since the latest record, and how much of its demand they leave.
    fn since_latest(&self, now: Steady) -> (f64, f64) {
        if self.first.is_none() || now <= self.latest {
            return (0.0, 1.0);
        }
        let gap = now.since(self.latest) as f64 / SECOND as f64;
        (gap, (-gap / DECAY_SECONDS).exp())
    }

    /// This process's demand a second, corrected for how briefly it has been watching.
    pub fn own_demand(&self, now: Steady) -> Demand {
        let watched = (now.since(self.first.unwrap_or(now)) as f64 / SECOND as f64).max(LEAST_SECONDS);
        let (gap, decay) = self.since_latest(now);
        let mut demand = self.decayed.times(decay / (DECAY_SECONDS * (1.0 - (-watched / DECAY_SECONDS).exp())));
        for (nanos, trickle) in demand.nanos.iter_mut().zip(self.trickles) {
            if trickle.lately * decay < LEAST_EVALUATIONS {
                *nanos = trickle.nanos / (trickle.seconds + gap).max(LEAST_SECONDS);
            }
        }
        demand
    }

    /// The factor in force.
    pub fn pace(&mut self, headroom: &Headroom, now: Steady) -> Pace {
        let exhausted = headroom.is_exhausted();
        if let Some(shared) = self.peers.pace.filter(|_| !exhausted) {
            return shared;
        }
        let fresh = |pinned: &Pinned| {
            now < pinned.at + SECOND && pinned.exhausted == exhausted && !self.decayed.outgrows(pinned.decayed)
        };
        if let Some(pinned) = self.pinned.filter(fresh) {
            return pinned.pace;
        }
        // With the budget gone, records should say `over_budget`, not that they were paced to nothing.
        let limits = Limits { budget: headroom.limits.budget.filter(|_| !exhausted), ..headroom.limits };
        let pace = self.work_out(&Headroom { limits, ..*headroom }, now);
        self.pinned = Some(Pinned { pace, at: now, decayed: self.decayed, exhausted });
        pace
    }

    pub fn work_out(&self, headroom: &Headroom, now: Steady) -> Pace {
        let demand = self.own_demand(now).plus(self.peers.demand);
        let for_budget = headroom.limits.budget.map_or(Pace::FULL, |budget| {
            let left = (budget - headroom.spend.committed()).max(headroom.next_cost);
            Pace::fitting(left.0 as f64 / headroom.seconds_left, demand.nanos)
        });
        let for_throttle = headroom.limits.throttle.map_or(Pace::FULL, |throttle| {
            // Aim at λ a minute where λ + 3√λ is the throttle, so that chance seldom reaches it.
            let root = ((9.0 + 4.0 * f64::from(throttle)).sqrt() - 3.0) / 2.0;
            Pace::fitting(root * root / 60.0, demand.slots)
        });
        for_budget.min(for_throttle)
    }
}
