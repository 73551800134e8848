//! Pacing: the factor that lowers rates until demand fits what the limits allow.

use super::fair::Factors;
use super::late::LateUsage;
use super::money::Money;
use super::shape::{Asked, Outlook, Present};
use super::usage::Spend;
use super::verdict::Cause;
use super::versions::{Mix, Versions};
use crate::time::{DAY, Day, SECOND, Steady, Wall};

/// Demand is averaged over about this many seconds, which is how fast pacing follows a surge.
const DECAY_SECONDS: f64 = 60.0;
/// The first few records say little about a rate, so they are spread over at least this long.
const LEAST_SECONDS: f64 = 10.0;
/// With fewer evaluations than this wanted in that time, demand for money is averaged over this many instead.
/// Otherwise each rare record would look like a surge beside a small budget.
const LEAST_EVALUATIONS: f64 = 5.0;
/// Rules with `paced: false` may take this much of the allowance before they give way.
const UNPACED_SHARE: f64 = 0.8;
/// However quiet an hour is beside those to come, it may spend at this part of the day's even pace.
const FLOOR: f64 = 0.2;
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

/// What the rest of a fleet adds to one scope's demand.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Peers {
    /// Each second.
    pub demand: Demand,
    /// In the running hour.
    pub asked: Asked,
    pub mix: Mix,
    /// The one factor that the ledger holds for all replicas.
    pub pace: Option<Pace>,
}

/// Where one scope stands against its limits.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Headroom {
    pub throttle: Option<u32>,
    /// The most that today may spend.
    pub budget: Option<Money>,
    pub spend: Spend,
    pub next_cost: Money,
    pub wall: Wall,
    /// Until the budget's day ends.
    pub seconds_left: f64,
}

impl Headroom {
    pub fn is_exhausted(&self) -> bool {
        self.budget.is_some_and(|budget| !self.spend.has_room(self.next_cost, budget))
    }

    pub fn budget_refusal(&self, of_app: bool) -> Option<Cause> {
        let (limit, Spend { spent, reserved, .. }) = (self.budget?, self.spend);
        self.is_exhausted().then_some(Cause::Budget { of_app, spent, reserved, needed: self.next_cost, limit })
    }

    /// With the budget gone, records should say `over_budget`, not that they were paced to nothing.
    pub fn unless_exhausted(self) -> Self {
        Self { budget: self.budget.filter(|_| !self.is_exhausted()), ..self }
    }
}

/// Measures one scope's demand, and fits it to that scope's limits.
#[derive(Debug, Clone, Default)]
pub(super) struct Pacer {
    first: Option<Steady>,
    latest: Steady,
    decayed: Demand,
    trickles: [Trickle; 2],
    /// What the book had for the running hour when this began to count it, and what it has counted since.
    asked_before: Asked,
    asked: Asked,
    pub outlook: Outlook,
    /// With whether the budget was exhausted.
    pinned: Option<Pinned<(Pace, bool)>>,
    pub peers: Peers,
    /// The latest day that lists its app.
    pub listed_on: Option<Day>,
    pub taken_late: LateUsage,
    /// For fair shares.
    pub versions: Versions,
    pub factors: Option<Pinned<Factors>>,
}

/// One class's demand for money, over its last few evaluations however long they took.
#[derive(Debug, Clone, Copy, Default)]
struct Trickle {
    nanos: f64,
    seconds: f64,
    /// Evaluations wanted, decayed with time.
    lately: f64,
}

/// A factor that holds for many records is worked out once, and lets them share one verdict in memory.
#[derive(Debug, Clone, Copy)]
pub(super) struct Pinned<T> {
    pub value: T,
    pub at: Steady,
    decayed: Demand,
}

