//! A directory of each format version is kept in `tests/data/storage-vN`, and must open whole for ever.
//!
//! A new field or kind of entry needs no new version. If one is ever needed, `WRITE_STORAGE_FIXTURE=1 cargo test --lib
//! store::tests::formats` writes its directory. Never rewrite that of a released version.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk::SimulatedDisk;
use super::{REPLICA, StoredRig};
use crate::config::{self, Settings, Signal};
use crate::engine::tests::rig::{Rig, Sending, record_id, span};
use crate::route::item::Cargo;
use crate::route::payload::Payload;
use crate::route::queue::Queued;
use crate::sampling::EvalDecisionReason::{Evaluated, Throttled};
use crate::sampling::account::{CostSource, RecordId};
use crate::sampling::money::Money;
use crate::sampling::report::{Content, Report};
use crate::store::StoreError;
use crate::store::frames::{self, FORMAT_VERSION};
use crate::time::{DAY, Millis, SECOND};

/// A metrics request with one empty resource.
const METRICS: &[u8] = b"\x0a\x00";
/// The same things happen before the checkpoint and after it, in traces that are numbered from these.
const HALVES: [u64; 2] = [100, 200];
const WRITTEN_FOR: Millis = 20 * SECOND;

fn settings() -> Settings {
    config::from_yaml(
        "storage: {directory: unused}
sampling:
  sample_rate: {off: 0, shop: 1}
  rules: [{name: flagged, match: {attributes: {user.feedback: bad}}, sample_rate: 1}]
  sample_by: conversation
  throttle: 7
  cost_budget: 100
  cost_estimate: 1
exporters:
  otlp_http/judge: {endpoint: 'http://localhost:1', signals: [traces, metrics]}",
    )
}

fn open(disk: &SimulatedDisk, now: Millis) -> StoredRig {
    StoredRig::open(disk, &settings(), now).unwrap()
}

fn take_all(rig: &Rig) -> Vec<Queued> {
    let batches = std::iter::repeat_with(|| rig.engine.queues()[0].take(usize::MAX));
    batches.take_while(|batch| !batch.is_empty()).flatten().collect()
}

fn evaluation(trace: u64, record: &str, usd: f64) -> Sending {
    let root = span(trace, 1, 0).with("ao.span_type", "eval_root").with("ao.eval.target_record_id", record);
    root.with("ao.cost.cost", usd).with("ao.eval_root.metric_name", "tone").with("ao.eval_root.score", usd)
}

fn happen(rig: &mut Rig, first: u64) {
    let [delivered, queued, skipped, open_trace, open_stated, judging] = [1, 2, 3, 4, 5, 6].map(|each| first + each);
    rig.send([
        span(delivered, 1, 0).with("session.id", format!("chat-{first}")),
        span(queued, 2, 1).of_record(&format!("queued-{first}"), "shop").record_root(),
        span(queued, 1, 0),
        span(skipped, 1, 0).from("off"),
        span(open_trace, 2, 1).from("off").llm().with("user.feedback", "bad"),
        span(open_stated, 3, 2).of_record(&format!("open-{first}"), "shop"),
        span(open_stated, 4, 1),
    ]);
    let headers = Arc::new(vec![("x-team".to_owned(), first.to_string().into_bytes())]);
    rig.engine.intake().pass_through(Signal::Metrics, METRICS, &headers, rig.moment()).unwrap();
    rig.at(rig.now + WRITTEN_FOR / 4);
    let mut batch = take_all(rig);
    batch.retain(|queued| rig.spans_in(queued).iter().any(|span| span.trace() == delivered));
    rig.engine.outlet(0).finish(&batch, &[true], Default::default(), rig.moment());
    rig.send([evaluation(judging, &record_id(delivered), 0.25)]);
    rig.send([evaluation(judging + 1, &format!("open-{first}"), 0.5)]);
    rig.at(rig.now + WRITTEN_FOR / 4);
}

/// As a replica of a fleet, with a ledger that never answers.
fn report_in_a_fleet(disk: &SimulatedDisk) {
    let settings = Settings { ledger: config::from_yaml("ledger: {url: 'redis://localhost:1'}").ledger, ..settings() };
    let mut stored = StoredRig::open(disk, &settings, WRITTEN_FOR - SECOND).unwrap();
    for (id, came) in [(1, WRITTEN_FOR - SECOND), (2, WRITTEN_FOR)] {
        let content = Content::Cost { amount: Money(id * 1_000_000_000), source: CostSource::Posted };
        let report = Report::new(id, Some(RecordId::of("unknown")), content);
        stored.rig.now = came;
        stored.rig.engine.intake().report(report, stored.rig.moment()).unwrap();
    }
    stored.rig.engine.member().unwrap().forget_told_reports(0, stored.rig.moment());
    assert!(stored.commit());
}

fn written() -> SimulatedDisk {
    let disk = SimulatedDisk::default();
    let mut stored = open(&disk, 0);
    happen(&mut stored.rig, HALVES[0]);
    stored.checkpoint();
    happen(&mut stored.rig, HALVES[1]);
    assert!(stored.commit());
    report_in_a_fleet(&disk);
    disk
}

/// The trace and span numbers of the queued spans, and the headers of the queued metrics.
fn queued(rig: &Rig) -> (BTreeSet<(u64, u64)>, Vec<String>) {
    let items = take_all(rig);
    let is_metrics = |request: &Payload| {
        rig.reader.read(std::slice::from_ref(&request.blob)).unwrap().get(&request.blob).unwrap() == METRICS
    };
    let team = |queued: &Queued| match &queued.item.cargo {
        Cargo::Whole { signal: Signal::Metrics, request, headers } if is_metrics(request) => {
            String::from_utf8(headers[0].1.clone()).ok()
        }
        _ => None,
    };
    let spans = items.iter().flat_map(|queued| rig.spans_in(queued)).map(|span| (span.trace(), span.id()));
    (spans.collect(), items.iter().filter_map(team).collect())
}

