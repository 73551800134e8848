//! After every step of a random run, the directory is opened again and must give the live engine's state.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::StoredRig;
use super::disk::SimulatedDisk;
use crate::engine::keeper::Entry;
use crate::engine::tests::rig::{self, Rig, record_id, span};
use crate::engine::tests::tangles::tangled;
use crate::format::journal::{self, Placer};
use crate::record::restate::ShardEntry;
use crate::route::payload::{Address, Blob};
use crate::sampling::restate::{BookEntry, BookPart};
use crate::time::{SECOND, Steady};

const EXPORTERS: usize = 3;
const SETTINGS: &str = "  debug/store: {records: all, decisions: none, stamp_prefix: own.}
storage: {directory: unused, max_size_mib: 2}
records: {idle: 40s}
sampling:
  sample_rate: 0.5
  rules:
    - {name: errors, match: {error: true, attributes: {a: b}}, sample_rate: 0.8}
    - {name: down, match: {attributes: {thumb: down}}, sample_rate: 0.9}
  throttle: 6
  cost_budget: 30
  cost_estimate: 1
  cost_settle: 1m";

/// Names a blob by what is read back, wherever it lies.
struct ByContent<'a>(&'a Rig);

impl Placer for ByContent<'_> {
    fn place(&mut self, blob: &Arc<Blob>) -> (Address, Address) {
        let bytes = self.0.reader.read(std::slice::from_ref(blob)).unwrap().get(blob).expect("payload was lost");
        [Address { file: crc32fast::hash(&bytes), offset: 0 }; 2].into()
    }
}

/// Every entry of a checkpoint, but for the waits that a restart begins afresh. And what users see of it.
fn state(rig: &Rig) -> BTreeSet<String> {
    let status = rig.status();
    let mut entries = rig.engine.restated();
    for entry in &mut entries {
        match entry {
            Entry::Shard(ShardEntry::Open { head, .. }) => (head.opened, head.touched) = <(Steady, Steady)>::default(),
            Entry::Shard(ShardEntry::Context { head, .. }) => (head.opened, head.touched) = Default::default(),
            // An app that has only been seen has a row of zeros, which no change tells of.
            Entry::Book(BookEntry::Part { part: BookPart::Totals(totals), .. }) => {
                totals.apps.retain(|_, usage| usage.sampled_weight > 0.0)
            }
            _ => {}
        }
    }
    let encoded = entries.chunks(1).map(|entry| hex::encode(journal::encode(entry, &mut ByContent(rig))));
    let queued = Vec::from_iter(status.exporters.iter().map(|exporter| (exporter.queued_spans, exporter.queued_bytes)));
    let money = [status.budget.limits.spent_usd, status.budget.limits.reserved_usd, status.budget.unbudgeted_usd];
    encoded.chain([format!("{:?}", (status.records.open, queued, money, status.scores))]).collect()
}

fn step(stored: &mut StoredRig, rng: &mut SmallRng, first_trace: u64) {
    let (rig, trace) = (&mut stored.rig, first_trace + rng.random_range(0..6));
    match rng.random_range(0..23) {
        0..8 => {
            let spans = [(); 4].map(|()| {
                let (trace, place) = (first_trace + rng.random_range(0..6), rng.random_range(0..8));
                tangled(rng, trace, place).weighing(rng.random_range(0..3000)).with("a", "b")
            });
            rig.send(spans);
        }
        8..10 => {
            let judge = span(rng.random_range(1000..1020), 1, 0).with("ao.span_type", "eval_root");
            let judge = judge.with("ao.eval.target_record_id", record_id(trace)).with("ao.cost.cost", 0.25);
            rig.send([judge.with("ao.eval_root.metric_name", "tone").with("ao.eval_root.score", rng.random::<f64>())]);
        }
        10..15 => _ = rig.at(rig.now + [0, 1, 6, 45].choose(rng).unwrap() * SECOND),
        15..18 => _ = rig.deliver(rng.random_range(0..EXPORTERS)),
        18..21 => _ = rig.thumb(trace, ["up", "down"].choose(rng).unwrap()),
        _ if stored.writer.is_busy() => {}
        _ => stored.writer.begin_checkpoint(&Vec::from_iter((1..100).filter(|_| rng.random_bool(0.5)))),
    }
}

#[test]
fn the_directory_gives_the_live_engines_state_after_every_step() {
    let mut settings = rig::settings(SETTINGS);
    for seed in 0..6 {
        settings.records.keep_skipped = Duration::from_secs(seed % 2 * 90);
        let (rng, disk) = (&mut SmallRng::seed_from_u64(seed), SimulatedDisk::default());
        let mut live = StoredRig::open(&disk, &settings, 0).unwrap();
        // Checkpoints then last for many steps.
        live.writer.slice = 2 + seed as usize * 3;
        for count in 0..120 {
            step(&mut live, rng, 1 + count / 20 * 4);
            assert!(live.commit());
            let reopened = StoredRig::open(&disk.after_power_cut(count), &settings, live.rig.now).unwrap();
            let [found, expected] = [&reopened.rig, &live.rig].map(state);
            let (extra, missing) = (found.difference(&expected), expected.difference(&found));
            assert!(
                found == expected,
                "seed {seed}, step {count}: {extra:#?} in place of {missing:#?}",
                extra = Vec::from_iter(extra),
                missing = Vec::from_iter(missing)
            );
        }
    }
}

#[test]
fn an_account_that_gives_way_during_a_checkpoint_is_settled_once_whatever_the_room_afterwards() {
    const RECORDS: u64 = 400;
    let settings = |mib| {
        rig::settings(&format!("storage: {{directory: unused, max_size_mib: {mib}}}\nsampling: {{cost_estimate: 1}}"))
    };
    let disk = SimulatedDisk::default();
    let mut live = StoredRig::open(&disk, &settings(2), 0).unwrap();
    live.writer.slice = 16;
    for trace in 1..=RECORDS {
        live.rig.send([span(trace, 1, 0)]);
        live.rig.at(live.rig.now + SECOND / 4);
        (0..2).for_each(|place| _ = live.rig.deliver(place));
        if !live.writer.is_busy() {
            live.writer.begin_checkpoint(&[]);
        }
        assert!(live.commit());
    }
    assert!(live.rig.status().budget.limits.spent_usd > 0.0, "no account gave way");

    let mut reopened = StoredRig::open(&disk.after_power_cut(0), &settings(64), live.rig.now).unwrap();
    for _ in 0..3 {
        reopened.rig.at(reopened.rig.now + 3600 * SECOND);
        (0..2).for_each(|place| _ = reopened.rig.deliver(place));
    }
    let money = reopened.rig.status().budget.limits;
    assert_eq!((money.spent_usd, money.reserved_usd), (RECORDS as f64, 0.0));
}
