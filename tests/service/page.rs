//! The status page.

mod browser;
mod figures;
mod health;
mod phone;
mod proxy;
mod quality;

use self::browser::Browser;
use self::proxy::Proxy;
use crate::support::*;

const ENTER: (&str, u8) = ("Enter", 13);
const TAB: (&str, u8) = ("Tab", 9);
const LEFT: (&str, u8) = ("ArrowLeft", 37);

const HOSTILE_APP: &str = "<script>";
const HOSTILE_ID: &str = "\"><img src=x onerror=alert(1)>/../?a=%2F#&amp;";

fn page_of(sieve: &Sieve) -> Browser {
    Browser::open(&format!("{}/", sieve.admin_url()))
}

fn ask(browser: &mut Browser, record_id: &str) {
    browser.type_into("#record-id", record_id);
    browser.press(ENTER);
}

fn score(sieve: &Sieve, record_id: &str, metric: &str, score: f64) {
    sieve.http().post_json("/v1/scores", json!({"record_id": record_id, "metric": metric, "score": score})).ok();
}

#[track_caller]
fn assert_quiet(browser: &mut Browser) {
    assert_eq!(browser.console(), Vec::<Value>::new());
}

#[test]
fn every_file_of_the_page_is_served_under_a_strict_policy() {
    let sieve = Sieve::start(json!({}));
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/admin/page")).unwrap();
    for file in files.map(Result::unwrap) {
        let name = file.file_name().into_string().unwrap();
        let reply = sieve.admin().get(&if name == "index.html" { "/".into() } else { format!("/page/{name}") }).ok();
        assert_eq!(reply.body, std::fs::read(file.path()).unwrap(), "{name}");
        let policy = reply.header("content-security-policy").unwrap();
        assert!(policy.starts_with("default-src 'none';") && !policy.contains("unsafe"), "{policy}");
    }
    assert_eq!(sieve.admin().get("/page/../page.rs").status, 404);
}

#[test]
#[ignore = "needs chromium"]
fn an_empty_page_says_where_to_send_and_then_follows_the_traffic() {
    avoid_midnight();
    let sieve = Sieve::start(json!({"sampling": {"sample_rate": {"shop": 1.0, "blog": 0.0}, "cost_budget": 10}}));
    let mut browser = page_of(&sieve);
    for receiver in [sieve.http(), sieve.grpc()] {
        browser.wait_for_text("#welcome", &format!("OTEL_EXPORTER_OTLP_ENDPOINT=http://{}", receiver.address));
    }
    browser.wait_for_text("#summary", "$0.00 of $10.00");

    sieve.send([record_root(1, "shop", "one"), record_root(2, "shop", "two"), record_root(3, "blog", "three")]);
    sieve.wait_for_decisions(3);
    for (record_id, score) in [("one", 0.5), ("two", 1.0)] {
        sieve.report_cost(json!({"record_id": record_id, "usd": 1.25}));
        sieve.http().post_json("/v1/scores", json!({"record_id": record_id, "metric": "tone", "score": score})).ok();
    }
    browser.wait_for_text("#scores", "shop 0.750");
    browser.wait_for_text("#summary", "$2.50 of $10.00");
    browser.wait_for_text("#summary", "2 of 3 records");
    browser.wait_for_text("#apps", "shop 2 2 $2.50 $2.50 blog 1 0 $0.00");
    browser.wait_for_text("#reasons", "Evaluated 2 Not configured 0 Not sampled 1 Throttled 0 Over budget 0");
    browser.wait_for_text("#recent", "three blog 0% Not sampled");
    assert_eq!(browser.text("#welcome"), "");
    assert_eq!(browser.count(".chart path.line"), 3);

    browser.focus("#spend-chart");
    browser.press(LEFT);
    browser.wait_for_text("#spend-chart .reading", "$2.50 spent");
    assert_quiet(&mut browser);
}

#[test]
#[ignore = "needs chromium"]
fn what_apps_send_stays_text_and_fits_a_phone() {
    avoid_midnight();
    let sieve = Sieve::start(json!({}));
    let (long, metric) = ("long".repeat(60), "<b>bold</b>");
    sieve.send([record_root(1, &long, &long)]);
    sieve.wait_for_decisions(1);
    sieve.send([record_root(2, HOSTILE_APP, HOSTILE_ID)]);
    sieve.wait_for_decisions(2);
    sieve.http().post_json("/v1/scores", json!({"record_id": HOSTILE_ID, "metric": metric, "score": 1})).ok();

    let mut browser = page_of(&sieve);
    browser.wait_for_text("#apps", HOSTILE_APP);
    browser.wait_for_text("#scores", metric);
    browser.wait_for_text("#recent", &format!("{HOSTILE_ID} {HOSTILE_APP}"));
    browser.focus("#pause");
    browser.press(TAB);
    browser.press(ENTER);
    browser.wait_for_text("#answer", &format!("Evaluated {HOSTILE_ID}"));
    browser.wait_for_text("#answer", &format!("App {HOSTILE_APP}"));
    assert_eq!(browser.count("main script, main img, main b"), 0);

    browser.resize(360);
    ask(&mut browser, &long);
    browser.wait_for_text("#answer", &format!("Evaluated {long}"));
    wait_for("the page to fit", || browser.fits());
    assert_quiet(&mut browser);
}

