use super::json_lines;
use crate::support::*;

const MINUTE: u64 = 60_000;
const DAY: u64 = 24 * 60 * MINUTE;

/// With the real default of `settle`.
fn folder(config: Value, input: impl AsRef<[u8]>) -> Folder {
    let folder = Folder::new(merged(json!({"records": {"settle": "5s"}}), config));
    folder.write("input", input);
    folder
}

fn replay(folder: &Folder, flags: &[&str]) -> Ended {
    folder.run(&[&["replay", "--config", CONFIG_FILE, "input"], flags].concat())
}

/// Of each decision: the record, the time after [`EPOCH_MS`], and the reason.
fn decisions(ended: &Ended) -> Value {
    let lines = ended.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines
        .map(|it| json!([it["record_id"], it["at_ms"].as_u64().unwrap() - EPOCH_MS, it["eval_decision_reason"]]))
        .collect()
}

fn ending(trace: u64, app: &str, id: &str, end: u64) -> Vec<Span> {
    vec![record_root(trace, app, id).during(end - 500, end)]
}

#[test]
fn long_agent() {
    let steps = [1, 3, 5, 7]
        .map(|minute| span(1, 1 + minute).under(1).during(0, minute * MINUTE).with("llm.token_count.total", 10));
    let other_traffic =
        |minute: u64| ending(100 + minute, "other", &format!("other-{minute}"), minute * MINUTE + 30_000);
    let requests = steps.into_iter().zip([2, 4, 6, 7]).flat_map(|(step, minute)| [vec![step], other_traffic(minute)]);
    let input = json_lines(requests.chain([vec![span(1, 1).during(0, 8 * MINUTE)]]));
    let rules = json!([{"name": "whole", "match": {"min_tokens": 40, "min_duration": "8m"}, "sample_rate": 1}]);
    let ended = replay(&folder(json!({"sampling": {"sample_rate": 0, "rules": rules}}), input), &["--decisions"]);
    let of_agent = Vec::from_iter(ended.stdout.lines().filter(|line| line.contains(&trace_hex(1))));
    let expected = json!({
        "record_id": trace_hex(1), "app": "shop", "at_ms": EPOCH_MS + 8 * MINUTE + 5000,
        "sample_rate": 1.0, "eval_decision_reason": "evaluated", "sampled": true,
    });
    assert_eq!(of_agent, [expected.to_string()]);
}

#[test]
fn each_record_is_decided_at_its_exact_deadline() {
    let input = json_lines([
        vec![span(1, 2).under(1).during(0, 1000), span(2, 2).under_remote(1).during(0, 1000)],
        ending(3, "shop", "settled", 2001),
        ending(4, "shop", "extended", 3000),
        vec![span(4, 2).under(1).of_record("shop", "extended").during(0, 7999)],
        vec![span(3, 2).under(1).of_record("shop", "settled").during(0, 22_000)],
    ]);
    let expected =
        [("settled".into(), 7001), ("extended".into(), 12_999), (trace_hex(2), 31_000), (trace_hex(1), 301_000)];
    let ended = replay(&folder(json!({}), input), &["--decisions"]).with_code(0);
    assert_eq!(decisions(&ended), json!(expected.map(|(id, at)| json!([id, at, "evaluated"]))));
    assert_eq!(ended.stderr, "");
}

#[test]
fn ties_are_decided_in_order_of_arrival() {
    // Both kinds of record, in no order of their ids.
    let traces = Vec::from_iter((0..60_u64).map(|place| 1 + place * 37 % 61));
    let root =
        |&trace: &u64| if trace % 2 == 0 { span(trace, 1) } else { record_root(trace, "shop", &format!("r{trace}")) };
    let input = json_lines(traces.chunks(20).map(|traces| traces.iter().map(root).collect()));
    let ended = replay(&folder(json!({"sampling": {"throttle": 25}}), input), &["--decisions"]);
    let reasons = std::iter::repeat_n("evaluated", 25).chain(std::iter::repeat("throttled"));
    let expected = traces.iter().zip(reasons).map(|(trace, reason)| json!([root(trace).record_id(), 6000, reason]));
    assert_eq!(decisions(&ended), Value::from_iter(expected));
}

#[test]
fn the_throttle_and_the_budget_run_on_the_spans_clock() {
    let ends = [1000, 1000 + MINUTE, 1001 + MINUTE, 10 * MINUTE, DAY - 5001, DAY + 30 * MINUTE];
    let input = json_lines((1..).zip(ends).map(|(trace, end)| ending(trace, "shop", &format!("r{trace}"), end)));
    let sampling = json!({"throttle": 1, "cost_budget": 1, "cost_estimate": 0.5});
    let ended = replay(&folder(json!({"sampling": sampling}), input), &["--decisions"]);
    let reasons = Vec::from_iter(decisions(&ended).as_array().unwrap().iter().map(|decision| decision[2].clone()));
    assert_eq!(reasons, ["evaluated", "throttled", "evaluated", "over_budget", "over_budget", "evaluated"]);
}

