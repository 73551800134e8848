//! States that take hours or broken machines to reach. The page's own panels are given an edited status.

use super::*;

/// Ten records at $0.10 each against a budget of $100, as the real service reports them.
fn page_with_spend() -> (Sieve, Browser) {
    avoid_midnight();
    let sieve = Sieve::start(json!({"sampling": {"cost_budget": 100, "cost_estimate": 0.1}}));
    for record_id in (0..10).map(|number| number.to_string()) {
        sieve.decide("shop", &record_id);
        sieve.report_cost(json!({"record_id": record_id, "usd": 0.1}));
    }
    let browser = page_of(&sieve);
    (sieve, browser)
}

/// The page's text once it has drawn `status`. It is read in the same step, before the next refresh.
fn shown(browser: &mut Browser, status: Value) -> String {
    let script = format!(
        "Promise.all(['summary', 'day', 'health'].map((name) => import(`./page/${{name}}.js`))).then((all) => {{
           const {{ showSummary, showDay, showHealth }} = Object.assign({{}}, ...all);
           [showSummary, showDay, showHealth].forEach((show) => show({status}));
           const main = document.querySelector('main');
           return /NaN|Infinity|undefined/.exec(main.innerHTML)?.[0] ?? main.innerText.replace(/\\s+/g, ' ');
         }})"
    );
    browser.evaluate(&script).as_str().unwrap().to_owned()
}

/// A day so far of this many minutes, which have spent $40.
fn day(minutes: u64, budget: Value) -> Value {
    let period = |minute: u64| {
        let (at_ms, spent) = (EPOCH_MS + minute * 60_000, 40.0 * (minute + 1) as f64 / (minutes + 1) as f64);
        let (records, rate) = if minute % 200 < 150 { (8, json!(0.25)) } else { (0, Value::Null) };
        json!({"at_ms": at_ms, "records": records, "chosen": records / 4, "sample_rate": rate,
               "spent_usd": spent, "reserved_usd": 0})
    };
    json!({
        "started_ms": EPOCH_MS,
        "now_ms": EPOCH_MS + minutes * 60_000,
        "timeline": Vec::from_iter((0..=minutes).map(period)),
        "budget": merged(json!({"spent_usd": 40, "reserved_usd": 0, "day_ends_ms": EPOCH_MS + 1440 * 60_000}), budget),
    })
}

#[test]
#[ignore = "needs chromium"]
fn the_forecast_and_the_charts_hold_at_any_hour() {
    let (sieve, mut browser) = page_with_spend();
    let cases = [
        (0, json!({"forecast_usd": 80}), "00:00 00:01 00:02"),
        (2, json!({"forecast_usd": 80}), "On course for $80.00 by midnight"),
        (720, json!({"forecast_usd": 280, "runs_out_ms": EPOCH_MS + 900 * 60_000}), "runs out at 15:00 UTC"),
        (720, json!({"forecast_usd": 170, "spent_usd": 140, "overrun_usd": 99}), "On course for $170.00 by midnight"),
        (720, json!({"month_limit_usd": 600, "month_spent_usd": 75}), "$75.00 of $600.00"),
        (720, json!({"forecast_usd": 100.000_001}), "On course for $100.00 by midnight"),
        (720, json!({"forecast_usd": 280, "spent_usd": 99.95, "state": "used_up"}), "Used up until midnight"),
        (720, json!({"forecast_usd": 280, "limit_usd": null}), "On course for $280.00 by midnight"),
        (720, json!({"forecast_usd": 40, "expected_cost_usd": null}), "No forecast"),
        (1439, json!({"forecast_usd": 40}), "21:00 24:00"),
    ];
    for (minutes, budget, expected) in cases {
        let text = shown(&mut browser, merged(sieve.status(), day(minutes, budget)));
        assert!(text.contains(expected), "no `{expected}` in: {text}");
    }
    assert_quiet(&mut browser);
}

#[test]
#[ignore = "needs chromium"]
fn trouble_and_the_reach_of_each_figure_are_spelled_out() {
    let (sieve, mut browser) = page_with_spend();
    let mut status = sieve.status();
    let calm = shown(&mut browser, status.clone());
    let problem = json!({"kind": "storage_failing", "subject": null, "message": "no space: free some", "since_ms": 0});
    status["problems"] = json!([problem]);
    status["storage"] = json!({"up": false, "fault": "no space", "used_bytes": 1 << 20, "limit_bytes": 1 << 21});
    status["ledger"] = json!({"up": true, "fault": null});
    status["warnings"] = json!(["some chosen records are unpriced"]);
    let troubled = shown(&mut browser, status);
    for expected in [
        "No space: free some. Since Jan 1, 00:00",
        "Storage Failing",
        "with 1 MiB of 2 MiB",
        "1 problem",
        "Money and scores are the whole fleet's",
        "Warning. Some chosen records are unpriced.",
    ] {
        assert!(troubled.contains(expected) && !calm.contains(expected), "`{expected}` in: {troubled}\nand: {calm}");
    }
    assert_quiet(&mut browser);
}
