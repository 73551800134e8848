//! Questions as users type them, and the rows that answer them.

use serde_json::json;

use super::{Rig, START, labels, version};
use crate::calendar::Calendar;
use crate::name::Name;
use crate::quality::zone::Zone;
use crate::quality::{BadQuery, Query, Row};
use crate::time::{DAY, HOUR, MINUTE};

fn parse(key: &str, value: &str) -> Result<Query, BadQuery> {
    let berlin = Zone(Calendar::named("Europe/Berlin").unwrap());
    Query::parse([(key, value)], &Rig::new().settings.scores, &berlin, START + 12 * HOUR)
}

#[test]
fn a_time_may_be_written_in_many_ways() {
    let times = [
        ("", START + 12 * HOUR - 7 * DAY),
        ("90m", START + 10 * HOUR + 30 * MINUTE),
        ("1d 12h", START - DAY),
        ("today", START - 2 * HOUR),
        ("yesterday", START - 26 * HOUR),
        ("2024-10-04", START - 2 * HOUR),
        ("2024-10-04 09:30", START + 7 * HOUR + 30 * MINUTE),
        ("2024-10-04T03:00:00Z", START + 3 * HOUR),
        ("2024-10-04T03:00:00+01:00", START + 2 * HOUR),
        ("2024-10-04T03:00:00 01:00", START + 2 * HOUR),
        ("1728000000000", START),
        ("1000y", 0),
    ];
    for (text, time) in times {
        assert_eq!(parse("since", text).map(|query| query.times.start), Ok(time), "{text}");
    }
}

#[test]
fn a_mistake_is_named() {
    for text in ["7", "last week", "-1d", "2024-13-01", "1728000000"] {
        assert_eq!(parse("until", text), Err(BadQuery::Time("until")), "{text}");
    }
    assert_eq!(parse("until", "8d"), Err(BadQuery::Order));
    assert_eq!(parse("by", "day,region"), Err(BadQuery::Split("hour, day, model, version".into())));
    assert_eq!(parse("from", "1d"), Err(BadQuery::Parameter));
}

#[test]
fn rows_are_filtered_and_split_as_asked() {
    let mut rig = Rig::new();
    for app in ["search", "shop", "zoo"] {
        rig.app = Name::new(app);
        for labels in [version("v1"), labels(&[("version", "v1"), ("model", "m")]), labels(&[])] {
            let record = rig.judge(&labels, 1.0);
            rig.take(record, "speed", 3.0);
        }
    }
    assert_eq!(
        [rig.rows(""), rig.rows("app=shop"), rig.rows("app=sh"), rig.rows("metric=speed")].map(|rows| rows.len()),
        [6, 2, 0, 3]
    );
    assert_eq!(rig.counts("version", "app=shop&metric=speed"), [("".into(), 1), ("v1".into(), 2)].into());
    assert!(rig.rows("by=version,model").iter().all(|row| row.comparison.is_none() && row.count == 1));

    let row = rig.rows("app=shop&metric=speed&by=hour, version").remove(0);
    let expected = json!({
        "app": "shop", "metric": "speed", "at_ms": START, "count": 1, "mean": 3.0, "low": row.low, "high": 3.0,
        "coverage": 1.0, "answered": null, "differs": null, "against": "v1", "compared_over": "seven_days",
        "day": "2024-10-04", "hour": "2024-10-04T00:00:00Z", "version": null,
    });
    assert_eq!(json!(row), expected);
    assert_eq!(serde_json::from_value::<Row>(expected).unwrap(), row);
}
