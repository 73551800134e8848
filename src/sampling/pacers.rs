//! Joins the pacers of all scopes: counts each record's demand, learns the day's shape from it, and gives its factor.

use super::book::Change;
use super::fair::{Appetite, Division, Factors, Portion};
use super::gate::Gate;
use super::money::Money;
use super::pacing::{Class, Demand, Pace, Pacer, Pinned};
use super::scopes::ByScope;
use super::shape::{self, HOURS_KEPT, Hour, HourAsked};
use super::today::{DISORDER, UNBROKEN};
use super::versions::VersionId;
use crate::name::Name;
use crate::time::{DAY, HOUR, Millis, SECOND, Steady, Wall};

/// How often the running hour's demand goes into the book, and so how much of it a crash can lose.
const LEARN_EVERY: Millis = 10 * SECOND;

#[derive(Default)]
pub(super) struct Pacers {
    pub scopes: ByScope<Pacer>,
    /// The hour that they are counting.
    pub hour: Hour,
    /// This process's first reading of the clock.
    started: Option<Wall>,
    learned_at: Steady,
    /// With fair shares, of the budget and of the throttle.
    divisions: Option<Pinned<[Division; 2]>>,
}

/// One record's part in the demand.
pub(super) struct Wish<'a> {
    pub scope: &'a Name,
    pub version: Option<&'a Name>,
    pub class: Class,
    /// Its configured rate.
    pub rate: f64,
    pub demand: Demand,
    pub cost: Money,
}

impl Gate {
    /// Moves on to the hour that the clock shows. `last` is its reading before.
    pub(super) fn follow_hour(&mut self, last: Wall) {
        let (hour, started) = (shape::hour_of(self.wall), self.pacers.started);
        let is_disorder = shape::hour_of(Wall(self.wall.0.saturating_add(DISORDER))) == self.pacers.hour;
        if started.is_some() && (hour == self.pacers.hour || is_disorder) {
            if self.book.now() >= self.pacers.learned_at + LEARN_EVERY {
                self.learn();
            }
            return;
        }
        self.learn();
        let started = *self.pacers.started.get_or_insert(self.wall);
        // Time that passed while the service was down, or in a leap of its clock, says nothing of the traffic.
        let since = match self.wall.0.saturating_sub(last.0) {
            ..=UNBROKEN => last,
            gap if gap <= DAY + HOUR || self.is_unbroken => last.max(started),
            _ => self.wall,
        };
        for passed in
            (shape::hour_of(since).saturating_add(1)..=hour).rev().take(HOURS_KEPT as usize).collect::<Vec<_>>()
        {
            self.learn_hour(passed, HourAsked { watched: true, ..HourAsked::default() });
        }
        self.pacers.hour = hour;
        for (scope, pacer) in self.pacers.scopes.iter_mut() {
            pacer.begin_hour(self.book.shape.asked(hour, scope));
        }
        self.look_ahead();
    }

    /// Puts the running hour's demand into the book.
    pub(super) fn learn(&mut self) {
        let hour = self.pacers.hour;
        let asked = self.pacers.scopes.iter().map(|(scope, pacer)| (scope, pacer.asked_this_hour()));
        let news = asked.filter(|(scope, asked)| *asked != self.book.shape.asked(hour, *scope));
        let asked = news.map(|(scope, asked)| (scope.cloned(), asked)).collect();
        self.learn_hour(hour, HourAsked { watched: false, asked });
        self.pacers.learned_at = self.book.now();
    }

    /// Returns whether it was news.
    pub(super) fn learn_hour(&mut self, hour: Hour, asked: HourAsked) -> bool {
        let is_news = self.book.shape.lacks(hour, &asked);
        if is_news {
            self.change(Change::Asked { hour, asked });
        }
        is_news
    }

    /// For when the hour, the day or what is known of earlier ones has changed.
    pub(super) fn look_ahead(&mut self) {
        let (book, hour) = (&self.book, self.pacers.hour);
        for (scope, pacer) in self.pacers.scopes.iter_mut() {
            pacer.expect(book.shape.outlook(scope, book.spending.today(), hour, &self.config.calendar));
        }
        self.pacers.divisions = None;
    }

    pub(super) fn pacer(&mut self, scope: Option<&Name>) -> &mut Pacer {
        let (book, Pacers { scopes, hour, .. }) = (&self.book, &mut self.pacers);
        let Some(app) = scope else { return &mut scopes.overall };
        scopes.apps.entry(app.clone()).or_insert_with(|| {
            let mut pacer = Pacer::default();
            pacer.begin_hour(book.shape.asked(*hour, scope));
            pacer.expect(book.shape.outlook(scope, book.spending.today(), *hour, &self.config.calendar));
            pacer
        })
    }