fn in_both_halves(spans: &[(u64, u64)]) -> BTreeSet<(u64, u64)> {
    HALVES.iter().flat_map(|first| spans.iter().map(move |(trace, id)| (first + trace, *id))).collect()
}

/// What waits to be sent does not depend on the date.
fn assert_spans_are_whole(rig: &mut Rig) {
    assert_eq!(rig.engine.observer().replica(), REPLICA);
    assert_eq!(queued(rig), (in_both_halves(&[(2, 1), (2, 2)]), vec!["100".into(), "200".into()]));
    assert_eq!(rig.at(rig.now).engine.open_records(), 4);
    for (step, first) in (1..).zip(HALVES) {
        let stated = span(first + 5, 2, 1).of_record(&format!("open-{first}"), "shop").record_root();
        let trace = span(first + 4, 1, 0).from("off").with("session.id", "shared");
        rig.send([trace, stated, span(first + 5, 1, 0)]);
        rig.at(rig.now + step * 5 * SECOND);
    }
    assert_eq!(queued(rig).0, in_both_halves(&[(4, 1), (4, 2), (5, 1), (5, 2), (5, 3), (5, 4)]));
}

fn assert_opens_whole(disk: &SimulatedDisk) {
    assert_spans_are_whole(&mut open(&disk.copy(), 1000 * DAY).rig);

    let StoredRig { mut rig, .. } = open(&disk.copy(), WRITTEN_FOR);
    let status = rig.status();
    assert_eq!([status.budget.limits.spent_usd, status.budget.limits.reserved_usd], [0.5, 3.5]);
    assert_eq!(status.budget.unbudgeted_usd, 2.0, "the report that was not yet shared");
    assert_eq!((status.scores[0].count, status.scores[0].mean), (2, 0.25));
    for first in HALVES {
        let told = |id: String| rig.engine.observer().explain(&id, None, rig.moment()).explanation;
        assert!(told(record_id(first + 1)).starts_with("evaluated: its conversation"));
        assert!(told(format!("queued-{first}")).starts_with("evaluated"));
        assert!(told(record_id(first + 2)).contains("state their own record ids"));
        assert!(told(record_id(first + 3)).starts_with("not sampled"));
        assert!(told(record_id(first + 6)).contains("an evaluator's own"));
        rig.send([evaluation(first + 6, &record_id(first + 1), 0.25)]);
    }
    assert_spans_are_whole(&mut rig);
    assert_eq!(rig.status().budget.limits.spent_usd, 1.5, "waiting costs count, and repeats do not");

    // Four slots were stored, and the open records took the other three.
    rig.send([
        span(1, 1, 0),
        span(2, 1, 0).with("session.id", "chat-100"),
        span(3, 1, 0).with("session.id", "chat-200"),
    ]);
    let decisions = rig.at(rig.now + 5 * SECOND).status().decisions;
    assert_eq!([decisions[&Evaluated], decisions[&Throttled]], [6, 1]);
}

fn fixture(version: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/data/storage-v{version}"))
}

fn written_by(version: u32) -> SimulatedDisk {
    let disk = SimulatedDisk::default();
    for file in fs::read_dir(fixture(version)).unwrap().map(Result::unwrap) {
        disk.put(file.file_name().to_str().unwrap(), fs::read(file.path()).unwrap());
    }
    disk
}

#[test]
fn what_this_version_writes_opens_whole() {
    assert_opens_whole(&written());
}

#[test]
fn what_each_version_wrote_opens_whole() {
    let current = fixture(FORMAT_VERSION);
    if std::env::var_os("WRITE_STORAGE_FIXTURE").is_some() && fs::create_dir(&current).is_ok() {
        written().contents().into_iter().for_each(|(name, bytes)| fs::write(current.join(name), bytes).unwrap());
    }
    (1..=FORMAT_VERSION).for_each(|version| assert_opens_whole(&written_by(version)));
}

#[test]
fn a_migration_that_is_killed_at_any_point_loses_nothing() {
    for operations in 0.. {
        let disk = written_by(1);
        disk.die_after(operations);
        let is_migrated = StoredRig::open(&disk, &settings(), WRITTEN_FOR).is_ok();
        for seed in 0..3 {
            let found = disk.after_power_cut(seed);
            let version_file = &found.contents()["journal"];
            let is_as_it_was = *version_file == written_by(1).contents()["journal"];
            assert!(is_as_it_was && !is_migrated || *version_file == frames::header(FORMAT_VERSION, 0));
            assert_opens_whole(&found);
        }
        if is_migrated {
            return assert!(operations > 5);
        }
    }
}

#[test]
fn a_first_version_that_is_damaged_or_has_no_room_to_migrate_is_left_untouched() {
    let journal = written_by(1).contents().remove("journal").unwrap();
    let mut damaged = journal.clone();
    damaged[100] ^= 1;
    for (bytes, capacity) in [(damaged, 1 << 30), (journal.clone(), journal.len() as u64 + 100)] {
        let disk = SimulatedDisk::default();
        disk.put("journal", bytes.clone());
        disk.set_capacity(capacity);
        let error = StoredRig::open(&disk, &settings(), WRITTEN_FOR).err().unwrap();
        assert!(matches!(error, StoreError::Damaged { .. } | StoreError::Migration { .. }), "{error}");
        assert_eq!(disk.contents(), [("journal".to_owned(), bytes)].into());
    }
}
