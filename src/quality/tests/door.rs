//! What becomes of each score.

use super::{Rig, assert_near, id, labels, score, version};
use crate::config::Metric;
use crate::name::Name;
use crate::quality::Outcome::{Counted, Failed, Invalid, OverLimit, Pending, Repeated};
use crate::quality::{Lot, Reading, Score};
use crate::time::{HOUR, MINUTE};

fn with_metric(name: &str, metric: Metric) -> Rig {
    Rig::with(|settings| settings.scores.metrics = [(Name::new(name), metric)].into(), 1 << 24, 1)
}

fn reports(rig: &Rig) -> Vec<(String, u64)> {
    rig.quality.digest(rig.now).reports.into_iter().filter(|(_, count)| *count > 0).collect()
}

#[test]
fn the_first_score_for_a_record_and_metric_counts_by_its_weight() {
    let mut rig = Rig::new();
    let heavy = rig.decide_as(&version("v1"), |record| (record.rate, record.requests) = (0.5, 2.0));
    let light = rig.choose(&version("v1"));
    let outcomes = [(heavy, "a", 1.0), (light, "a", 0.0), (light, "a", 1.0), (light, "b", 1.0), (id(7), "a", 1.0)]
        .map(|(record, metric, value)| rig.take(record, metric, value));
    assert_eq!(outcomes, [Some(Counted), Some(Counted), Some(Repeated), Some(Counted), None]);
    assert_eq!(Vec::from_iter(rig.rows("").iter().map(|row| (row.count, row.mean))), [(2, 0.8), (1, 1.0)]);
}

#[test]
fn words_become_numbers_and_what_is_no_score_leaves_room_for_one() {
    let words = [("toxic".to_owned(), 5.0), ("yes".to_owned(), 4.0)].into();
    let mut rig = with_metric("tone", Metric { range: Some((1.0, 5.0)), words, ..Metric::DEFAULT.clone() });
    let word = |text| Reading::Label(Name::new(text));
    let cases = [
        ("other", word(" PASS "), Ok(1.0)),
        ("other", word("False"), Ok(0.0)),
        ("other", word("0.25"), Ok(0.25)),
        ("other", Reading::Number(-7.0), Ok(-7.0)),
        ("tone", word("Toxic"), Ok(5.0)),
        ("tone", word("yes"), Ok(4.0)),
        ("tone", word("no"), Err(Invalid)),
        ("tone", Reading::Number(5.1), Err(Invalid)),
        ("other", word("toxic"), Err(Invalid)),
        ("other", word("NaN"), Err(Invalid)),
        ("other", Reading::Number(1e200), Err(Invalid)),
        ("other", Reading::Unreadable, Err(Invalid)),
        ("other", Reading::Failed, Err(Failed)),
    ];
    for (metric, reading, expected) in cases {
        let record = rig.choose(&version("v1"));
        let outcome = rig.quality.take(&Score { reading: reading.clone(), ..score(record, metric, 0.0) }, rig.now);
        let kept = rig.quality.named(record).find_map(|(_, record)| Some(record.grade(metric)?.value));
        assert_eq!((outcome, kept), (expected.err().or(Some(Counted)), expected.ok()), "{reading:?}");
        assert_eq!(rig.take(record, metric, 1.0), Some(if expected.is_ok() { Repeated } else { Counted }));
    }
}

#[test]
fn a_score_goes_to_its_tenants_record_and_to_the_span_that_it_names() {
    let mut rig = Rig::new();
    let records = [("first", 100, 0), ("second", 101, 0), ("third", 102, 0), ("theirs", 100, 9)];
    for (name, number, tenant) in records {
        rig.decide_as(&version(name), |record| {
            (record.id, record.trace, record.root, record.tenant) = (id(number), id(100).0, [number as u8; 8], tenant);
        });
    }
    let mut scored = |span, tenant| {
        let before = rig.counts("version", "");
        rig.quality.take(&Score { span, tenant, ..score(id(100), "quality", 1.0) }, rig.now);
        rig.counts("version", "").into_keys().find(|version| !before.contains_key(version))
    };
    let order = [scored(Some([102; 8]), 0), scored(None, 9), scored(None, 0), scored(None, 0), scored(None, 0)];
    assert_eq!(
        order.each_ref().map(Option::as_deref),
        [Some("third"), Some("theirs"), Some("first"), Some("second"), None]
    );
}

