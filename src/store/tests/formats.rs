//! A directory of each format version is kept in `tests/data/storage-vN`, and must open whole for ever.
//!
//! A change to a stored type needs a new `FORMAT_VERSION`, a way to read the old one, and a new directory:
//! `WRITE_STORAGE_FIXTURE=1 cargo test --lib store::tests::formats`. Never rewrite that of a released version.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;

use super::unlocked;
use crate::config::{self, Settings, Signal};
use crate::engine::Engine;
use crate::engine::tests::rig::{Received, Rig, START, Sending, record_id, span};
use crate::export::item::Cargo;
use crate::export::queue::Queued;
use crate::sampling::EvalDecisionReason::{Evaluated, Throttled};
use crate::sampling::account::{CostSource, RecordId};
use crate::sampling::money::Money;
use crate::sampling::report::{Content, Report};
use crate::store::entry::{Entry, ShardEntry};
use crate::store::frames::FORMAT_VERSION;
use crate::store::writer::Writer;
use crate::store::{Journal, StoreError};
use crate::time::{DAY, Millis, SECOND};

const REPLICA: u64 = 0x5eed;
/// A metrics request with one empty resource.
const METRICS: &[u8] = b"\x0a\x00";
/// The same things happen before the checkpoint and after it, in traces that are numbered from these.
const HALVES: [u64; 2] = [100, 200];
const WRITTEN_FOR: Millis = 20 * SECOND;

fn settings(directory: &Path) -> Settings {
    config::from_yaml(&format!(
        "storage: {{directory: '{}'}}
sampling:
  sample_rate: {{off: 0, shop: 1}}
  rules: [{{name: flagged, match: {{attributes: {{user.feedback: bad}}}}, sample_rate: 1}}]
  sample_by: conversation
  throttle: 7
  cost_budget: 100
  cost_estimate: 1
exporters:
  otlp_http/judge: {{endpoint: 'http://localhost:1', signals: [traces, metrics]}}",
        directory.display()
    ))
}

fn open(directory: &Path, now: Millis) -> (Rig, Journal) {
    let settings = settings(directory);
    let mut engine = Engine::new(&settings, START + now);
    let journal = engine.open_storage(settings.storage.as_ref().unwrap(), START + now).unwrap();
    (Rig { engine, now }, journal)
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
    rig.engine.pass_through(Signal::Metrics, METRICS, &headers, rig.wall()).unwrap();
    rig.at(rig.now + WRITTEN_FOR / 4);
    let mut batch = take_all(rig);
    batch.retain(|queued| Received::all_in(queued).any(|span| span.trace() == delivered));
    rig.engine.finish_delivery(0, &batch, &[true], Default::default(), rig.wall());
    rig.send([evaluation(judging, &record_id(delivered), 0.25)]);
    rig.send([evaluation(judging + 1, &format!("open-{first}"), 0.5)]);
    rig.at(rig.now + WRITTEN_FOR / 4);
}

/// As a replica of a fleet, with a ledger that never answers.
fn report_in_a_fleet(directory: &Path) {
    let mut settings = settings(directory);
    settings.ledger = config::from_yaml("ledger: {url: 'redis://localhost:1'}").ledger;
    let (storage, wall) = (settings.storage.as_ref().unwrap(), START + WRITTEN_FOR);
    let mut engine = Engine::new(&settings, wall - SECOND);
    let journal = unlocked(|| engine.open_storage(storage, wall - SECOND)).unwrap();
    for (id, came) in [(1, wall - SECOND), (2, wall)] {
        let content = Content::Cost { amount: Money(id * 1_000_000_000), source: CostSource::Posted };
        engine.report(Report { id, record: Some(RecordId::of("unknown")), content }, came);
    }
    engine.forget_shared_reports(0, wall);
    Writer::new(Arc::new(engine), journal, storage).unwrap().commit(false);
}