impl Pacer {
    /// Counts one record, which wants `evaluations`: its rate. If it `teaches`, it is part of the day's shape too.
    pub fn add(&mut self, class: Class, evaluations: f64, demand: Demand, teaches: bool, now: Steady) {
        self.asked[class as usize] += if teaches { demand.nanos[class as usize] } else { 0.0 };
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

    /// The whole fleet's demand a second.
    pub fn demand(&self, now: Steady) -> Demand {
        self.own_demand(now).plus(self.peers.demand)
    }

    pub fn begin_hour(&mut self, asked_before: Asked) {
        (self.asked_before, self.asked, self.peers.asked) = (asked_before, Asked::default(), Asked::default());
    }

    pub fn expect(&mut self, outlook: Outlook) {
        (self.outlook, self.pinned, self.factors) = (outlook, None, None);
    }

    pub fn own_asked_this_hour(&self) -> Asked {
        self.asked
    }

    /// In a fleet, what was asked before this process began to count is in the other replicas' figures too.
    pub fn asked_this_hour(&self) -> Asked {
        [0, 1].map(|class| self.asked[class] + self.asked_before[class].max(self.peers.asked[class]))
    }

    pub fn asked_today(&self) -> Asked {
        [0, 1].map(|class| self.outlook.asked_earlier(class) + self.asked_this_hour()[class])
    }

    /// What is expected to be asked for until midnight.
    pub fn to_come(&self, headroom: &Headroom, demand: Demand) -> Asked {
        let (Headroom { wall, seconds_left, .. }, asked) = (*headroom, self.asked_this_hour());
        [0, 1].map(|class| {
            let present = Present { wall, seconds_left, demand: demand.nanos[class], asked_this_hour: asked[class] };
            self.outlook.to_come(class, present)
        })
    }

    /// The whole fleet's.
    pub fn mix(&self, now: Steady) -> Mix {
        let (own, paced) = (self.versions.mix(), |demand: Demand| demand.slots[Class::Paced as usize]);
        if self.peers.mix == Mix::default() {
            return own;
        }
        Mix::joined([(&own, paced(self.own_demand(now))), (&self.peers.mix, paced(self.peers.demand))])
    }

    pub fn pin<T>(&self, value: T, now: Steady) -> Pinned<T> {
        Pinned { value, at: now, decayed: self.decayed }
    }

    pub fn keeps<T>(&self, pinned: &Pinned<T>, now: Steady) -> bool {
        now < pinned.at + SECOND && !self.decayed.outgrows(pinned.decayed)
    }

    /// The factor in force.
    pub fn pace(&mut self, headroom: &Headroom, now: Steady) -> Pace {
        let exhausted = headroom.is_exhausted();
        if let Some(shared) = self.peers.pace.filter(|_| !exhausted) {
            return shared;
        }
        if let Some(pinned) = self.pinned.filter(|pinned| pinned.value.1 == exhausted && self.keeps(pinned, now)) {
            return pinned.value.0;
        }
        let pace = self.work_out(&headroom.unless_exhausted(), now);
        self.pinned = Some(self.pin((pace, exhausted), now));
        pace
    }

    pub fn work_out(&self, headroom: &Headroom, now: Steady) -> Pace {
        let [for_budget, for_throttle] = self.for_each_limit(headroom, now);
        for_budget.min(for_throttle)
    }

    /// For the budget, and for the throttle.
    pub fn for_each_limit(&self, headroom: &Headroom, now: Steady) -> [Pace; 2] {
        let demand = self.demand(now);
        let for_budget = headroom.budget.map_or(Pace::FULL, |budget| {
            let left = (budget - headroom.spend.committed()).max(headroom.next_cost);
            let allowance = left.0 as f64 / headroom.seconds_left;
            // As a part of the allowance, which after a surge may be all that there is.
            let floor = (FLOOR * budget.0 as f64 / (DAY / SECOND) as f64 / allowance).min(1.0);
            let to_come = self.to_come(headroom, demand);
            Pace::fitting(
                allowance,
                [0, 1].map(|class| (to_come[class] / headroom.seconds_left).min(demand.nanos[class] / floor)),
            )
        });
        let for_throttle = headroom.throttle.map_or(Pace::FULL, |throttle| {
            // Aim at λ a minute where λ + 3√λ is the throttle, so that chance seldom reaches it.
            let root = ((9.0 + 4.0 * f64::from(throttle)).sqrt() - 3.0) / 2.0;
            Pace::fitting(root * root / 60.0, demand.slots)
        });
        [for_budget, for_throttle]
    }
}
