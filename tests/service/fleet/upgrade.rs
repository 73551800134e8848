//! Upgrades from the real first release, which `checks/first-release` builds. That takes minutes, so CI skips these.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use super::*;

static FIRST_RELEASE: LazyLock<PathBuf> = LazyLock::new(|| {
    let built = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/checks/first-release")).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    String::from_utf8(built.stdout).unwrap().trim().into()
});

fn start_first_release(config: Value) -> Sieve {
    let mut folder = Folder::new(config);
    folder.program = FIRST_RELEASE.clone();
    Sieve::start_in(folder, &[])
}

fn upgrade(sieve: &mut Sieve) {
    sieve.folder.program = PROGRAM.into();
    sieve.restart();
}

#[test]
#[ignore = "builds the first release"]
fn a_directory_opens_whole_though_the_migration_is_killed_again_and_again() {
    const RECORDS: u64 = 400;
    avoid_midnight();
    let judge = Backend::in_mode(Mode::Down);
    let mut sieve = start_first_release(json!({
        "storage": {"directory": "data"},
        "sampling": {"cost_budget": 1000, "cost_estimate": 1},
        "exporters": {"otlp_http": judge.exporter(json!({}))},
    }));
    let padded = |(trace, id)| record_span(trace, id).padded(20_000);
    (1..=RECORDS).for_each(|trace| sieve.send(whole([trace]).map(padded)));
    sieve.wait_for_decisions(RECORDS);
    sieve.send(whole([RECORDS + 1]).skip(1).map(padded));
    sieve.report_cost(json!({"usd": 3, "record_id": record_id(1), "id": "once"}));
    sieve.http().post_json("/v1/scores", json!({"record_id": record_id(1), "metric": "tone", "score": 0.5})).ok();
    sieve.kill();

    sieve.folder.program = PROGRAM.into();
    let is_migrated = |folder: &Folder| std::fs::metadata(folder.path("data/journal")).unwrap().len() < 100;
    let mut kills = 0;
    for file in ["payload-000001", "journal-000001", "payload-000002"] {
        let mut child = sieve.folder.command().args(["--config", CONFIG_FILE]).spawn().unwrap();
        while !sieve.folder.path("data").join(file).exists() && !is_migrated(&sieve.folder) {}
        child.kill().and_then(|()| child.wait()).unwrap();
        kills += u32::from(!is_migrated(&sieve.folder));
    }
    assert!(kills > 0, "no kill fell within the migration");

    sieve.restart();
    sieve.report_cost(json!({"usd": 3, "record_id": record_id(1), "id": "once"}));
    let figures = ["/budget/spent_usd", "/budget/reserved_usd", "/scores/0/mean", "/records/open"];
    assert_eq!(figures.map(|pointer| sieve.figure(pointer)), [3.0, RECORDS as f64 - 1.0, 0.5, 1.0]);
    sieve.send([record_span(RECORDS + 1, 1)]);
    judge.set(Mode::Accept);
    sieve.wait_until_delivered();
    assert_eq!(judge.numbers(), Vec::from_iter(whole(1..=RECORDS + 1)));
    sieve.stop();

    sieve.folder.program = FIRST_RELEASE.clone();
    assert_contains(&sieve.folder.run(&["--config", CONFIG_FILE]).stderr, "has format version 2");
}

#[test]
#[ignore = "builds the first release, and needs valkey-server"]
fn a_fleet_holds_one_budget_and_one_decision_a_record_while_it_is_upgraded() {
    let rules = json!([{"name": "errors", "match": {"error": true}, "sample_rate": 1}]);
    let sampling = json!({"sample_rate": 0, "rules": rules, "cost_budget": 70, "cost_estimate": 1});
    let mut fleet =
        Fleet::start_with(json!({"storage": {"directory": "data"}, "sampling": sampling}), start_first_release);
    for upgraded in 0..=3 {
        // The failure is at one replica, and the root most often at another.
        let traces = upgraded * 20 + 1..upgraded * 20 + 21;
        fleet.begin_with(traces.clone(), Span::failed);
        if let Some(replica) = fleet.replicas.get_mut(upgraded as usize) {
            replica.stop();
            upgrade(replica);
            wait_for_ledger(replica, true);
        }
        fleet.finish(traces.clone());
        fleet.wait_until_delivered();
        if upgraded < 3 {
            // Each cost goes to some replica of either release, and is counted by the one that chose its record.
            for trace in traces {
                fleet.replicas[trace as usize % 3].report_cost(json!({"usd": 1, "record_id": record_id(trace)}));
            }
            fleet.wait_for_figure("/budget/spent_usd", (upgraded + 1) as f64 * 20.0);
        }
    }
    assert_eq!(tally(&fleet.outcome(false)), [("evaluated", 70), ("over_budget", 10)]);
}

#[test]
#[ignore = "builds the first release, and needs valkey-server"]
fn replicas_of_both_releases_hold_one_throttle_and_give_one_answer() {
    let mut fleet = Fleet::start_with(json!({"sampling": {"throttle": 10}}), start_first_release);
    upgrade(&mut fleet.replicas[0]);
    wait_for_ledger(&fleet.replicas[0], true);
    let answers = Vec::from_iter((0..30).map(|record| {
        let ask = |replica: usize| fleet.replicas[replica % 3].decide("shop", &format!("r{record}"))["sampled"] == true;
        let answers = [record, record + 1, record + 2].map(ask);
        assert_eq!(answers, [answers[0]; 3]);
        answers[0]
    }));
    assert_eq!(answers.iter().filter(|is_chosen| **is_chosen).count(), 10);
}