fn write(directory: &Path) {
    let (mut rig, journal) = open(directory, 0);
    rig.engine.fleet.replica = REPLICA;
    happen(&mut rig, HALVES[0]);
    let (engine, storage) = (Arc::new(rig.engine), settings(directory).storage.unwrap());
    // A new journal starts with a checkpoint.
    let journal = Writer::new(engine.clone(), journal, &storage).unwrap().into_journal();
    rig.engine = Arc::into_inner(engine).unwrap();
    happen(&mut rig, HALVES[1]);
    Writer::new(Arc::new(rig.engine), journal, &storage).unwrap().commit(false);
    report_in_a_fleet(directory);
}

fn copy_of(directory: &Path) -> TempDir {
    let copy = TempDir::new().unwrap();
    fs::copy(directory.join("journal"), copy.path().join("journal")).unwrap();
    copy
}

/// The trace and span numbers of the queued spans, and the headers of the queued metrics.
fn queued(rig: &Rig) -> (BTreeSet<(u64, u64)>, Vec<String>) {
    let items = take_all(rig);
    let team = |queued: &Queued| match &queued.item.cargo {
        Cargo::Whole { signal: Signal::Metrics, request, headers } if request == METRICS => {
            String::from_utf8(headers[0].1.clone()).ok()
        }
        _ => None,
    };
    let spans = items.iter().flat_map(Received::all_in).map(|span| (span.trace(), span.id()));
    (spans.collect(), items.iter().filter_map(team).collect())
}

fn in_both_halves(spans: &[(u64, u64)]) -> BTreeSet<(u64, u64)> {
    HALVES.iter().flat_map(|first| spans.iter().map(move |(trace, id)| (first + trace, *id))).collect()
}

/// What waits to be sent does not depend on the date.
fn assert_spans_are_whole(rig: &mut Rig) {
    assert_eq!(rig.engine.fleet.replica, REPLICA);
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

fn assert_opens_whole(directory: &Path) {
    let copies = [(); 2].map(|()| copy_of(directory));
    assert_spans_are_whole(&mut open(copies[0].path(), 1000 * DAY).0);

    let (mut rig, _journal) = open(copies[1].path(), WRITTEN_FOR);
    let status = rig.status();
    assert_eq!([status.budget.limits.spent_usd, status.budget.limits.reserved_usd], [0.5, 3.5]);
    assert_eq!(status.budget.unbudgeted_usd, 2.0, "the report that was not yet shared");
    assert_eq!((status.scores[0].count, status.scores[0].mean), (2, 0.25));
    for first in HALVES {
        let told = |id: String| rig.engine.explain(&id, None, rig.wall()).explanation;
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

#[test]
fn what_this_version_writes_opens_whole() {
    let directory = TempDir::new().unwrap();
    write(directory.path());
    assert_opens_whole(directory.path());
}

#[test]
fn what_each_version_wrote_opens_whole() -> Result<(), StoreError> {
    let current = fixture(FORMAT_VERSION);
    if std::env::var_os("WRITE_STORAGE_FIXTURE").is_some() && !current.exists() {
        write(&current);
    }
    (1..=FORMAT_VERSION).for_each(|version| assert_opens_whole(&fixture(version)));

    // A new kind of entry fails to compile here, until the fixture has one.
    let mut seen = [false; 12];
    Journal::open(copy_of(&current).path(), |entry| {
        seen[match entry {
            Entry::Replica(_) => 0,
            Entry::Book(_) => 1,
            Entry::Change { .. } => 2,
            Entry::Queued { .. } => 3,
            Entry::Finished { .. } => 4,
            Entry::Shard(ShardEntry::Open { .. }) => 5,
            Entry::Shard(ShardEntry::Closed { .. }) => 6,
            Entry::Shard(ShardEntry::Context { .. }) => 7,
            Entry::Shard(ShardEntry::ContextEnded { .. }) => 8,
            Entry::Shard(ShardEntry::Memo(_)) => 9,
            Entry::Unshared(_) => 10,
            Entry::Shared { .. } => 11,
        }] = true;
    })?;
    assert_eq!(seen, [true; 12]);
    Ok(())
}
