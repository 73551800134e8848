//! `evalsieve demo`, and `evalsieve status`.

use std::fs::File;
use std::process::{Child, Command};

use crate::support::*;

/// The numbers on the line that holds `text`.
#[track_caller]
fn numbers(output: &str, text: &str) -> Vec<f64> {
    let line = output.lines().find(|line| line.contains(text)).unwrap_or_else(|| panic!("no `{text}` in:\n{output}"));
    line.replace([',', '$', ')'], "").split_whitespace().filter_map(|word| word.parse().ok()).collect()
}

/// With single spaces, since columns move.
#[track_caller]
fn status_text(sieve: &Sieve) -> String {
    let ended = sieve.folder.run(&["status", "--admin", &sieve.admin_url()]);
    assert_eq!((ended.code, &*ended.stderr), (Some(0), ""));
    Vec::from_iter(ended.stdout.split(' ').filter(|word| !word.is_empty())).join(" ")
}

#[test]
fn the_demo_shows_errors_first_a_budget_that_holds_and_an_honest_mean() {
    let folder = Folder::new(json!({}));
    // A developer's shell may well have these, and they are meant for other programs.
    let elsewhere = Sieve::start(json!({}));
    let environment = [
        ("OTEL_TRACES_SAMPLER", "always_off"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("http://{}", elsewhere.grpc().address)),
    ];
    let ended = folder.command().arg("demo").envs(environment).output().unwrap();
    assert_eq!((ended.status.code(), &*String::from_utf8_lossy(&ended.stderr)), (Some(0), ""));
    assert_eq!(elsewhere.figure("/spans/accepted"), 0.0);
    let output = String::from_utf8(ended.stdout).unwrap();

    let [judged, sent, spent, full_price] = numbers(&output, "Judged")[..] else { panic!("{output}") };
    assert!(judged < sent / 10.0 && (spent / full_price - judged / sent).abs() < 1e-9, "{output}");
    let [errors_judged, errors] = numbers(&output, "Errors first")[..] else { panic!("{output}") };
    assert!(errors > 0.0 && errors_judged == errors, "{output}");
    let [spent, budget, refused] = numbers(&output, "Budget held")[..] else { panic!("{output}") };
    assert!(spent == budget && refused > 0.0, "{output}");

    let [_, low, high] = numbers(&output, "weighted mean")[..] else { panic!("{output}") };
    assert!((low..=high).contains(&numbers(&output, "the truth")[0]), "{output}");
    assert!(numbers(&output, "plain mean")[0] < low - 0.1, "{output}");
    assert!(output.lines().any(|line| line.contains("  v2 (") && line.contains("WORSE than v1")), "{output}");
    let [late_mean, late] = numbers(&output, "judged late")[..] else { panic!("{output}") };
    assert!(late > 20.0 && late_mean < low - 0.1, "{output}");
    assert_eq!(numbers(&output, "cannot move")[0], numbers(&output, "weighted mean")[0]);
    assert!(output.contains("not judged?\n  over budget: "), "{output}");
}

struct Killed(Child);

impl Drop for Killed {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// `evalsieve demo --serve`, once it has played its history.
pub struct ServingDemo {
    demo: Killed,
    folder: Folder,
    pub admin: Client,
}

impl ServingDemo {
    pub fn start() -> Self {
        avoid_midnight();
        let folder = Folder::new(json!({}));
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| File::create(folder.path(name)).unwrap());
        let mut demo =
            Killed(folder.command().args(["demo", "--serve"]).stdout(stdout).stderr(stderr).spawn().unwrap());
        // Late in the day, a debug build has a lot to play first.
        let admin = wait_within(5 * PATIENCE, "the page's address", || {
            assert!(demo.0.try_wait().unwrap().is_none(), "{}", folder.read("stderr"));
            Some(Client::new(folder.read("stdout").split_once("http://")?.1.split_once('/')?.0.parse().unwrap()))
        });
        Self { demo, folder, admin }
    }
}

