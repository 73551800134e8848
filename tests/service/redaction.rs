//! `redact` on an exporter, beside one that has none.

use std::fs;
use std::path::Path;

use regex::bytes::Regex;

use crate::support::*;

/// Every capture has one of these in its prompts or answers.
const WORDS: &str = "(?i)answer|question|harbour";
const MAIL: &str = "jane@example.com";

fn occurrences(pattern: &str, backend: &Backend) -> usize {
    let pattern = Regex::new(pattern).unwrap();
    backend.received().iter().map(|request| pattern.find_iter(&request.body).count()).sum()
}

/// Returns how often the words are in it.
fn send_capture(sieve: &Sieve, folder: &Path) -> usize {
    let mut files = Vec::from_iter(fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()));
    files.sort();
    let send = |file: &std::path::PathBuf| {
        let (name, body) = (file.file_name().unwrap().to_str().unwrap(), fs::read(file).unwrap());
        let route = if name.contains(".logs.") { "/v1/logs" } else { "/v1/traces" };
        let words = Regex::new(WORDS).unwrap().find_iter(&body).count();
        sieve.http().post(route, if name.ends_with(".json") { JSON } else { PROTOBUF }, body).ok();
        words
    };
    files.iter().filter(|file| !file.ends_with("expected.json")).map(send).sum()
}

#[test]
fn on_every_capture_a_word_leaves_one_exporter_intact_and_the_others_not_at_all() {
    let folders = [crate::stacks::stacks(), crate::captures::captures()].map(|all| fs::read_dir(all).unwrap());
    for folder in folders.into_iter().flatten().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()) {
        let [plain, redacting, judge] = [(); 3].map(|()| Backend::start());
        let everything = json!({"records": "all", "signals": ["traces", "logs"]});
        let redact = json!({"redact": {"values": [{"regex": WORDS}]}});
        let as_json = json!({"encoding": "json", "attach_logs": true, "decisions": "all"});
        let mut sieve = Sieve::start(json!({"exporters": {
            "otlp_http/plain": plain.exporter(everything.clone()),
            "otlp_grpc/redacting": redacting.exporter(merged(everything, redact.clone())),
            "otlp_http/judge": judge.exporter(merged(as_json, redact)),
        }}));
        let sent = send_capture(&sieve, &folder);
        sieve.stop();

        assert!(sent > 0 && occurrences(WORDS, &plain) == sent, "{folder:?}: {sent}, {}", occurrences(WORDS, &plain));
        assert_eq!(occurrences(r"\[redacted\]", &plain), 0, "{folder:?}");
        assert_eq!([&redacting, &judge].map(|backend| occurrences(WORDS, backend)), [0, 0], "{folder:?}");
        assert_eq!(occurrences(r"\[redacted\]", &redacting), sent, "{folder:?}");
        assert_eq!(redacting.spans().len(), plain.spans().len(), "{folder:?}");
        assert!(occurrences(r"\[redacted\]", &judge) > 0, "{folder:?}");
    }
}

#[test]
fn rules_see_the_original_and_what_is_delivered_is_counted_once() {
    let rule = json!({"name": "jane", "match": {"attributes": {"user.id": MAIL}}, "sample_rate": 1});
    let judge = Backend::in_mode(Mode::Status(503));
    let redact = json!({"values": ["email", "card"], "attributes": ["user.id"]});
    let sieve = Sieve::start(json!({
        "sampling": {"sample_rate": 0, "rules": [rule]},
        "exporters": {"otlp_http": judge.exporter(json!({"redact": redact}))},
    }));
    sieve.send([span(1, 1).with("user.id", MAIL).with("input.value", format!("{MAIL} paid by 4111 1111 1111 1111"))]);
    wait_for("a failure", || sieve.figure("/exporters/0/failures") > 0.0);
    judge.set(Mode::Accept);
    let sent = judge.wait_for_spans(1).remove(0);
    assert_eq!(json!([sent.get("input.value"), sent.get("user.id")]), json!(["[email] paid by [card]", null]));

    sieve.wait_until_delivered();
    let counts = json!({"attribute": 1, "card": 1, "email": 1, "phone": 0, "regex": 0, "unknown_field": 0});
    assert_eq!(sieve.status()["exporters"][0]["redacted"], counts);
    assert_contains(&sieve.admin().get("/metrics").text(), r#"redactions_total{exporter="otlp_http",kind="card"} 1"#);
}

#[test]
fn a_reload_covers_what_is_already_queued_and_so_does_backfill() {
    let judge = Backend::in_mode(Mode::Status(503));
    let config = |more| json!({"exporters": {"otlp_http": judge.exporter(more)}});
    let sieve = Sieve::start(config(json!({"retry_on_failure": {"initial_interval": "1h", "max_interval": "1h"}})));
    let spans = [span(1, 1).with("input.value", MAIL)];
    sieve.send(spans.clone());
    wait_for("a failure", || sieve.figure("/exporters/0/failures") > 0.0);
    let redacting = config(json!({"redact": {"values": "email"}}));
    sieve.reload(redacting.clone());
    judge.set(Mode::Accept);
    judge.wait_for_spans(1);

    let folder = Folder::new(redacting);
    folder.write("stored.pb", request(spans).encode_to_vec());
    folder.run(&["backfill", "--config", CONFIG_FILE, "stored.pb"]).with_code(0);
    assert_eq!(Vec::from_iter(judge.spans().iter().map(|span| span.get("input.value"))), ["[email]"; 2]);
}
