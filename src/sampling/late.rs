//! A second look at a skipped record: whether a rule now wants it, and what it may take of the limits.

use std::sync::Arc;

use super::account::RecordId;
use super::config::SamplingConfig;
use super::gate::{Gate, Sampled, Ticket};
use super::money::Money;
use super::pacers::Wish;
use super::pacing::{Class, Demand};
use super::rules::{Facts, Match, Rating};
use super::usage::Usage;
use super::verdict::{Cause, EvalDecisionReason, Verdict};
use crate::name::Name;
use crate::time::{DAY, Day, SECOND};

/// Without pacing, late choices get what first decisions will not need. Where those would use up a limit in any case,
/// late choices may still have this part of it.
const SHARE_OF_A_FULL_LIMIT: f64 = 0.1;
/// And where a budget would only just last, this part: half an hour's worth.
const SHARE_OF_A_TIGHT_BUDGET: f64 = 0.02;
/// The day's demand may be this many times what is expected: at the least, and with the night's traffic to go by.
const DOUBT: (f64, f64) = (1.25, 5.0);

/// What went before a second look.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Late {
    pub first: Verdict,
    pub seconds_after: u32,
    /// It was skipped to leave the rest of a limit for first decisions.
    pub gave_way: bool,
}

/// A skipped record whose draw is under the rate that it now has.
pub(crate) struct SecondLook<'a> {
    pub record: RecordId,
    pub app: Option<&'a Name>,
    pub version: Option<&'a Name>,
    pub draw: f64,
    pub rating: Rating<'a>,
    pub evaluators: u8,
    pub late: Late,
}

/// What this process's late choices have taken of one scope's limits.
#[derive(Debug, Clone, Default)]
pub(super) struct LateUsage {
    usage: Usage,
    day: Day,
    money: Money,
}

impl Verdict {
    /// The one that the record had before any second look.
    pub fn first(&self) -> &Self {
        self.late.as_ref().map_or(self, |late| &late.first)
    }
}

impl Rating<'_> {
    /// Whether it is another rule's, and gives more. Pacing would lower a paced rule as it lowered the earlier one.
    pub fn raises(&self, earlier: &Verdict) -> bool {
        let asked_before = earlier.configured_rate.filter(|_| self.paced).unwrap_or(0.0);
        self.rule != earlier.rule.as_deref() && self.rate > earlier.rate.max(asked_before)
    }
}

impl Match {
    /// Whether it goes on holding, whatever else becomes known.
    fn is_lasting(&self) -> bool {
        let asks_for_absence = [self.error, self.llm, self.generation].contains(&Some(false));
        !asks_for_absence
            && self.not.as_deref().is_none_or(Self::asks_app_alone)
            && self.any.iter().all(Self::is_lasting)
    }

    fn asks_about(&self, news: &Facts<'_>) -> bool {
        self.levels().any(|level| {
            news.error && level.error.is_some() || level.tests().any(|test| news.passed_tests.contains(&test.id))
        })
    }
}

impl SamplingConfig {
    /// Whether more facts could raise the rate of a skipped record above its draw.
    pub(crate) fn could_choose_late(&self, facts: &Facts<'_>, draw: f64, earlier: &Verdict) -> bool {
        let chooses = |rating: Rating<'_>| draw < rating.rate && rating.raises(earlier);
        for rule in &self.rules {
            let (matching, holds) = (&rule.matching, rule.matching.holds(facts));
            let may_hold = holds || !matching.asks_app_alone() && matching.may_hold_for(facts.app.unwrap_or_default());
            if may_hold && chooses(rule.rating()) {
                return true;
            }
            if holds && matching.is_lasting() {
                return false;
            }
        }
        self.app_rate(facts.app).is_some_and(|rate| chooses(Rating { rate, rule: None, paced: true }))
    }

    /// The same for one who knows only what is new: whether a rule that asks about that would choose the record.
    pub(crate) fn may_heed(&self, news: &Facts<'_>, draw: f64, earlier: &Verdict) -> bool {
        self.rules.iter().any(|rule| {
            let asks = rule.matching.asks_about(news) && rule.matching.may_hold_for(news.app.unwrap_or_default());
            asks && draw < rule.rate && rule.rating().raises(earlier)
        })
    }
}