    /// Counts one record's demand, and returns the pacing that applies to it.
    pub(super) fn observe(&mut self, wish: &Wish<'_>) -> Pace {
        let Wish { scope, class, rate, demand, cost, .. } = *wish;
        let (now, day, pacing) = (self.book.now(), self.book.day(), self.config.pacing);
        // One wild report may be all of a young price, and must not be taken for the day's shape.
        let teaches =
            cost > Money::ZERO && (self.config.cost_estimate.is_some() || self.book.overall.price.is_trusted());
        let own = self.config.app_limits(scope).map(|_| self.headroom(Some(scope), cost));
        let overall = pacing.then(|| self.headroom(None, cost));

        let pacer = self.pacer(Some(scope));
        pacer.add(class, rate, demand, teaches, now);
        let own_pace = own.filter(|_| pacing).map_or(Pace::FULL, |own| pacer.pace(&own, now));
        if pacer.listed_on.replace(day) != Some(day) {
            self.list_app(scope);
        }

        // What an app's own limits hold back is no demand on the rest.
        let pacer = &mut self.pacers.scopes.overall;
        let passed_on = match (own, &overall) {
            (Some(own), _) if own.is_exhausted() => 0.0,
            (Some(_), Some(overall)) => {
                let (own, overall) = (own_pace.factor(class), pacer.pace(overall, now).factor(class));
                if own < overall { own / overall } else { 1.0 }
            }
            _ => 1.0,
        };
        pacer.add(class, rate * passed_on, demand.times(passed_on), teaches, now);
        let Some(overall) = overall else { return Pace::FULL };
        let mut pace = own_pace.min(pacer.pace(&overall, now));
        if self.config.fair {
            pace.0[Class::Paced as usize] = self.fair_factor(wish, own_pace);
        }
        pace
    }

    fn fair_factor(&mut self, wish: &Wish<'_>, own: Pace) -> f64 {
        let (now, scope) = (self.book.now(), Some(wish.scope));
        let version = VersionId::of(wish.version.map(|name| &**name));
        let overall = &self.pacers.scopes.overall;
        let (divisions, divided_at) = match self.pacers.divisions.as_ref().filter(|pinned| overall.keeps(pinned, now)) {
            Some(pinned) => (pinned.value, pinned.at),
            None => {
                let divisions = self.divide();
                self.pacers.divisions = Some(overall.pin(divisions, now));
                (divisions, now)
            }
        };
        let pacer = self.pacer(scope);
        if wish.class == Class::Paced && wish.rate > 0.0 {
            pacer.versions.add(version, wish.rate, now);
        }
        if let Some(pinned) =
            pacer.factors.as_ref().filter(|pinned| pinned.at >= divided_at && pacer.keeps(pinned, now))
        {
            return pinned.value.get(version);
        }
        let portion = self.portion(wish.scope, &divisions, own);
        let pacer = self.pacer(scope);
        let factors = Factors::of(portion, &pacer.mix(now));
        let factor = factors.get(version);
        pacer.factors = Some(pacer.pin(factors, now));
        factor
    }

    /// What an app asks of the budget and of the throttle.
    fn appetites(&self, app: &Name, pacer: &Pacer, own: Pace) -> [Appetite; 2] {
        const PACED: usize = Class::Paced as usize;
        let (headroom, most) =
            (self.headroom(Some(app), self.expected_cost(Some(app)).unwrap_or_default()), own.0[PACED]);
        let demand = pacer.demand(self.book.now());
        let to_come = pacer.to_come(&headroom, demand)[PACED];
        let most = if headroom.is_exhausted() { 0.0 } else { most };
        let slots = demand.slots[PACED];
        [
            Appetite { volume: pacer.asked_today()[PACED] + to_come, to_come, most },
            Appetite { volume: slots, to_come: slots, most },
        ]
    }

    pub(super) fn divide(&self) -> [Division; 2] {
        let now = self.book.now();
        let apps = self.pacers.scopes.apps.iter();
        let appetites = Vec::from_iter(apps.map(|(app, pacer)| self.appetites(app, pacer, self.own_pace(Some(app)))));
        let headroom = self.headroom(None, self.expected_cost(None).unwrap_or_default());
        let even = self.pacers.scopes.overall.for_each_limit(&headroom.unless_exhausted(), now);
        [0, 1].map(|limit| {
            Division::of(&Vec::from_iter(appetites.iter().map(|app| app[limit])), even[limit].factor(Class::Paced))
        })
    }

    /// The least that the overall limits and its own give an app.
    pub(super) fn portion(&self, app: &Name, divisions: &[Division; 2], own: Pace) -> Portion {
        let appetites = self.pacers.scopes.apps.get(app).map(|pacer| self.appetites(app, pacer, own));
        let [budget, throttle] =
            [0, 1].map(|limit| divisions[limit].portion(appetites.map_or(0.0, |all| all[limit].volume)));
        let least = if throttle.factor < budget.factor { throttle } else { budget };
        Portion { factor: least.factor.min(own.factor(Class::Paced)), ..least }
    }
}