#[test]
#[ignore = "needs chromium"]
fn the_box_explains_decided_open_and_unknown_records() {
    avoid_midnight();
    let sieve = Sieve::start(json!({"sampling": {"cost_budget": 1, "cost_estimate": 1}}));
    sieve.decide("shop", "first");
    sieve.decide("shop", "second");
    sieve.send([span(3, 2).under(1).of_record("shop", "unfinished")]);
    let mut browser = page_of(&sieve);

    ask(&mut browser, "  second ");
    browser.wait_for_text("#answer", "Over budget second Over budget: $0 spent and $1 reserved of $1");
    ask(&mut browser, "unfinished");
    browser.wait_for_text("#answer", "Still open: 1 span, no root yet");
    ask(&mut browser, "..");
    browser.wait_for_text("#answer", "Use evalsieve explain");
    assert_quiet(&mut browser);

    ask(&mut browser, "never-sent");
    browser.wait_for_text("#answer", "Not known never-sent");
    browser.type_into("#record-app", "a&b");
    browser.press(ENTER);
    let salted = sieve.admin().get("/v1/decisions/never-sent?app=a%26b").json();
    browser.wait_for_text("#answer", &salted["explanation"].as_str().unwrap()[1..]);
    browser.wait_for_text("#answer", "App a&b");
}

#[test]
#[ignore = "needs chromium"]
fn the_box_follows_a_record_asks_for_an_id_and_names_the_records_of_a_trace() {
    let sieve = Sieve::start(json!({"records": {"idle": "1h"}}));
    sieve.send([
        span(7, 2).under(1).of_record("shop", "slow"),
        span(7, 3).of_record("shop", "quick").with(SPAN_TYPE, "record_root"),
    ]);
    sieve.wait_for_decisions(1);
    let mut browser = page_of(&sieve);
    ask(&mut browser, "   ");
    browser.wait_for_text("#answer", "Give a record id or a trace id.");
    ask(&mut browser, &trace_hex(7));
    browser.wait_for_text("#answer .records", "quick slow");
    browser.click("#answer button", "slow");
    browser.wait_for_text("#answer", "Still open slow");
    sieve.send([record_root(7, "shop", "slow")]);
    browser.wait_for_text("#answer", "Evaluated slow");
    assert_quiet(&mut browser);
}

#[test]
#[ignore = "needs chromium"]
fn behind_a_prefix_it_asks_nowhere_else_and_tells_of_an_outage() {
    let sieve = Sieve::start(json!({}));
    let proxy = Proxy::to(sieve.admin());
    sieve.decide("shop", "one");
    let mut browser = Browser::open(&proxy.url);
    ask(&mut browser, "one");
    browser.wait_for_text("#answer", "Evaluated one");
    assert_quiet(&mut browser);
    let urls = browser.requested_urls();
    assert!(urls.len() > 3 && urls.iter().all(|url| url.starts_with(&proxy.url)), "{urls:?}");

    proxy.cut(true);
    browser.wait_for_text("#outage", "not answering properly (HTTP 502). These figures are from");
    assert_eq!(browser.text("#connection"), "Offline");
    proxy.cut(false);
    browser.wait_for_text("#connection", "Live");
    assert_eq!(browser.text("#outage"), "");
}

#[test]
#[ignore = "needs chromium"]
fn it_works_with_a_token_as_the_password_and_keeps_its_figures_when_the_service_ends() {
    let mut sieve = Sieve::start(json!({"admin": {"bearer_tokens": ["sesame"]}}));
    sieve.decide("shop", "one");
    let mut browser = Browser::open(&format!("http://anyone:sesame@{}/", sieve.admin().address));
    sieve.kill();
    browser.wait_for_text("#outage", "The service is not answering.");
    browser.wait_for_text("#summary", "1 of 1 record");
}

#[test]
#[ignore = "needs chromium"]
fn it_follows_a_dark_theme() {
    let sieve = Sieve::start(json!({}));
    let mut browser = page_of(&sieve);
    for (theme, is_dark) in [("dark", true), ("light", false)] {
        browser.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": theme}]}),
        );
        let red = |of| format!("Number(getComputedStyle(document.body).{of}.match(/\\d+/)[0])");
        assert_eq!(browser.evaluate(&format!("{} < {}", red("backgroundColor"), red("color"))), is_dark);
    }
}
