//! Whether two versions are called different.

use rand::RngExt;

use super::{Judge, Rig, dice, size, version};
use crate::config::Metric;
use crate::name::Name;
use crate::quality::interval::Estimate;
use crate::quality::sums::{Cluster, Sample, Sums};
use crate::quality::{Comparison, Difference, Overlap};
use crate::time::{DAY, HOUR};

#[test]
fn equal_versions_are_seldom_called_different_though_asked_after_every_score() {
    let (runs, scores) = size((200, 2000), (2000, 50_000));
    let cases = [
        (Judge::PassFail, 0.5, 0.5),
        (Judge::PassFail, 0.9, 0.1),
        (Judge::PassFail, 0.99, 0.1),
        (Judge::Graded, 0.8, 0.1),
    ];
    for (judge, quality, canary_share) in cases {
        let is_ever_different = |seed: &u64| {
            let (mut dice, mut versions) = (dice(*seed), [Sample::default(); 2]);
            (0..scores).any(|_| {
                let version = &mut versions[usize::from(dice.random_bool(canary_share))];
                version.sums += Sums::of(judge.score(quality, &mut dice), 1.0, Cluster::default());
                Estimate::difference(versions).is_some()
            })
        };
        let wrong = (0..runs).filter(is_ever_different).count() as u64;
        println!("{judge:?} at {quality}, {canary_share} to the canary: called different in {wrong} of {runs} runs");
        assert!(20 * wrong <= runs);
    }
}

fn passes(rig: &mut Rig, name: &str, passes: u32, of: u32) {
    (0..of).for_each(|number| _ = rig.judge(&version(name), f64::from(number < passes)));
}

fn comparisons(rig: &Rig, since: &str) -> Vec<Comparison> {
    rig.rows(&format!("by=version&since={since}")).into_iter().filter_map(|row| row.comparison).collect()
}

fn against(value: &str, differs: Option<Difference>, basis: Overlap) -> Comparison {
    Comparison { differs, against: Some(value.into()), compared_over: Some(basis) }
}

#[test]
fn a_canary_is_compared_over_the_hours_when_both_ran() {
    let mut rig = Rig::new();
    passes(&mut rig, "v1", 950, 1000);
    rig.now += HOUR;
    // A hard hour for everyone, which must not be held against the canary that ran only then.
    passes(&mut rig, "v1", 300, 500);
    passes(&mut rig, "v2", 60, 100);
    passes(&mut rig, "v3", 20, 100);
    passes(&mut rig, "v4", 95, 100);
    let canaries =
        [None, Some(Difference::Worse), Some(Difference::Better)].map(|is| against("v1", is, Overlap::SameHours));
    assert_eq!(comparisons(&rig, "7d"), [&[Comparison::default()][..], &canaries].concat());
}

#[test]
fn a_version_that_replaced_another_is_compared_with_its_last_seven_days() {
    let mut rig = Rig::new();
    passes(&mut rig, "v1", 0, 2000);
    rig.now += 8 * DAY;
    passes(&mut rig, "v1", 450, 500);
    rig.now += HOUR;
    passes(&mut rig, "v2", 130, 200);
    assert_eq!(comparisons(&rig, "30d")[1], against("v1", Some(Difference::Worse), Overlap::SevenDays));
    passes(&mut rig, "v2", 650, 1000);
    assert_eq!(comparisons(&rig, "2d")[0], against("v2", Some(Difference::Better), Overlap::SevenDays));
}

#[test]
fn where_lower_is_better_the_higher_version_is_worse() {
    let metrics = [(Name::new("quality"), Metric { lower_is_better: true, ..Metric::DEFAULT.clone() })].into();
    let mut rig = Rig::with(|settings| settings.scores.metrics = metrics, 1 << 24, 1);
    passes(&mut rig, "v1", 10, 200);
    passes(&mut rig, "v2", 50, 100);
    assert_eq!(comparisons(&rig, "1d")[1].differs, Some(Difference::Worse));
}
