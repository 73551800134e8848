//! How sure a mean is, and whether two means differ.

use serde::{Deserialize, Serialize};

use super::sums::{Sample, Sums};
use crate::config::Metric;

const Z_95: f64 = 1.96;
/// Two samples are compared as if asked after every score. That is cheapest at about this many scores each.
const TUNED_FOR: f64 = 50.0;
/// 1 / 0.05², which holds the chance of ever calling two equal samples different to 5%.
const ODDS: f64 = 400.0;

/// Maps a metric's scores to 0 for the worst and 1 for the best.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Scale {
    worst: f64,
    /// Negative where lower is better.
    span: f64,
}

impl Scale {
    /// `seen` holds the lowest and highest scores so far.
    pub fn of(metric: &Metric, seen: (f64, f64)) -> Self {
        let (low, high) = metric.range.unwrap_or((seen.0.min(0.0), seen.1.max(1.0)));
        if metric.lower_is_better {
            Self { worst: high, span: low - high }
        } else {
            Self { worst: low, span: high - low }
        }
    }

    pub fn apply(self, sample: Sample) -> Sample {
        Sample { sums: sample.sums.rescaled(self.worst, self.span), ..sample }
    }

    pub fn share(self, score: f64) -> f64 {
        (score - self.worst) / self.span
    }

    pub fn score(self, share: f64) -> f64 {
        self.worst + share * self.span
    }

    /// The 95% interval of a sample's mean, in the metric's own scores.
    pub fn interval(self, sample: Sample) -> (f64, f64) {
        let (Estimate { centre, error, .. }, mean) = (Estimate::of(&self.apply(sample)), sample.sums.mean());
        // The made-up scores may widen it towards the middle, but must not draw it away from the end that it is near.
        let (low, high) = (centre.min(self.share(mean)) - Z_95 * error, centre.max(self.share(mean)) + Z_95 * error);
        let ends = [low, high].map(|end| self.score(end.clamp(0.0, 1.0)));
        // The mean can lie outside a range that was narrowed after its scores came.
        (ends[0].min(ends[1]).min(mean), ends[0].max(ends[1]).max(mean))
    }
}

/// Of scores from 0 to 1.
///
/// Two made-up scores are added at each end, as Agresti and Coull do for a proportion. So a run of passes does not
/// claim certainty, and nor does a sample that is mostly errors, which weigh far less than the made-up scores do.
#[derive(Debug, Clone, Copy)]
pub(super) struct Estimate {
    pub centre: f64,
    /// The standard error.
    pub error: f64,
    /// How many scores of equal weight would tell as much.
    pub size: f64,
}

impl Sample {
    /// The weight of one typical observation.
    pub(super) fn unit(&self) -> f64 {
        let Sums { weight, bb, .. } = self.sums;
        (if weight > 0.0 { bb / weight } else { 1.0 }).max(self.traffic.usual_weight())
    }
}

impl Estimate {
    pub fn of(sample: &Sample) -> Self {
        let (sums, unit) = (&sample.sums, sample.unit());
        let weight = sums.weight + 4.0 * unit;
        let centre = ((sums.total + 2.0 * unit) / weight).clamp(0.0, 1.0);
        let made_up = 2.0 * unit * unit * (centre * centre + (1.0 - centre) * (1.0 - centre));
        Self { centre, error: (sums.squares_about(centre) + made_up).sqrt() / weight, size: sums.weight / unit }
    }

    /// Whether the first sample is surely worse or better than the second. The bound is that of a confidence sequence,
    /// so it holds however often it is asked.
    pub fn difference(samples: [Sample; 2]) -> Option<Difference> {
        let [own, other] = samples.map(|sample| Self::of(&sample));
        let size = own.size.min(other.size) / TUNED_FOR;
        let variance = own.error * own.error + other.error * other.error;
        let bound = (variance * (1.0 + 1.0 / size) * (ODDS * (1.0 + size)).ln()).sqrt();
        // The made-up scores pull a small sample towards the middle, which must not pass for a difference.
        let gaps = [own.centre - other.centre, samples[0].sums.mean() - samples[1].sums.mean()];
        let is_sure = |sign: f64| gaps.iter().all(|gap| sign * gap > bound);
        is_sure(-1.0).then_some(Difference::Worse).or(is_sure(1.0).then_some(Difference::Better))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Difference {
    Worse,
    Better,
}
