//! Which version, model or other label's value best accounts for a fall.

use std::collections::BTreeMap;

use super::interval::Estimate;
use super::sums::Sums;
use super::vocabulary::OTHER_VALUES;
use crate::name::{Labels, Name};

/// Standard errors by which a value's part in the fall must exceed its usual part in the traffic.
const PROOF: f64 = 2.5;

/// Scores from 0 to 1, in the week before a fall and since.
#[derive(Default, Clone, Copy)]
struct Sides([Sums; 2]);

/// A value is suspected when it makes up most of the fall, and much more of it than it did of the earlier traffic. So
/// a new version is, and so is one model of several that got worse. A model that serves everything is not.
pub(super) fn suspect<'a>(scores: impl Iterator<Item = (&'a Labels, bool, Sums)>) -> Option<(Name, Name)> {
    let (mut all, mut values) = (Sides::default(), BTreeMap::<&(Name, Name), Sides>::new());
    for (labels, is_since, sums) in scores {
        all.0[usize::from(is_since)] += sums;
        labels.pairs().iter().for_each(|pair| values.entry(pair).or_default().0[usize::from(is_since)] += sums);
    }
    let Sides([before, since]) = all;
    let baseline = before.mean();
    let shortfall = |sums: &Sums, of: &Sums| (baseline * sums.weight - sums.total) / of.weight;
    let fall = shortfall(&since, &since);
    let noise = Estimate::of(&since.into()).error / fall;
    let excess = |Sides([own_before, own_since]): &Sides| {
        let part = (shortfall(own_since, &since) - shortfall(own_before, &before)) / fall;
        let (usual_share, share) = (own_before.weight / before.weight, own_since.weight / since.weight);
        let doubt = PROOF * noise * (share * (1.0 - share)).max(0.0).sqrt();
        Some(part - usual_share).filter(|excess| fall > 0.0 && part >= 0.5 && *excess > doubt.max(0.1))
    };
    let named = values.iter().filter(|((_, value), _)| &**value != OTHER_VALUES);
    // A new version may bring a new model. The tie goes to the last name, which of those two is the version.
    let excesses = named.filter_map(|(pair, sides)| Some(((excess(sides)? * 1e6) as i64, *pair)));
    excesses.max().map(|(_, pair)| pair.clone())
}
