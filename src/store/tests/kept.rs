//! Skipped records on disk: they outlast a crash, make way for all else, and are erased in time.

use super::StoredRig;
use super::disk::SimulatedDisk;
use crate::engine::feedback::FeedbackOutcome::{AlreadyChosen, ChosenLate};
use crate::engine::tests::late::RULES;
use crate::engine::tests::rig::{self, DECISIONS, JUDGE, record_id, span};
use crate::time::{HOUR, MINUTE, Millis, SECOND};

fn open(disk: &SimulatedDisk, keep: &str, rate: f64, now: Millis) -> StoredRig {
    let settings = rig::settings(&format!(
        "storage: {{directory: unused, max_size_mib: 8}}
records: {{keep_skipped: {keep}, settle: 1s, max_age: 3h}}
sampling:\n  sample_rate: {rate}\n  {RULES}"
    ));
    StoredRig::open(disk, &settings, now).unwrap()
}

fn pass(stored: &mut StoredRig, time: Millis) {
    stored.rig.at(stored.rig.now + time).deliver(DECISIONS);
    assert!(stored.writer.finish_checkpoint(stored.rig.moment().steady));
}

#[test]
fn a_kept_record_and_its_feedback_outlast_crashes_and_leave_once() {
    let disk = SimulatedDisk::default();
    let mut stored = open(&disk, "1h", 0.0, 0);
    stored.rig.send([span(1, 3, 2).of_record("r", "shop"), span(1, 2, 1).of_record("r", "shop").record_root()]);
    stored.rig.send([span(1, 1, 0)]);
    (0..2).for_each(|_| pass(&mut stored, MINUTE));
    stored.rig.try_feedback("r", 0, serde_json::json!({"comment": "wrong"})).unwrap();
    assert!(stored.commit());

    let (mut disk, mut outcomes) = (disk, Vec::new());
    for now in [10 * MINUTE, 20 * MINUTE] {
        disk = disk.after_power_cut(now);
        stored = open(&disk, "1h", 0.0, now);
        outcomes.push(stored.rig.try_feedback("r", 0, serde_json::json!({"thumb": "down"})).unwrap());
        assert!(stored.commit());
    }
    let judged = stored.rig.deliver(JUDGE);
    assert_eq!(
        (outcomes, Vec::from_iter(judged.iter().map(|it| it.id()))),
        (vec![ChosenLate, AlreadyChosen], vec![3, 2, 1])
    );
    assert_eq!(["detail", "comment", "thumb"].map(|name| judged[1].get(name)), ["late", "wrong", "down"]);
}

#[test]
fn kept_records_cause_no_refusal_and_leave_the_disk_to_a_queue() {
    let taken_while_judge_is_away = |keep: &str| {
        let mut stored = open(&SimulatedDisk::default(), keep, 0.5, 0);
        // What is kept rises and falls with each checkpoint, so no one moment speaks for the run.
        let mut kept_in_all = 0;
        for request in 0..100 {
            stored.rig.send((0..20).map(|place| span(1_000_000 + 20 * request + place, 1, 0).weighing(25_000)));
            pass(&mut stored, SECOND);
            stored.rig.deliver(JUDGE);
            kept_in_all += stored.rig.status().late.kept;
        }
        let late = stored.rig.status().late;
        assert!(keep == "0s" || kept_in_all / 100 > 50 && late.crowded_out > 500, "{late:?}");
        let is_taken = |trace: &u64| {
            pass(&mut stored, SECOND);
            stored.rig.try_send([span(*trace, 1, 0).failed().weighing(100_000)]).is_ok()
        };
        (1..).take_while(is_taken).count()
    };
    let [without, with] = ["0s", "1h"].map(taken_while_judge_is_away);
    assert!(without > 60 && with + 1 >= without, "{with} against {without}");
}

#[test]
fn prompts_and_feedback_are_erased_soon_after_their_time_whatever_shares_their_files() {
    for has_long_run in [false, true] {
        let disk = SimulatedDisk::default();
        let mut stored = open(&disk, "1h", 0.0, 0);
        let holds = |text: &str| disk.contents().values().any(|file| String::from_utf8_lossy(file).contains(text));
        stored.rig.send([span(1, 1, 0).with("prompt", "a private question")]);
        for minute in 1..=72 {
            stored.rig.send([span(1 + minute, 1, 0)]);
            stored.rig.send(has_long_run.then(|| span(1000, 1 + minute, 1).weighing(2000)));
            if minute == 30 {
                stored.rig.try_feedback(&record_id(1), 0, serde_json::json!({"comment": "a private remark"})).unwrap();
            }
            (0..6).for_each(|_| pass(&mut stored, 10 * SECOND));
            assert!(
                minute * MINUTE > HOUR || holds("a private question") && holds("a private remark") == (minute >= 30)
            );
        }
        assert!(!holds("a private"), "{has_long_run}");
    }
}