#[test]
fn the_serving_demo_has_a_paced_day_and_goes_on_until_interrupted() {
    let ServingDemo { mut demo, folder, admin } = ServingDemo::start();
    assert!(admin.get("/").ok().text().contains("<title>evalsieve</title>"));

    let status = || admin.get("/v1/status").ok().json();
    let first = status();
    let [alarm] = &first["alarms"].as_array().unwrap()[..] else { panic!("{first}") };
    assert_eq!(json!([alarm["app"], alarm["suspect"]]), json!(["support-chat", "version=2.4.0"]));
    let minutes_today = first["now_ms"].as_u64().unwrap() % 86_400_000 / 60_000;
    assert!(first["timeline"].as_array().unwrap().len() as u64 + 1 >= minutes_today);
    let [spent, budget] = ["spent_usd", "limit_usd"].map(|key| first["budget"][key].as_f64().unwrap());
    assert!((spent / budget - minutes_today as f64 / 1440.0).abs() < 0.05, "{spent} after {minutes_today} minutes");
    wait_for("live spans", || status()["spans"]["accepted"] != first["spans"]["accepted"]);
    wait_for("live decisions", || status()["decisions"] != first["decisions"]);

    let interrupt = format!("kill -s INT {}", demo.0.id());
    assert!(Command::new("sh").args(["-c", &interrupt]).status().unwrap().success());
    assert_eq!(wait_for_some("the exit", || demo.0.try_wait().unwrap()).code(), Some(0));
    assert_eq!(folder.read("stderr"), "");
}

#[test]
fn status_says_where_to_send_and_then_gives_the_figures() {
    avoid_midnight();
    let sieve = Sieve::start(json!({"sampling": {"cost_budget": 5, "cost_estimate": 2}}));
    let empty = status_text(&sieve);
    assert!(empty.contains(&format!("OTEL_EXPORTER_OTLP_ENDPOINT at http://{}", sieve.http().address)), "{empty}");

    for record_id in ["one", "two", "three"] {
        sieve.decide("shop", record_id);
    }
    sieve.report_cost(json!({"record_id": "one", "usd": 2.5}));
    for (record_id, score) in [("one", 0.5), ("two", 1.0)] {
        sieve.http().post_json("/v1/scores", json!({"record_id": record_id, "metric": "tone", "score": score})).ok();
    }
    let text = status_text(&sieve);
    for expected in [
        "Spend $2.50 of $5.00, $2.00 reserved",
        "the rest is reserved for now",
        "shop 2 0 0 0 1 $2.50",
        "shop tone 2 0.750",
        "covers 66.7% of traffic",
        "three shop 100% over_budget",
    ] {
        assert!(text.contains(expected), "no `{expected}` in:\n{text}");
    }

    let json = sieve.folder.run(&["status", "--json", "--admin", &sieve.admin_url()]).stdout;
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap()["decisions"], sieve.status()["decisions"]);
}

#[test]
fn the_forecast_counts_only_what_the_throttle_lets_through() {
    avoid_midnight();
    let sieve = Sieve::start(json!({"sampling": {"throttle": 2, "cost_estimate": 1, "cost_budget": 3000}}));
    sieve.send((1..=200).map(|trace| span(trace, 1)));
    sieve.wait_for_decisions(200);
    let status = sieve.status();
    let minutes_left = (86_400_000 - status["now_ms"].as_u64().unwrap() % 86_400_000) as f64 / 60_000.0;
    let forecast = status["budget"]["forecast_usd"].as_f64().unwrap();
    assert!((forecast - (2.0 + 2.0 * minutes_left)).abs() < 0.1, "{forecast} with {minutes_left} minutes left");
    assert!(status_text(&sieve).contains("by midnight UTC"));
}

#[test]
fn status_lets_no_name_drive_the_terminal() {
    avoid_midnight();
    let (sieve, hostile) = (Sieve::start(json!({})), "a\u{1b}[2J\u{9b}\r\u{202e}b");
    sieve.decide(hostile, hostile);
    sieve.http().post_json("/v1/scores", json!({"record_id": hostile, "metric": hostile, "score": 1})).ok();
    let text = status_text(&sieve);
    assert_eq!(text.matches(r"a\u{1b}[2J\u{9b}\r\u{202e}b").count(), 5, "{text}");
    assert!(text.chars().all(|each| each == '\n' || each == ' ' || each.is_ascii_graphic()), "{text:?}");
}

#[test]
fn status_says_what_is_wrong_with_the_address_or_the_token() {
    let sieve = Sieve::start(json!({"admin": {"bearer_tokens": ["sesame"]}}));
    let run =
        |admin: Client, token| sieve.folder.run(&["status", "--admin", &admin.address.to_string(), "--token", token]);
    for (ended, expected) in
        [(run(sieve.admin(), "wrong"), "admin.bearer_tokens"), (run(sieve.http(), "sesame"), "8888")]
    {
        assert!(ended.code == Some(1) && ended.stderr.contains(expected), "{ended:?}");
    }
    assert_eq!(run(sieve.admin(), "sesame").code, Some(0));
}