#[test]
fn the_summary_is_by_app_and_by_hour_and_nothing_is_sent() {
    let backend = Backend::start();
    let config = json!({
        "sampling": {"sample_rate": {"shop": 1, "search": 0}, "cost_estimate": 0.25},
        "exporters": {"otlp_http": backend.exporter(json!({})), "file": {"path": "out"}},
        "storage": {"directory": "state"},
    });
    let records = [("shop", 1), ("search", 2), ("shop", 61), ("new\u{1b}[2J", 62)];
    let input =
        json_lines((1..).zip(records).map(|(it, (app, minute))| ending(it, app, &format!("r{it}"), minute * MINUTE)));
    let folder = folder(config, input);

    let table = replay(&folder, &[]).with_code(0).stdout;
    let rows = Vec::from_iter(table.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")));
    let expected = [
        "app records evaluated not_configured not_sampled throttled over_budget spend effective",
        r"new\u{1b}[2J 1 0 1 0 0 0 $0.25 1",
        "shop 2 2 0 0 0 0 $0.50 2",
        "(all) 4 2 1 1 0 0 $0.75 2",
        "2026-01-01 00:00 2 1 0 1 0 0 $0.25",
        "2026-01-01 01:00 2 1 1 0 0 0 $0.50",
    ];
    expected.iter().for_each(|row| assert!(rows.contains(&row.to_string()), "{row} is not in\n{table}"));

    let summary: Value = serde_json::from_str(&replay(&folder, &["--json"]).stdout).unwrap();
    let figures = [
        "/records",
        "/spent_usd",
        "/apps/1/app",
        "/apps/1/decisions/not_sampled",
        "/hours/1/hour",
        "/hours/1/spent_usd",
    ];
    assert_eq!(
        json!(figures.map(|it| summary.pointer(it))),
        json!([4, 0.75, "search", 1, "2026-01-01T01:00:00Z", 0.5])
    );
    assert!(backend.received().is_empty() && !folder.path("out").exists() && !folder.path("state").exists());
}

#[test]
fn input_far_out_of_order_is_warned_of_once() {
    let input =
        json_lines((1..).zip([DAY, MINUTE, 2 * MINUTE]).map(|(it, end)| ending(it, "shop", &format!("r{it}"), end)));
    let ended = replay(&folder(json!({}), input), &["--decisions"]).with_code(0);
    assert_eq!(ended.stderr.matches("far out of order: input:2").count(), 1, "{}", ended.stderr);
    assert_eq!((ended.stderr.lines().count(), ended.stdout.lines().count()), (1, 3));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let spans = [ending(1, "café", "a", 1000), ending(2, "shop", "b", 1000)];
    let (plain, whole) = (json_lines(spans.clone()), request(spans.concat()));
    let forms = [
        plain.clone().into_bytes(),
        format!("\u{FEFF}{}", plain.replace('\n', "\r\n")).into(),
        format!("\n\n{}", plain.replace('\n', "\n  \n")).into(),
        plain.trim_end().into(),
        plain.replace('\n', "").into(),
        plain.replace('\n', "\r").into(),
        gzip(plain.as_bytes()),
        format!("{:#}", json!(whole)).into(),
        whole.encode_to_vec(),
        gzip(&whole.encode_to_vec()),
    ];
    for (place, form) in forms.into_iter().enumerate() {
        let ended = replay(&folder(json!({}), form), &["--decisions"]).with_code(0);
        assert_eq!(decisions(&ended), json!([["a", 6000, "evaluated"], ["b", 6000, "evaluated"]]), "form {place}");
    }
}

#[test]
fn a_torn_line_is_named_and_spoils_only_itself() {
    let [first, torn, last] = [1, 2, 3].map(|it| json_lines([ending(it, "shop", &format!("r{it}"), 1000)]));
    let ended = replay(&folder(json!({}), format!("{first}{}\n{last}", &torn[..200])), &["--decisions"]).with_code(1);
    assert_eq!(decisions(&ended), json!([["r1", 6000, "evaluated"], ["r3", 6000, "evaluated"]]));
    assert_contains(&ended.stderr, "input:2");
}

#[test]
fn a_folder_of_real_requests_gives_its_records() {
    let capture = crate::captures::captures().join("trulens-nested");
    let expected: Value = serde_json::from_slice(&std::fs::read(capture.join("expected.json")).unwrap()).unwrap();
    let arguments = ["replay", "--config", CONFIG_FILE, "--json", capture.to_str().unwrap()];
    let ended = folder(json!({}), "").run(&arguments).with_code(0);
    let summary: Value = serde_json::from_str(&ended.stdout).unwrap();
    assert_eq!(summary["records"], expected["records"].as_array().unwrap().len());
    assert_contains(&ended.stderr, "expected.json");
}

#[test]
fn a_missing_path_is_named() {
    assert_contains(&replay(&folder(json!({}), ""), &["absent"]).with_code(1).stderr, "absent: No such file");
}

#[test]
fn input_of_another_kind_is_an_error_and_not_an_empty_result() {
    let other_lines = "{\"resourceMetrics\": [{}]}\n{\"trace_id\": \"a\"}\n".repeat(50);
    assert_contains(
        &replay(&folder(json!({}), &other_lines), &[]).with_code(1).stderr,
        "none of the input is OTLP traces",
    );

    let mixed = other_lines + &json_lines([ending(1, "shop", "a", 1000)]);
    let ended = replay(&folder(json!({}), mixed), &["--decisions"]).with_code(0);
    assert_eq!((ended.stdout.lines().count(), ended.stderr.lines().count()), (1, 4));
    assert_contains(&ended.stderr, "50 parts of the input were not OTLP");
}

#[test]
fn a_host_whose_clock_is_ahead_throttles_nobody() {
    for (ahead, is_warned_of) in [(4 * MINUTE, false), (DAY, true), (1000 * 365 * DAY / 3, false)] {
        let mut ends = Vec::from_iter((1..=150).map(|place| place * 2000));
        ends.insert(10, 20_000 + ahead);
        let input = json_lines((1..).zip(ends).map(|(trace, end)| ending(trace, "shop", &format!("r{trace}"), end)));
        let ended = replay(&folder(json!({"sampling": {"throttle": 35}}), input), &["--json"]).with_code(0);
        let summary: Value = serde_json::from_str(&ended.stdout).unwrap();
        assert_eq!(json!([summary["decisions"]["evaluated"], summary["hours"][1]]), json!([151, null]));
        assert_eq!(ended.stderr.contains("input:11"), is_warned_of, "{}", ended.stderr);
    }
}

#[test]
fn each_request_of_an_array_has_its_own_time() {
    let input = json!([request(ending(1, "shop", "a", 1000)), request(ending(2, "shop", "b", 2 * MINUTE))]);
    for text in [input.to_string(), format!("{input:#}")] {
        let ended = replay(&folder(json!({"sampling": {"throttle": 1}}), text), &["--decisions"]).with_code(0);
        assert_eq!(decisions(&ended), json!([["a", 6000, "evaluated"], ["b", 125_000, "evaluated"]]));
    }
}

#[test]
fn a_silly_value_is_named_and_costs_only_its_span() {
    let mut input = json!(request([ending(1, "shop", "a", 1000), ending(2, "shop", "b", 1000)].concat()));
    input["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["startTimeUnixNano"] = json!(-1);
    let ended = replay(&folder(json!({}), format!("\n{input}")), &["--decisions"]).with_code(1);
    assert_eq!(decisions(&ended), json!([["b", 6000, "evaluated"]]));
    assert_contains(&ended.stderr, "input:2: 1 of its spans were left out");
    assert_contains(&ended.stderr, "Span.startTimeUnixNano takes");
}

#[test]
fn it_needs_only_the_variables_of_what_it_uses() {
    let input = json_lines([ending(1, "shop", "a", 1000)]);
    let unused = json!({
        "exporters": {"otlp_grpc": {"endpoint": "${env:HOST}", "headers": {"authorization": "Basic ${env:KEY}"}}},
        "ledger": {"url": "${env:LEDGER}"},
        "admin": {"bearer_tokens": ["${env:TOKEN}"]},
    });
    replay(&folder(unused, &input), &[]).with_code(0);
    let used = json!({"sampling": {"sample_rate": "${env:RATE}"}});
    assert_contains(&replay(&folder(used, &input), &[]).with_code(2).stderr, "RATE is not set");
}

#[test]
fn worth_tells_a_budget_that_was_gone_by_breakfast_from_one_that_lasted() {
    // A record a minute, for three days from Tokyo's midnight.
    let roots = (0..3 * 1440).map(|minute| vec![span(1 + minute, 1).during(0, (15 * 60 + minute) * MINUTE)]);
    let input = json_lines(roots);
    let [first_come, paced] = [false, true].map(|pacing| {
        let sampling = json!({"cost_budget": 144, "cost_estimate": 1, "pacing": pacing, "time_zone": "Asia/Tokyo"});
        let folder = folder(json!({"sampling": sampling}), &input);
        assert_contains(&replay(&folder, &[]).stdout, "day (Asia/Tokyo)");
        serde_json::from_str::<Value>(&replay(&folder, &["--json"]).with_code(0).stdout).unwrap()
    });
    let figure = |of: &Value, name: &str| of[name].as_f64().unwrap();
    let day = &first_come["days"][0];
    assert_eq!((&day["day"], figure(day, "records"), figure(day, "spent_usd")), (&json!("2026-01-02"), 1440.0, 144.0));
    // A tenth of the traffic was covered.
    assert!(
        (figure(day, "effective_samples") - 1.44).abs() < 1e-9 && (figure(&first_come, "worth") - 0.01).abs() < 1e-9
    );
    assert!((0.85..=1.0).contains(&figure(&paced, "worth")), "{}", paced["days"]);
}
