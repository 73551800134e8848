//! Monthly budgets, zones, and apps and tenants that must not stop each other.

use crate::support::*;

fn chosen(sieve: &Sieve, app: &str, ids: std::ops::Range<u32>) -> usize {
    ids.filter(|id| sieve.decide(app, &format!("{app}-{id}"))["sampled"] == true).count()
}

/// A zone in which it is about noon, or with `other_date` one in which the date is not the same as there.
fn zone(other_date: bool) -> String {
    let hour = jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).hour();
    let ahead = match (other_date, hour) {
        (false, _) => 12 - hour,
        (true, ..11) => -12,
        (true, _) => 14,
    };
    // The signs of these names are the other way round.
    format!("Etc/GMT{:+}", -ahead)
}

#[test]
fn a_month_holds_through_a_kill_and_a_new_zone_gives_nothing_twice() {
    let config = |zone: &str| {
        let sampling = json!({"monthly_budget": 3100, "cost_budget": 5, "cost_estimate": 1, "time_zone": zone});
        json!({"sampling": sampling, "storage": {"directory": "state"}})
    };
    let mut sieve = Sieve::start(config(&zone(false)));
    assert_eq!(chosen(&sieve, "shop", 0..3), 3);
    sieve.report_cost(json!({"record_id": "shop-0", "usd": 1}));
    sieve.kill();
    sieve.restart();
    let budget = sieve.status()["budget"].take();
    assert_eq!([&budget["month_limit_usd"], &budget["month_spent_usd"], &budget["limit_usd"]], [3100.0, 1.0, 5.0]);
    assert!(budget["day"].as_str().unwrap().starts_with(budget["month"].as_str().unwrap()), "{budget}");
    assert_contains(&sieve.folder.run(&["status", "--admin", &sieve.admin_url()]).stdout, "$1.00 of $3,100.00 in 20");

    sieve.reload(config(&zone(true)));
    assert_ne!(sieve.status()["budget"]["day"], budget["day"]);
    assert_eq!(chosen(&sieve, "shop", 3..10), 2);
    sieve.kill();
    sieve.restart();
    assert_eq!(chosen(&sieve, "shop", 10..12), 0);
}

fn two_apps() -> Sieve {
    let limits = json!({"prod": {"cost_budget": 30}, "*": {"cost_budget": 1}});
    Sieve::start(json!({
        "receivers": {"otlp": {"forward_headers": ["x-tenant"]}},
        "sampling": {"cost_budget": 50, "cost_estimate": 0.01, "per_app": limits, "time_zone": zone(false)},
    }))
}

fn figure_of(sieve: &Sieve, app: &str, figure: &str) -> Value {
    sieve.status()["apps"].as_array().unwrap().iter().find(|row| row["app"] == app).unwrap()[figure].clone()
}

#[test]
fn a_mistaken_report_and_an_offline_evaluation_stop_only_their_own_apps() {
    let sieve = two_apps();
    assert_eq!([chosen(&sieve, "dev", 0..1), chosen(&sieve, "lab", 0..1)], [1, 1]);
    sieve.report_cost(json!({"record_id": "dev-0", "usd": 4000}));
    let offline = |trace| span(trace, 1).with(SPAN_TYPE, "eval_root").with("ai.observability.cost.cost", 0.5);
    sieve.http().export(&request_from("lab", (1..=200).map(offline))).ok();

    assert_eq!(["dev", "lab"].map(|app| figure_of(&sieve, app, "overrun_usd")), [3999.0, 99.0]);
    assert_eq!(["spent", "overrun"].map(|kind| sieve.figure(&format!("/budget/{kind}_usd"))), [4100.0, 4098.0]);
    assert_eq!(["dev", "lab", "prod"].map(|app| chosen(&sieve, app, 1..4)), [0, 0, 3]);
}

#[test]
fn tenants_that_number_their_records_alike_each_pay_for_their_own() {
    let sieve = two_apps();
    let of = |tenant| sieve.http().header("x-tenant", tenant);
    for (trace, app) in [(1, "prod"), (2, "dev")] {
        of(app).export(&request([record_root(trace, app, "req-1")])).ok();
    }
    sieve.wait_for_decisions(2);
    for (app, usd) in [("dev", 0.25), ("prod", 0.5)] {
        of(app).post_json("/v1/costs", json!({"record_id": "req-1", "usd": usd, "id": "1"})).ok();
    }
    assert_eq!(["dev", "prod"].map(|app| figure_of(&sieve, app, "spent_usd")), [0.25, 0.5]);
    of("prod").export(&request([eval_root(9, "req-1", 0.75)])).ok();
    assert_eq!(["dev", "prod"].map(|app| figure_of(&sieve, app, "spent_usd")), [0.25, 0.75]);
    assert_eq!(sieve.figure("/budget/reserved_usd"), 0.0);
}
