//! The views of quality.

use super::*;
use crate::demo::ServingDemo;

/// The app and metric whose trend is shown.
const TITLE: &str = "#trend-title h3";

#[test]
#[ignore = "needs chromium"]
fn the_worst_of_sixty_apps_come_first_and_any_can_be_found_and_linked_to() {
    avoid_midnight();
    let sieve = Sieve::start(json!({"scores": {"metrics": {"toxicity": {"range": [0, 1], "better": "lower"}}}}));
    for number in 1..=60 {
        let app = format!("app-{number:02}");
        sieve.decide(&app, &app);
        score(&sieve, &app, "tone", if number == 37 { 0.3 } else { 0.9 });
    }
    score(&sieve, "app-52", "toxicity", 0.8);
    score(&sieve, "app-11", "toxicity", 0.01);
    let mut browser = page_of(&sieve);
    browser.wait_for_text("#scores li:nth-child(-n+2)", "app-52 0.800 toxicity app-37 0.300 tone");
    browser.wait_for_text(TITLE, "app-52 toxicity, lower is better");
    assert_eq!(browser.count("#scores li"), 62);

    browser.type_into("#find", "TONE app-11");
    browser.wait_for_text(TITLE, "app-11 tone");
    assert_eq!(browser.count("#scores li"), 1);
    browser.click("#periods a", "Today");
    browser.wait_for_text("#trend-title", "from 1 score today");

    let link = browser.evaluate("document.querySelector('#trend-notes a').href");
    assert_quiet(&mut browser);
    drop(browser);
    Browser::open(link.as_str().unwrap()).wait_for_text("#trend-title", "app-11 tone 0.900");
}

#[test]
#[ignore = "needs chromium"]
fn the_demos_weeks_show_an_alarm_its_release_and_the_version_at_fault() {
    let demo = ServingDemo::start();
    let mut browser = Browser::open(&format!("http://{}/", demo.admin.address));
    // It has not the lowest mean, so only its alarm puts it first.
    browser.wait_for_text("#scores li:first-child", "support-chat");
    browser.wait_for_text("#scores li:nth-child(2)", "summarizer");
    browser.wait_for_text("#trend-alarm", "Most of that is in version 2.4.0");
    browser.wait_for_text("#trend-chart text.release", "2.4.0");
    assert_eq!(browser.count("#trend-chart :is(.fall, .band)"), 2);

    browser.click("#trend-alarm a", "Compare by version");
    browser.wait_for_text("#trend-split", "Most traffic");
    // Which of the two has had more depends on the hour.
    let split = browser.text("#trend-split");
    assert!(split.contains("Worse than 2.3.1") || split.contains("Better than 2.4.0"), "{split}");
    assert_eq!(browser.count("#trend-chart path.line"), 2);
    browser.click("#trend-choices a", "By model");
    browser.wait_for_text("#trend-split", "made-up");

    browser.click("#scores a", "search");
    for (period, words) in [("Today", "today"), ("90 days", "last 90 days"), ("30 days", "last 30 days")] {
        browser.wait_for_text(TITLE, "search");
        browser.click("#periods a", period);
        browser.wait_for_text("#trend-title", words);
    }
    browser.wait_for_text("#trend-chart text.release", "2.0.0");
    assert_eq!(browser.text("#trend-alarm"), "");

    // The first day's reading is the service's own figure.
    browser.focus("#trend-chart");
    browser.press(("Home", 36));
    let rows = demo.admin.get("/v1/scores?since=30d&app=search&by=day").json()["scores"].take();
    assert!(rows.as_array().unwrap().len() > 20);
    browser.wait_for_text("#trend-chart .reading", &format!("{:.3} (", rows[0]["mean"].as_f64().unwrap()));
    assert_quiet(&mut browser);
}

#[test]
#[ignore = "needs chromium"]
fn the_months_spend_stands_beside_the_days_in_the_configured_zone() {
    // A zone in which midnight is far off.
    let zone = if (6..18).contains(&(since_epoch().as_secs() / 3600 % 24)) { "Africa/Lagos" } else { "Pacific/Fiji" };
    let sieve = Sieve::start(json!({"sampling": {"cost_budget": 10, "monthly_budget": 3100, "time_zone": zone}}));
    sieve.decide("shop", "one");
    sieve.report_cost(json!({"record_id": "one", "usd": 2.5}));
    let mut browser = page_of(&sieve);
    browser.wait_for_text(".tile:nth-child(1)", "Spent today $2.50 of $10.00");
    browser.wait_for_text(".tile:nth-child(2)", "$2.50 of $3,100.00");
    let decided = jiff::Timestamp::from_millisecond(sieve.figure("/recent/0/at_ms") as i64).unwrap();
    browser.wait_for_text("#recent", &decided.in_tz(zone).unwrap().strftime("%H:%M:%S").to_string());
    browser.wait_for_text("#zone", zone);
}
