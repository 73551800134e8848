use super::json_lines;
use crate::support::*;

const HOUR: u64 = 3_600_000;

fn backfill(folder: &Folder, flags: &[&str]) -> Ended {
    folder.run(&[&["backfill", "--config", CONFIG_FILE, "stored.jsonl"], flags].concat())
}

/// Four records of two spans, in traces 1 to 4, that end at 01:00 to 04:00. Limits would let none through.
fn stored(exporters: Value) -> Folder {
    let sampling = json!({"sample_rate": 0, "throttle": 1, "cost_budget": 0.01, "cost_estimate": 0.25});
    let folder = Folder::new(json!({"sampling": sampling, "exporters": exporters}));
    let records =
        [("shop", "evaluated"), ("shop", "not_sampled"), ("search", "over_budget"), ("search", "not_configured")];
    let requests = (1..).zip(records).map(|(trace, (app, reason))| {
        let root = record_root(trace, app, &format!("r{trace}")).with(REASON, reason);
        let spans = [span(trace, 2).under(1).of_record(app, &format!("r{trace}")), root];
        spans.map(|span| span.during(0, trace * HOUR)).into()
    });
    folder.write("stored.jsonl", json_lines(requests.chain([vec![eval_root(9, "r1", 1.0)]])));
    folder
}

fn traces(backend: &Backend) -> Vec<u64> {
    backend.numbers().chunks(2).map(|pair| pair[1].0).collect()
}

#[test]
fn a_skipped_record_is_explained_backfilled_and_paid_for_outside_the_budget() {
    avoid_midnight();
    let (evaluator, [chosen, skipped]) =
        (Backend::start(), [true, false].map(|it| record_ids("shop", 0.5, it).next().unwrap()));
    let sieve = Sieve::start(json!({
        "sampling": {"sample_rate": 0.5, "cost_budget": 1, "throttle": 1},
        "exporters": {"otlp_http": evaluator.exporter(json!({})), "file": {"path": "stored.jsonl", "records": "all"}},
    }));
    let child = span(2, 2).under(1).of_record("shop", &skipped).llm().padded(100);
    sieve.send([record_root(1, "shop", &chosen), child.clone(), record_root(2, "shop", &skipped)]);
    sieve.wait_for_figure("/exporters/1/sent_spans", 3);
    evaluator.wait_for_spans(1);
    assert_contains(&sieve.folder.run(&["explain", &skipped, "--admin", &sieve.admin_url()]).stdout, "not sampled");

    let ended = backfill(&sieve.folder, &["--skipped"]).with_code(0);
    assert_contains(&ended.stdout, "Sent 1 of 2 records to otlp_http.");
    let [_, sent_child, root] = &evaluator.spans()[..] else { panic!("{:?}", evaluator.numbers()) };
    assert_eq!((sent_child, root.clone().unstamped()), (&child, record_root(2, "shop", &skipped)));
    assert_eq!(
        json!([root.get(REASON), root.get(SAMPLED), root.get(SAMPLE_RATE)]),
        json!(["not_configured", true, 1.0])
    );

    sieve.send([eval_root(3, &skipped, 5.0)]);
    assert_eq!([sieve.figure("/budget/unbudgeted_usd"), sieve.figure("/budget/spent_usd")], [5.0, 0.0]);
    assert_eq!(sieve.decided(), 2);
}

#[test]
fn each_filter_picks_its_records() {
    let cases: [(&[&str], &[u64]); 8] = [
        (&[], &[1, 2, 3, 4]),
        (&["--record", "r4", "--record", "r2"], &[2, 4]),
        (&["--app", "search"], &[3, 4]),
        (&["--skipped"], &[2, 3]),
        (&["--since", "2026-01-01T02:00:00Z", "--until", "2026-01-01T04:00"], &[2, 3]),
        (&["--since", "2026-01-01", "--until", "2026-01-01T03:30:00+02:00"], &[1]),
        (&["--until", "1h", "--app", "shop", "--skipped"], &[2]),
        (&["--since", "1h"], &[]),
    ];
    for (flags, expected) in cases {
        let evaluator = Backend::start();
        let ended = backfill(&stored(json!({"otlp_grpc": evaluator.exporter(json!({}))})), flags).with_code(0);
        assert_eq!(traces(&evaluator), expected, "{flags:?}");
        assert_contains(&ended.stdout, &format!("Sent {} of 4", expected.len()));
    }
}

#[test]
fn a_dry_run_gives_the_count_and_the_cost_and_sends_nothing() {
    let evaluator = Backend::start();
    let ended = backfill(&stored(json!({"otlp_http": evaluator.exporter(json!({}))})), &["--dry-run", "--skipped"]);
    assert_contains(&ended.with_code(0).stdout, "Would send 2 of 4 records to otlp_http. Likely cost: $0.50");
    assert!(evaluator.received().is_empty());
}

