//! How much of the disk payload may take, and that it is given back.

use bytes::Bytes;
use opentelemetry_proto::tonic::trace::v1::ResourceSpans;
use prost::Message;

use super::StoredRig;
use super::disk::SimulatedDisk;
use crate::config::MIB;
use crate::engine::NotTaken;
use crate::engine::tests::rig::{self, DECISIONS, JUDGE, Sending, record_id, span};
use crate::route::queue::Commit;
use crate::time::{MINUTE, SECOND};

const RECORD_BYTES: usize = 25_000;

fn open(disk: &SimulatedDisk, yaml: &str) -> StoredRig {
    StoredRig::open(disk, &rig::settings(yaml), 0).unwrap()
}

fn record(trace: u64) -> impl Iterator<Item = Sending> {
    (1..=10).rev().map(move |id| span(trace, id, id - 1).weighing(RECORD_BYTES / 10))
}

impl StoredRig {
    fn offer(&mut self, spans: impl IntoIterator<Item = Sending>) -> Result<(), NotTaken> {
        let taken = self.rig.try_send(spans);
        self.pass(100);
        taken
    }

    fn pass(&mut self, time: u64) {
        self.rig.at(self.rig.now + time).deliver(DECISIONS);
        assert!(self.writer.finish_checkpoint(self.rig.moment().steady));
    }
}

#[test]
fn with_the_judge_away_its_queue_fills_most_of_the_disk_though_it_shared_files_with_skipped_records() {
    const RULES: &str = "sampling: {sample_rate: 0.3, rules: [{name: e, match: {error: true}, sample_rate: 1}]}";
    for (storage, volume) in [("max_size_mib: 16", 1024 * MIB), ("", 16 * MIB)] {
        let disk = SimulatedDisk::default();
        disk.set_capacity(volume as u64);
        let mut stored =
            open(&disk, &format!("storage: {{directory: unused, {storage}}}\nrecords: {{settle: 1s}}\n{RULES}"));
        let (mut trace, mut refusals) = (1, 0);
        while refusals < 30 {
            (trace, refusals) = stored.offer(record(trace)).map_or((trace, refusals + 1), |()| (trace + 1, 0));
            assert!(disk.size_of("") <= 16 * MIB);
        }
        let status = stored.rig.status();
        assert!(status.exporters[JUDGE].queued_bytes > 16 * MIB / 10 * 8, "{}", status.exporters[JUDGE].queued_bytes);
        assert_eq!((status.records.closed_by["memory"], status.storage.unwrap().health.up), (0, true));
        stored.pass(MINUTE);
        assert!(stored.rig.engine.memory_used() < MIB);

        assert_eq!(stored.rig.deliver(JUDGE).len() as u64, status.exporters[JUDGE].queued_spans);
        (0..2).for_each(|_| stored.pass(3 * SECOND));
        assert_eq!((disk.size_of("payload-"), stored.offer(record(trace))), (0, Ok(())));
    }
}

#[test]
fn payload_is_written_once_for_all_exporters_and_is_in_no_checkpoint() {
    let disk = SimulatedDisk::default();
    let mut stored = open(
        &disk,
        "  debug/a: {records: all, decisions: none}\n  debug/b: {records: chosen, decisions: none, stamp_spans: all}\nstorage: {directory: unused}",
    );
    (1..=20).for_each(|trace| stored.offer(record(trace)).unwrap());
    stored.pass(MINUTE);
    stored.checkpoint();
    assert!((20 * RECORD_BYTES..21 * RECORD_BYTES).contains(&disk.size_of("payload-")));
    assert!(disk.size_of("journal") < RECORD_BYTES);
    assert_eq!([JUDGE, 2, 3].map(|place| stored.rig.deliver(place).len()), [200; 3]);
}

#[test]
fn what_leaves_within_seconds_is_not_read_back() {
    let disk = SimulatedDisk::default();
    let mut stored = open(&disk, "storage: {directory: unused}");
    stored.offer(record(1)).unwrap();
    stored.pass(5 * SECOND);
    let is_in_memory = |stored: &StoredRig| {
        let queued = stored.rig.engine.queues()[JUDGE].restate(0, 1, Commit(u64::MAX));
        queued[0].item.payloads().all(|payload| payload.blob.bytes().is_some())
    };
    assert!(is_in_memory(&stored));
    stored.pass(10 * SECOND);
    assert!(!is_in_memory(&stored));
}

#[test]
fn a_request_is_freed_once_it_is_stored_and_its_spans_read_back_however_their_lengths_were_written() {
    const RULES: &str = "sampling: {sample_rate: 0, rules: [{name: e, match: {error: true}, sample_rate: 1}]}";
    let in_four_bytes = |field: u8, message: Vec<u8>| {
        let length = [0, 7, 14, 21].map(|shift| (message.len() >> shift) as u8 & 0x7f | u8::from(shift < 21) << 7);
        [&[field << 3 | 2], &length[..], &message].concat()
    };
    let encoded = |span: Sending| ResourceSpans::from(span).scope_spans[0].spans[0].encode_to_vec();
    let spans = [span(1, 2, 1), span(2, 2, 1), span(1, 3, 1).weighing(RECORD_BYTES)];
    let scope = spans.into_iter().flat_map(|span| in_four_bytes(2, encoded(span))).collect();
    let request = Bytes::from(in_four_bytes(1, in_four_bytes(2, scope)));

    let mut stored = open(&SimulatedDisk::default(), &format!("storage: {{directory: unused}}\n{RULES}"));
    stored.rig.try_encoded(request.clone()).unwrap();
    assert!(!request.is_unique() && stored.rig.engine.memory_used() > request.len());
    assert!(stored.commit() && request.is_unique());
    stored.offer([span(1, 1, 0).failed()]).unwrap();
    stored.pass(15 * SECOND);
    assert_eq!(Vec::from_iter(stored.rig.deliver(JUDGE).iter().map(|span| span.id())), [2, 3, 1]);
}

