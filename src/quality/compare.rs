//! Whether one version, or one model, scores worse than the one with most traffic.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Quality;
use super::alarm::WEEK;
use super::app::{AppHistory, Series};
use super::bucket::{Bucket, Window};
use super::interval::{Difference, Estimate, Scale};
use super::sums::Sample;
use crate::name::Name;

/// With fewer scores than this from the hours when both ran, one replaced the other.
const FEWEST_SIDE_BY_SIDE: i64 = 50;

/// All three are empty for the value with most traffic.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    /// Empty unless chance can be ruled out.
    pub differs: Option<Difference>,
    /// The value with most traffic.
    pub against: Option<String>,
    pub compared_over: Option<Overlap>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Overlap {
    /// The hours when both ran, so that both met the same users and the same judge.
    SameHours,
    /// The other's previous seven days; or its first seven, if it came afterwards.
    SevenDays,
}

/// One value's scores in time order, from 0 for the worst to 1 for the best.
struct Course(Vec<(Bucket, Sample)>);

impl Course {
    fn place_of(&self, period: Bucket) -> Result<usize, usize> {
        match self.0.last() {
            // Bins come mostly in time order.
            Some((latest, _)) if *latest < period => Err(self.0.len()),
            _ => self.0.binary_search_by_key(&period, |(period, _)| *period),
        }
    }

    fn add(&mut self, period: Bucket, sample: Sample) {
        match self.place_of(period) {
            Ok(place) => self.0[place].1 += sample,
            Err(place) => self.0.insert(place, (period, sample)),
        }
    }

    fn sum(&self, counts: impl Fn(Bucket) -> bool) -> Sample {
        self.0.iter().filter(|(period, _)| counts(*period)).map(|(_, sample)| *sample).sum()
    }

    fn scored(&self) -> impl DoubleEndedIterator<Item = Bucket> {
        self.0.iter().filter(|(_, sample)| sample.sums.count > 0).map(|(period, _)| *period)
    }
}

impl Quality {
    /// Each value of the label that has a score in the window.
    pub(super) fn compare(
        &self,
        app: &AppHistory,
        series: &Series,
        scale: Scale,
        label: &str,
        window: &Window,
    ) -> BTreeMap<Option<Name>, Comparison> {
        let around = window.reaching_back(7);
        let scores = series.within(&around).map(|bin| (bin.period, &bin.labels, scale.apply(bin.value.into())));
        let traffic = app.traffic_within(&around).map(|(period, labels, traffic)| (period, labels, traffic.into()));
        let mut courses = Vec::<(Option<&Name>, Course)>::new();
        scores.chain(traffic).for_each(|(period, labels, sample)| {
            let value = labels.get(label);
            match courses.iter_mut().find(|(known, _)| *known == value) {
                Some((_, course)) => course.add(period, sample),
                None => courses.push((value, Course(vec![(period, sample)]))),
            }
        });
        let mut courses = BTreeMap::from_iter(courses);
        courses.retain(|_, course| course.scored().any(|period| window.contains(period)));
        let volume = |course: &Course| {
            let Sample { sums, traffic } = course.sum(|period| window.contains(period));
            if traffic.requests > 0.0 { traffic.requests } else { sums.weight }
        };
        let volumes = courses.iter().map(|(value, course)| (volume(course), *value));
        let Some((_, busiest)) = volumes.rev().max_by(|a, b| a.0.total_cmp(&b.0)) else { return BTreeMap::new() };
        let comparison = |value: Option<&Name>, course| {
            if value == busiest {
                return Comparison::default();
            }
            let (samples, basis) = self.samples(course, &courses[&busiest], window);
            Comparison {
                differs: Estimate::difference(samples),
                against: busiest.map(|value| value.to_string()),
                compared_over: Some(basis),
            }
        };
        courses.iter().map(|(value, course)| (value.cloned(), comparison(*value, course))).collect()
    }

    fn samples(&self, own: &Course, other: &Course, window: &Window) -> ([Sample; 2], Overlap) {
        let mut side_by_side = [Sample::default(); 2];
        for (period, sample) in own.0.iter().filter(|(period, _)| window.contains(*period)) {
            if let Ok(place) = other.place_of(*period) {
                side_by_side[0] += *sample;
                side_by_side[1] += other.0[place].1;
            }
        }
        if side_by_side.iter().all(|sample| sample.sums.count >= FEWEST_SIDE_BY_SIDE) {
            return (side_by_side, Overlap::SameHours);
        }
        let end_of = |period: Option<Bucket>| period.map_or(0, |period| period.end(&self.zone));
        let own_end = end_of(own.scored().rfind(|period| window.contains(*period)));
        let other_start = other.scored().next().map_or(0, |period| period.start(&self.zone));
        let until = own_end.max(other_start + WEEK);
        let end = end_of(other.scored().rfind(|period| period.start(&self.zone) < until));
        let week = Window::of(end.saturating_sub(WEEK)..end, &self.zone);
        ([own.sum(|period| window.contains(period)), other.sum(|period| week.contains(period))], Overlap::SevenDays)
    }
}
