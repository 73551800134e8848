//! The page says what is wrong, and stops saying so when it is mended.

use super::*;

#[track_caller]
fn wait_for_health(browser: &mut Browser) {
    browser.wait_for_text("#verdict", "Working");
    assert_eq!(browser.text("#problems"), "");
}

fn with_evaluator(backend: &Backend, kind: &str, more: Value) -> Sieve {
    Sieve::start(json!({"exporters": {kind: backend.exporter(more)}}))
}

#[test]
#[ignore = "needs chromium"]
fn an_evaluator_that_never_answers_is_a_problem_long_before_its_timeout() {
    let backend = Backend::answering(Answer::Never);
    let sieve = with_evaluator(&backend, "otlp_http", json!({"timeout": "1h"}));
    let mut browser = page_of(&sieve);
    wait_for_health(&mut browser);
    sieve.send([span(1, 1)]);
    browser.wait_for_text("#problems", "Exporter otlp_http has not answered for");
    browser.wait_for_text("#exporters", "otlp_http No answer");
    assert_eq!(browser.text("#verdict"), "1 problem");
}

#[test]
#[ignore = "needs chromium"]
fn a_grpc_backend_that_refuses_the_key_is_a_problem_until_it_takes_it() {
    let backend = Backend::in_mode(Mode::Status(401));
    let sieve = with_evaluator(&backend, "otlp_grpc", json!({}));
    let mut browser = page_of(&sieve);
    sieve.send([span(1, 1)]);
    browser.wait_for_text("#problems", "Exporter otlp_grpc is failing:");
    assert_contains(&browser.text("#problems").to_lowercase(), "unauthenticated");
    browser.wait_for_text("#exporters", "otlp_grpc Failing");

    backend.set(Mode::Accept);
    backend.wait_for_spans(1);
    wait_for_health(&mut browser);
    browser.wait_for_text("#summary", "0 refused, 0 lost");
    assert_quiet(&mut browser);
}

#[test]
#[ignore = "needs chromium"]
fn senders_without_the_token_are_a_problem_and_the_set_up_lines_name_it() {
    let sieve = Sieve::start(json!({"receivers": {"otlp": {"bearer_tokens": ["sesame"]}}}));
    let mut browser = page_of(&sieve);
    (0..25).for_each(|_| assert_eq!(sieve.http().export(&request([span(1, 1)])).status, 401));
    browser.wait_for_text("#problems", "Refused 25 requests from senders");
    browser.wait_for_text("#problems", "receivers.otlp.bearer_tokens");
    browser.wait_for_text("#welcome", "No span has been accepted yet");
    browser.wait_for_text("#welcome", "OTEL_EXPORTER_OTLP_HEADERS=\"authorization=Bearer%20$TOKEN\"");
    assert!(!browser.text("body").contains("sesame"));
}

#[test]
#[ignore = "needs chromium"]
fn invalid_spans_are_a_problem() {
    let sieve = Sieve::start(json!({}));
    let without_trace = (0..500).map(|id| span(0, id + 1));
    sieve.send(without_trace.chain([span(1, 1), span(2, 1)]));
    let mut browser = page_of(&sieve);
    browser.wait_for_text("#problems", "Rejected 500 spans as invalid:");
    browser.wait_for_text("#problems", "trace");
}

#[test]
#[ignore = "needs chromium"]
fn a_reload_with_a_typo_is_a_problem_until_the_file_is_mended() {
    let sieve = Sieve::start(json!({}));
    let mut browser = page_of(&sieve);
    sieve.configure(json!({"sampling": {"sample_rat": 0.5}}));
    browser.wait_for_text("#problems", "The reload failed");
    browser.wait_for_text("#problems", "sample_rat");
    sieve.configure(json!({"sampling": {"sample_rate": 0.5}}));
    wait_for_health(&mut browser);
}

#[test]
#[ignore = "needs chromium"]
fn a_used_up_budget_is_a_problem_and_brings_the_smallest_app_into_view() {
    avoid_midnight();
    let sieve = Sieve::start(json!({"sampling": {"cost_budget": 10, "per_app": {"small": {"cost_budget": 1}}}}));
    for (app, turn) in (1..=6).flat_map(|app| [(app, 0), (app, 1)]) {
        sieve.decide(&format!("busy-{app}"), &format!("{app}-{turn}"));
    }
    sieve.decide("small", "only");
    let mut browser = page_of(&sieve);
    browser.wait_for_text("#all-apps", "Show all 7");
    assert!(!browser.text("#apps").contains("small"));

    sieve.report_cost(json!({"record_id": "only", "usd": 1}));
    browser.wait_for_text("#problems", "The budget of small is used up: $1 of today's $1 is spent");
    browser.wait_for_text("#apps", "small 1 1 $1.00 of $1 $1.00 Its budget is used up");
    sieve.report_cost(json!({"record_id": "1-0", "usd": 9}));
    browser.wait_for_text("#problems", "The overall budget is used up");
    browser.wait_for_text("#summary", "Used up until midnight UTC");
    assert_eq!(browser.text("#verdict"), "2 problems");
}

#[test]
#[ignore = "needs chromium"]
fn a_budget_that_is_only_reserved_says_so() {
    avoid_midnight();
    let sieve = Sieve::start(json!({"sampling": {"cost_budget": 2, "cost_estimate": 1}}));
    ["one", "two", "three"].iter().for_each(|id| drop(sieve.decide("shop", id)));
    let mut browser = page_of(&sieve);
    browser.wait_for_text("#summary", "$0.00 of $2.00 The rest is reserved for now");
    wait_for_health(&mut browser);
}

#[test]
#[ignore = "needs chromium"]
fn todays_figures_and_charts_outlast_a_kill() {
    avoid_midnight();
    let mut sieve = Sieve::start(json!({"sampling": {"cost_budget": 10}, "storage": {"directory": "state"}}));
    ["one", "two"].iter().for_each(|id| drop(sieve.decide("shop", id)));
    sieve.report_cost(json!({"record_id": "one", "usd": 2.5}));
    sieve.wait_for_figure("/budget/spent_usd", 2.5);
    sieve.restart();
    let mut browser = page_of(&sieve);
    browser.wait_for_text("#summary", "2 of 2 records");
    browser.wait_for_text("#apps", "shop 2 2 $2.50");
    assert_eq!(browser.count("#spend-chart path.line, #rate-chart path.line"), 2);
    assert_eq!(browser.text("#welcome"), "");
}

#[test]
#[ignore = "needs chromium"]
fn traces_outside_the_match_are_counted_by_app() {
    avoid_midnight();
    let sieve = Sieve::start(json!({"records": {"match": {"llm": true}, "llm_wait": "50ms"}}));
    sieve.send([span(1, 1).llm(), span(2, 1)]);
    sieve.http().export(&request_from("plain", (3..6).map(|trace| span(trace, 1)))).ok();
    let mut browser = page_of(&sieve);
    browser.wait_for_text("#apps", "plain 0 0 $0.00 $0.00 3 traces outside records.match");
    browser.wait_for_text("#apps", "shop 1 1 $0.00 $0.00 1 trace outside records.match");
}

#[test]
#[ignore = "needs chromium"]
fn a_cancelled_login_says_that_the_token_is_the_password() {
    let sieve = Sieve::start(json!({"admin": {"bearer_tokens": ["sesame"]}}));
    let mut browser = Browser::start();
    browser.cancel_login(&format!("{}/", sieve.admin_url()));
    browser.wait_for_text("main", "The token is the password.");
}