#[test]
fn payload_is_written_past_the_page_cache_until_some_is_read_back() {
    let disk = SimulatedDisk::default();
    let mut stored = open(&disk, "storage: {directory: unused}");
    stored.offer([span(1, 1, 0).weighing(5 * MIB)]).unwrap();
    assert_eq!(disk.uncached() / MIB, 5);
    stored.pass(15 * SECOND);
    assert_eq!(stored.rig.deliver(JUDGE).len(), 1);
    stored.offer([span(2, 1, 0).weighing(5 * MIB)]).unwrap();
    assert_eq!(disk.uncached() / MIB, 5);
}

#[test]
fn a_long_run_with_a_span_in_every_file_pins_none_of_them() {
    let disk = SimulatedDisk::default();
    let mut stored = open(&disk, "storage: {directory: unused, max_size_mib: 64}");
    for trace in 1..=400 {
        stored.offer(record(trace).chain([span(0xabc, 1 + trace, 1)])).unwrap();
        stored.rig.deliver(JUDGE);
    }
    for _ in 0..4 {
        stored.pass(16 * SECOND);
        stored.rig.deliver(JUDGE);
    }
    assert!(disk.size_of("payload-") < 2 * RECORD_BYTES, "{}", disk.size_of("payload-"));
    stored.offer([span(0xabc, 1, 0)]).unwrap();
    stored.pass(5 * SECOND);
    assert_eq!(stored.rig.deliver(JUDGE).len(), 401);
}

#[test]
fn open_runs_many_times_the_memory_wait_for_their_last_step() {
    let rules = "sampling: {sample_rate: 0, rules: [{name: e, match: {error: true}, sample_rate: 1}]}";
    let disk = SimulatedDisk::default();
    let mut stored = open(&disk, &format!("memory_limit_mib: 16\nstorage: {{directory: unused}}\n{rules}"));
    for step in 2..22 {
        stored.offer((1..=100).map(|trace| span(trace, step, 1).weighing(20_000))).unwrap();
    }
    stored
        .offer((1..=100).map(|trace| if trace % 10 == 0 { span(trace, 1, 0).failed() } else { span(trace, 1, 0) }))
        .unwrap();
    stored.pass(5 * SECOND);
    assert_eq!((stored.rig.deliver(JUDGE).len(), stored.rig.status().records.closed_by["root"]), (10 * 21, 100));
}

#[test]
fn a_request_that_a_full_volume_cannot_take_changes_nothing() {
    let disk = SimulatedDisk::default();
    let mut stored = open(&disk, "storage: {directory: unused}");
    stored.offer(record(1).chain([span(2, 2, 1).weighing(MIB)])).unwrap();
    disk.set_capacity(0);
    stored.pass(5 * SECOND);
    let cost = span(9, 1, 0).with("ao.span_type", "eval_root").with("ao.eval.target_record_id", record_id(1));
    let cost = cost.with("ao.cost.cost", 1.0);
    assert_eq!(stored.offer([cost.clone()]), Err(NotTaken::Storage));
    assert_eq!(stored.offer(record(3).chain([cost.clone()])), Err(NotTaken::Storage));
    let status = stored.rig.status();
    assert_eq!((status.records.open, status.budget.limits.spent_usd), (1, 0.0));
    assert!(status.storage.unwrap().health.fault.unwrap().contains("the volume is full"));
    assert!(status.problems.iter().any(|problem| problem.kind == "storage_failing"));

    // There is still room to note that this was delivered.
    assert_eq!(stored.rig.deliver(JUDGE).len(), 10);
    stored.pass(SECOND);
    disk.set_capacity(1 << 30);
    stored.pass(SECOND);
    stored.offer([cost]).unwrap();
    assert_eq!(stored.rig.status().budget.limits.spent_usd, 1.0);
}

#[test]
fn an_exporter_that_throttles_never_costs_a_sender_a_refusal() {
    for storage in ["storage: {directory: unused, max_size_mib: 16}", "memory_limit_mib: 32"] {
        let settings = rig::settings(&format!("  debug/dead: {{records: chosen, when_full: throttle}}\n{storage}"));
        let mut stored =
            settings.storage.is_some().then(|| StoredRig::open(&SimulatedDisk::default(), &settings, 0).unwrap());
        let mut plain = rig::Rig::new(&format!("  debug/dead: {{records: chosen, when_full: throttle}}\n{storage}"));
        for trace in 1..=150 {
            // A long run, a finished record, and a late span of the first record.
            let spans =
                [span(1000 + trace, 2, 1), span(trace, 1, 0), span(1, 1 + trace, 1)].map(|span| span.weighing(100_000));
            let rig = stored.as_mut().map_or(&mut plain, |stored| &mut stored.rig);
            assert_eq!(rig.try_send(spans), Ok(()), "{storage}, request {trace}");
            rig.at(rig.now + SECOND).deliver(DECISIONS);
            rig.deliver(JUDGE);
            stored.iter_mut().for_each(|stored| (0..2).for_each(|_| stored.pass(0)));
        }
        let status = stored.as_ref().map_or(&plain, |stored| &stored.rig).status();
        assert!(status.exporters[2].backlog && status.exporters[2].lost_by_reason["exporter_backlog"] > 0);
    }
}