#[test]
fn a_score_waits_for_its_records_decision() {
    let mut rig = Rig::new();
    let held = [1, 1, 2, 3].map(|number| rig.quality.hold(score(id(number), "quality", 0.5), rig.now + MINUTE));
    assert_eq!(held, [Pending, Repeated, Pending, Pending]);
    rig.decide_as(&version("v1"), |record| record.id = id(1));
    rig.decide_as(&version("v1"), |record| (record.id, record.lot) = (id(2), Lot::NotSampled));
    assert_eq!(reports(&rig), [("counted".into(), 1), ("repeated".into(), 1), ("unweighted".into(), 1)]);
    assert_eq!(rig.quality.take_overdue(rig.now + MINUTE - 1), []);
    assert_eq!(rig.quality.take_overdue(rig.now + MINUTE), [score(id(3), "quality", 0.5)]);
    assert_eq!(rig.quality.digest(rig.now).holdings.pending, 0);
}

#[test]
fn one_apps_metric_names_crowd_out_neither_another_app_nor_a_configured_metric() {
    let mut rig = with_metric("named", Metric::DEFAULT.clone());
    let record = rig.choose(&version("v1"));
    let outcomes = Vec::from_iter((0..1000).filter_map(|number| rig.take(record, &format!("check-{number}"), 1.0)));
    assert_eq!(outcomes, [vec![Counted; 100], vec![OverLimit; 900]].concat());
    assert_eq!(rig.take(record, "named", 1.0), Some(Counted));
    rig.app = Name::new("prod");
    rig.judge(&version("v1"), 1.0);
    assert!(rig.quality.warnings(rig.now)[0].contains("over_limit"));
}

#[test]
fn a_label_with_too_many_values_leaves_the_others_alone() {
    let mut rig = Rig::new();
    for user in 0..500 {
        rig.judge(&labels(&[("model", &format!("user-{user}")), ("version", ["v1", "v2"][user / 250])]), 1.0);
    }
    assert_eq!(rig.counts("version", ""), [("v1".into(), 250), ("v2".into(), 250)].into());
    let models = rig.counts("model", "");
    assert_eq!((models.len(), models["(other)"]), (51, 450));
    assert!(rig.quality.warnings(rig.now)[0].contains("too many values"));
}

#[test]
fn answered_counts_only_the_records_that_have_had_time() {
    let mut rig = Rig::new();
    rig.judge(&version("v1"), 1.0);
    rig.decide_as(&version("v1"), |record| record.rate = 0.25);
    assert_eq!((rig.rows("")[0].answered, rig.quality.warnings(rig.now)), (None, vec![]));
    rig.now += 10 * MINUTE;
    (0..5).for_each(|_| _ = rig.judge(&version("v1"), 1.0));
    (0..9).for_each(|_| _ = rig.choose(&version("v1")));
    assert_eq!(rig.rows("")[0].answered, Some(0.2));
    assert!(rig.quality.warnings(rig.now)[0].contains("\"shop\" got no score"));
    rig.now += HOUR;
    assert_near(rig.rows("")[0].answered.unwrap(), 6.0 / 19.0);
}

#[test]
fn records_with_some_score_or_of_an_app_that_no_one_scores_draw_no_warning() {
    let mut rig = Rig::new();
    for metric in ["a", "b", "c"] {
        let record = rig.choose(&version("v1"));
        rig.take(record, metric, 1.0);
    }
    rig.app = Name::new("unjudged");
    rig.choose(&version("v1"));
    rig.now += HOUR;
    assert_eq!(rig.quality.warnings(rig.now), [""; 0]);
}

#[test]
fn coverage_is_the_share_that_no_hard_limit_cut() {
    let mut rig = Rig::new();
    rig.judge(&version("v1"), 1.0);
    rig.decide_as(&version("v1"), |record| (record.rate, record.lot) = (1.0 / 3.0, Lot::Cut));
    assert_near(rig.rows("")[0].coverage, 0.25);
}