#[test]
fn it_sends_to_the_evaluators_or_to_the_exporter_named() {
    let [shop, store, audit] = [(); 3].map(|()| Backend::start());
    let folder = stored(json!({
        "otlp_http/shop": shop.exporter(json!({"apps": ["shop"], "decisions": "all"})),
        "otlp_http/store": store.exporter(json!({"records": "all"})),
        "otlp_http/audit": audit.exporter(json!({"records": "none"})),
    }));
    assert_contains(&backfill(&folder, &[]).with_code(0).stdout, "Sent 2 of 4");
    backfill(&folder, &["--exporter", "otlp_http/store", "--record", "r3"]).with_code(0);
    let refusal = backfill(&folder, &["--exporter", "otlp_http/audit"]).with_code(2).stderr;
    assert_contains(&refusal, "one of: otlp_http/shop, otlp_http/store");
    assert_eq!([traces(&shop), traces(&store), traces(&audit)], [vec![1, 2], vec![3], vec![]]);
}

#[test]
fn it_fails_unless_everything_was_delivered() {
    for mode in [Mode::Refuse, Mode::Down, Mode::RejectSpans(1)] {
        let evaluator = Backend::in_mode(mode);
        let exporter = evaluator.exporter(json!({"retry_on_failure": {"max_elapsed_time": "100ms"}}));
        let ended = backfill(&stored(json!({"otlp_http": exporter})), &[]).with_code(1);
        assert_contains(&ended.stderr, "not delivered");
        assert_eq!(ended.stdout, "");
    }
}

#[test]
fn a_record_that_is_not_there_is_an_error_and_the_others_are_sent() {
    let evaluator = Backend::start();
    let folder = stored(json!({"otlp_http": evaluator.exporter(json!({}))}));
    assert_contains(&backfill(&folder, &["--record", "r1", "--record", "r99"]).with_code(1).stderr, ": r99");
    assert_eq!(traces(&evaluator), [1]);
    assert_contains(&backfill(&folder, &["--since", "01/02/2026"]).with_code(2).stderr, "write it as 2026-12-24");
}

#[test]
fn an_input_larger_than_its_memory_is_delivered_whole() {
    let evaluator = Backend::start();
    let exporters = json!({"otlp_http": evaluator.exporter(json!({"compression": "none"}))});
    let folder = Folder::new(json!({"memory_limit_mib": 16, "exporters": exporters}));
    let record = |trace| vec![span(trace, 2).under(1).padded(100_000), span(trace, 1).during(0, trace * 1000)];
    for trace in 1..=150 {
        folder.write(&format!("stored.jsonl/{trace:03}"), request(record(trace)).encode_to_vec());
    }
    backfill(&folder, &[]).with_code(0);
    assert_eq!(traces(&evaluator), Vec::from_iter(1..=150));
}

#[test]
fn a_record_that_is_stored_twice_is_sent_once() {
    let evaluator = Backend::start();
    let folder = stored(json!({"otlp_http": evaluator.exporter(json!({}))}));
    backfill(&folder, &["stored.jsonl"]).with_code(0);
    assert_eq!(evaluator.numbers().iter().filter(|(_, id)| *id == 1).count(), 4);
}

#[test]
fn it_needs_the_variables_only_of_the_exporters_that_it_sends_to() {
    let evaluator = Backend::start();
    let folder = stored(json!({
        "otlp_http": evaluator.exporter(json!({})),
        "otlp_grpc/store": {"endpoint": "${env:STORE}", "records": "all"},
    }));
    backfill(&folder, &[]).with_code(0);
    assert_eq!(traces(&evaluator), [1, 2, 3, 4]);
    backfill(&folder, &["--exporter", "otlp_grpc/store", "--dry-run"]).with_code(0);
    assert_contains(&backfill(&folder, &["--exporter", "otlp_grpc/store"]).with_code(2).stderr, "STORE is not set");
}

#[test]
fn a_trace_may_be_named_as_a_backend_shows_it() {
    let evaluator = Backend::start();
    let folder = Folder::new(json!({"exporters": {"otlp_http": evaluator.exporter(json!({}))}}));
    folder.write("stored.jsonl", json_lines((10..13).map(|trace| vec![span(trace, 1)])));
    let (in_mlflow, in_upper_case) = (format!("tr-{}", trace_hex(10)), trace_hex(12).to_uppercase());
    backfill(&folder, &["--record", &in_mlflow, "--record", &in_upper_case]).with_code(0);
    assert_eq!(evaluator.numbers(), [(10, 1), (12, 1)]);
}
