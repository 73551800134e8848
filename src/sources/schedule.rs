//! At which ages a record is asked about: at every interval at first, and then ever more seldom, for a day.
//!
//! It keeps nothing for each record. A round asks about those that have passed one of these ages since the last.

use std::ops::Range;

use crate::time::{DAY, MINUTE, Millis, SECOND};

/// The next question comes when a record is older by this part, so a score is never much later than its judge.
const GROWTH: Millis = 10;
/// A record's scores are sealed after a day.
const LAST_AGE: Millis = DAY - 5 * MINUTE;
/// A record that is not urgent is asked about at one age in this many.
const SELDOM: usize = 4;

pub struct Schedule {
    ages: Vec<Millis>,
}

impl Schedule {
    pub fn new(interval: Millis) -> Self {
        let next = |age: &Millis| Some(age + interval.max(age / GROWTH).max(1));
        // At an age of zero it has not been delivered.
        let ages = std::iter::successors(Some(interval.min(SECOND)), next);
        Self { ages: ages.take_while(|age| *age < LAST_AGE).chain([LAST_AGE]).collect() }
    }

    /// The times of decision, in stretches and the latest first, of the records that may be due. Before the first
    /// round, `last` is zero.
    pub fn stretches(&self, last: Millis, now: Millis) -> Vec<Range<Millis>> {
        let mut stretches: Vec<Range<Millis>> = Vec::new();
        for age in &self.ages {
            let stretch = (last + 1).saturating_sub(*age)..(now + 1).saturating_sub(*age);
            match stretches.last_mut() {
                Some(later) if stretch.end >= later.start => later.start = stretch.start,
                _ => stretches.push(stretch),
            }
        }
        stretches
    }

    /// Whether a record of those stretches is due though it is not urgent.
    pub fn is_seldom_due(&self, decided: Millis, last: Millis, now: Millis) -> bool {
        let passed = |time: Millis| self.ages.partition_point(|age| decided + age <= time);
        let to_come = |time| (self.ages.len() - passed(time)).div_ceil(SELDOM);
        to_come(last) > to_come(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::HOUR;

    const DECIDED: Millis = 20_000 * DAY + 1234;

    /// The record's ages at the rounds that ask about it.
    fn asked_at(rounds: impl Iterator<Item = Millis>, is_urgent: bool) -> Vec<Millis> {
        let (schedule, mut last) = (Schedule::new(30 * SECOND), DECIDED - 1);
        let is_asked = |now: &Millis| {
            let last = std::mem::replace(&mut last, *now);
            let times = schedule.stretches(last, *now).iter().filter(|stretch| stretch.contains(&DECIDED)).count();
            assert!(times <= 1);
            times == 1 && (is_urgent || schedule.is_seldom_due(DECIDED, last, *now))
        };
        rounds.map(|age| DECIDED + age).filter(is_asked).map(|now| now - DECIDED).collect()
    }

    fn two_days() -> impl Iterator<Item = Millis> {
        (7 * SECOND..2 * DAY).step_by(30 * SECOND as usize)
    }

    #[test]
    fn a_record_is_asked_about_ever_more_seldom_until_it_is_a_day_old() {
        let ages = asked_at(two_days(), true);
        assert_eq!(ages[..10], Vec::from_iter(two_days().take(10)));
        assert!(ages.windows(2).all(|pair| pair[1] - pair[0] <= pair[0] / GROWTH + MINUTE), "{ages:?}");
        assert!((60..80).contains(&ages.len()) && (LAST_AGE..DAY).contains(ages.last().unwrap()), "{ages:?}");

        let seldom = asked_at(two_days(), false);
        assert_eq!((seldom.len(), seldom.last()), (ages.len().div_ceil(SELDOM), ages.last()));
    }

    #[test]
    fn the_round_after_an_outage_asks_once_about_all_that_was_missed() {
        for is_urgent in [true, false] {
            let ages = asked_at(two_days().filter(|age| !(MINUTE..3 * HOUR).contains(age)), is_urgent);
            assert!(ages.contains(&(3 * HOUR + 7 * SECOND)), "{ages:?}");
        }
        assert_eq!(Schedule::new(MINUTE).stretches(0, DECIDED), [Range { start: 0, end: DECIDED + 1 - SECOND }]);
    }
}