impl Gate {
    /// It leaves the record's conversation alone, so that later turns are sampled as they would have been.
    pub fn sample_late(&mut self, look: SecondLook<'_>) -> Sampled {
        let SecondLook { record, draw, rating, evaluators, .. } = look;
        let scope = self.book.scope(look.app, &self.config);
        let cost = self.book.expected_cost(&scope, &self.config).unwrap_or_default();
        let pacing = self.config.pacing;
        let rate = rating.rate * if pacing { self.late_factor(&look, &scope, cost) } else { 1.0 };
        let gives_way =
            [Some(&scope), None].into_iter().filter(|_| !pacing).find_map(|scope| self.would_starve(scope, cost));
        let verdict = Verdict {
            reason: gives_way.unwrap_or(EvalDecisionReason::Evaluated),
            rate,
            configured_rate: pacing.then_some(rating.rate),
            rule: rating.rule.map(Name::new),
            by_conversation: look.late.first.by_conversation,
            cause: None,
            day: self.book.day(),
            late: Some(Arc::new(Late { gave_way: gives_way.is_some(), ..look.late })),
        };
        if gives_way.is_some() {
            return Sampled::Decided(verdict);
        }
        if draw >= rate {
            return Sampled::Decided(verdict.skipped_for(Cause::Paced));
        }
        // Before the limits answer, since in a fleet many may be waiting for that.
        self.count_late_choice(&scope, cost);
        let (conversation, needs_slot) = (None, true);
        Sampled::Passed(Ticket { record, scope, verdict, conversation, needs_slot, reservation: cost, evaluators })
    }

    /// What late choices ask for always counts as unpaced, since that class cannot take all of the allowance. Only
    /// records whose draws are under the rule's rate get here, so each asks for a whole evaluation.
    fn late_factor(&mut self, look: &SecondLook<'_>, scope: &Name, cost: Money) -> f64 {
        let wish = |rate: f64| {
            let demand = Demand::of(Class::Unpaced, rate, rate * cost.0 as f64);
            Wish { scope, version: look.version, class: Class::Unpaced, rate, demand, cost }
        };
        let asked = if look.rating.paced { self.observe(&wish(0.0)).factor(Class::Paced) } else { 1.0 };
        asked * self.observe(&wish(asked)).factor(Class::Unpaced)
    }

    /// The limit of which one more late choice would take what first decisions are expected to need.
    fn would_starve(&mut self, scope: Option<&Name>, cost: Money) -> Option<EvalDecisionReason> {
        let (headroom, now, day) = (self.headroom(scope, cost).unless_exhausted(), self.book.now(), self.book.day());
        let (pacer, sum) = (self.pacer(scope), |each: [f64; 2]| each[0] + each[1]);
        let (demand, taken) = (pacer.demand(now), &pacer.taken_late);
        let slots_needed = 60.0 * sum(demand.slots);
        // In a fleet, each replica has its part.
        let part = if slots_needed > 0.0 { 60.0 * sum(pacer.own_demand(now).slots) / slots_needed } else { 1.0 };

        let of_throttle = headroom.throttle.map(f64::from).filter(|_| slots_needed > 0.0).is_some_and(|limit| {
            let slots = taken.usage.slots_in_use(now) as f64;
            slots > 0.0 && slots >= (limit - slots_needed).max(limit * SHARE_OF_A_FULL_LIMIT) * part
        });
        let of_budget =
            headroom.budget.filter(|_| taken.day == day && taken.money > Money::ZERO).is_some_and(|limit| {
                let (left, limit) = ((limit - headroom.spend.committed()).0 as f64, limit.0 as f64);
                let to_come = sum(pacer.to_come(&headroom, demand));
                let even = limit * headroom.seconds_left / (DAY / SECOND) as f64;
                let needed = even.max(DOUBT.0 * to_come).min(DOUBT.1 * to_come);
                let share = if to_come > left { SHARE_OF_A_FULL_LIMIT } else { SHARE_OF_A_TIGHT_BUDGET };
                left - (cost.0 as f64) < needed && (taken.money + cost).0 as f64 > limit * share * part
            });
        of_throttle.then_some(EvalDecisionReason::Throttled).or(of_budget.then_some(EvalDecisionReason::OverBudget))
    }

    fn count_late_choice(&mut self, scope: &Name, cost: Money) {
        let (now, day) = (self.book.now(), self.book.day());
        for scope in [Some(scope), None] {
            let taken = &mut self.pacer(scope).taken_late;
            taken.usage.take_slot(now);
            (taken.money, taken.day) = (if taken.day == day { taken.money + cost } else { cost }, day);
        }
    }
}
