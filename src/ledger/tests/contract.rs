//! What every ledger must answer. Each case runs on one process alone, and on three replicas with Valkey.

use super::desk::Desk;
use super::valkey::Valkey;
use crate::sampling::money::Money;
use crate::sampling::verdict::Cause;

const YES: &str = "evaluated";
const THROTTLED: &str = "throttled";
const OVER: &str = "over_budget";

macro_rules! on_both_ledgers {
    ($($case:ident: $sampling:literal,)*) => {
        mod in_process {
            $(#[tokio::test]
            async fn $case() {
                super::$case(super::Desk::new(None, $sampling).await).await;
            })*
        }
        mod on_valkey {
            $(#[tokio::test]
            #[ignore = "needs valkey-server"]
            async fn $case() {
                super::$case(super::Desk::new(Some(super::Valkey::start()), $sampling).await).await;
            })*
        }
    };
}

on_both_ledgers! {
    the_throttle_frees_its_slots_after_a_minute: "{throttle: 2}",
    a_record_over_budget_still_takes_a_slot: "{throttle: 3, cost_budget: 1, cost_estimate: 1}",
    skipped_and_unlisted_records_take_nothing: "{sample_rate: {off: 0, shop: 1}, throttle: 1, cost_estimate: 1}",
    reported_cost_closes_the_budget: "{cost_budget: 1}",
    a_record_that_exactly_fills_the_budget_is_chosen: "{cost_budget: 0.3, cost_estimate: 0.1}",
    records_that_close_together_share_the_budget: "{cost_budget: 1, cost_estimate: 0.03}",
    reservations_are_covered_released_or_spent: "{cost_budget: 3, cost_estimate: 1, cost_settle: 1m}",
    a_refused_record_gives_back_its_reservation: "{cost_budget: 1, cost_estimate: 1}",
    apps_have_throttles_inside_the_overall_one: "{throttle: 4, per_app: {a: {throttle: 2}, '*': {throttle: 1}}}",
    an_app_past_its_budget_leaves_the_slots: "{throttle: 2, cost_estimate: 1, per_app: {a: {cost_budget: 1}}}",
    an_overrun_stops_only_its_own_app: "{cost_budget: 4, cost_estimate: 1, per_app: {a: {cost_budget: 2}}}",
    a_conversation_takes_one_slot: "{sample_by: conversation, throttle: 1, cost_budget: 3, cost_estimate: 1}",
    asking_again_gives_the_same_answer: "{throttle: 2, cost_budget: 10, cost_estimate: 1}",
    costs_count_once_and_where_they_belong: "{sample_rate: {off: 0, shop: 1}, cost_budget: 100}",
}

fn usd(amount: f64) -> Money {
    Money::from_usd(amount).unwrap()
}

async fn the_throttle_frees_its_slots_after_a_minute(mut desk: Desk) {
    assert_eq!(desk.reasons(&["shop"; 4]).await, [YES, YES, THROTTLED, THROTTLED]);
    assert_eq!(desk.decide("why", "shop").await.cause, Some(Cause::Throttle { of_app: false, limit: 2 }));
    desk.pass_a_minute();
    assert_eq!(desk.reasons(&["shop"; 3]).await, [YES, YES, THROTTLED]);
}

async fn a_record_over_budget_still_takes_a_slot(mut desk: Desk) {
    assert_eq!(desk.reasons(&["shop"; 4]).await, [YES, OVER, OVER, THROTTLED]);
}

async fn skipped_and_unlisted_records_take_nothing(mut desk: Desk) {
    let reasons = desk.reasons(&["off", "unlisted", "shop", "unlisted", "shop"]).await;
    assert_eq!(reasons, ["not_sampled", "not_configured", YES, "not_configured", THROTTLED]);
    assert_eq!(desk.money().await, [0.0, 1.0, 0.0]);
}

async fn reported_cost_closes_the_budget(mut desk: Desk) {
    desk.report(1, None, 0.999_999_999);
    desk.share().await;
    assert_eq!(desk.reasons(&["shop"; 3]).await, [YES; 3]);
    desk.report(2, None, 0.000_000_001);
    assert_eq!(desk.money().await, [1.0, 0.0, 0.0]);
    assert_eq!(desk.reasons(&["shop"; 3]).await, [OVER; 3]);
}

async fn a_record_that_exactly_fills_the_budget_is_chosen(mut desk: Desk) {
    assert_eq!(desk.reasons(&["shop"; 3]).await, [YES; 3]);
    let cause = Cause::Budget { of_app: false, spent: usd(0.0), reserved: usd(0.3), needed: usd(0.1), limit: usd(0.3) };
    assert_eq!(desk.decide("one more", "shop").await.cause, Some(cause));
}

async fn records_that_close_together_share_the_budget(mut desk: Desk) {
    let ids: Vec<_> = (0..90).map(|number| number.to_string()).collect();
    ids.iter().for_each(|id| desk.offer(id, &[("app_name", "shop")]));
    let mut chosen = 0;
    for id in &ids {
        chosen += usize::from(desk.verdict(id).await.is_chosen());
    }
    assert_eq!((chosen, desk.deliver(true)), (33, 33));
    assert_eq!(desk.money().await, [0.0, 0.99, 0.0]);
}

async fn reservations_are_covered_released_or_spent(mut desk: Desk) {
    for id in ["cheap", "dear", "unpriced"] {
        assert!(desk.decide(id, "shop").await.is_chosen());
    }
    desk.deliver(true);
    desk.report(1, Some("dear"), 1.25);
    desk.report(2, Some("cheap"), 0.25);
    assert_eq!(desk.money().await, [1.5, 1.75, 0.0]);
    assert_eq!(desk.reasons(&["shop"]).await, [OVER]);
    desk.pass_a_minute();
    assert_eq!(desk.money().await, [2.5, 0.0, 0.0]);
}

async fn a_refused_record_gives_back_its_reservation(mut desk: Desk) {
    assert_eq!(desk.reasons(&["shop"; 2]).await, [YES, OVER]);
    desk.deliver(false);
    assert_eq!(desk.money().await, [0.0; 3]);
    assert_eq!(desk.reasons(&["shop"; 2]).await, [YES, OVER]);
}

async fn apps_have_throttles_inside_the_overall_one(mut desk: Desk) {
    assert_eq!(desk.reasons(&["a", "a", "b", "b"]).await, [YES, YES, YES, THROTTLED]);
    assert_eq!(desk.decide("own", "a").await.cause, Some(Cause::Throttle { of_app: true, limit: 2 }));
    assert_eq!(desk.reasons(&["c"]).await, [YES]);
    assert_eq!(desk.decide("overall", "d").await.cause, Some(Cause::Throttle { of_app: false, limit: 4 }));
}

async fn an_app_past_its_budget_leaves_the_slots(mut desk: Desk) {
    assert_eq!(desk.reasons(&["a", "a", "a"]).await, [YES, OVER, OVER]);
    let cause = Cause::Budget { of_app: true, spent: usd(0.0), reserved: usd(1.0), needed: usd(1.0), limit: usd(1.0) };
    assert_eq!(desk.decide("why", "a").await.cause, Some(cause));
    assert_eq!(desk.reasons(&["b", "b"]).await, [YES, THROTTLED]);
}

async fn an_overrun_stops_only_its_own_app(mut desk: Desk) {
    desk.decide("mistaken", "a").await;
    desk.report(1, Some("mistaken"), 4000.0);
    assert_eq!(desk.money().await, [4000.0, 0.0, 0.0]);
    assert_eq!(desk.reasons(&["a", "b", "b", "b"]).await, [OVER, YES, YES, OVER]);
}

async fn a_conversation_takes_one_slot(mut desk: Desk) {
    async fn turn(desk: &mut Desk, id: &str, conversation: &str) -> &'static str {
        desk.offer(id, &[("app_name", "shop"), ("conversation_id", conversation)]);
        desk.verdict(id).await.reason.as_str()
    }
    assert_eq!(turn(&mut desk, "a1", "a").await, YES);
    assert_eq!(turn(&mut desk, "a2", "a").await, YES);
    assert_eq!(turn(&mut desk, "b1", "b").await, THROTTLED);
    assert_eq!(turn(&mut desk, "a3", "a").await, YES);
    desk.pass_a_minute();
    assert_eq!(turn(&mut desk, "b2", "b").await, THROTTLED, "the throttle's first answer holds");
    assert_eq!(turn(&mut desk, "a4", "a").await, OVER, "only the budget cuts a chosen conversation");
}

async fn asking_again_gives_the_same_answer(mut desk: Desk) {
    let mut first = Vec::new();
    for id in ["a", "b", "c"] {
        first.push((id, desk.ask_all(id).await));
    }
    assert_eq!(first.iter().map(|(_, verdict)| verdict.reason.as_str()).collect::<Vec<_>>(), [YES, YES, THROTTLED]);
    desk.pass_a_minute();
    for (id, verdict) in first {
        assert_eq!(desk.ask_all(id).await, verdict);
        assert_eq!(desk.decide(id, "shop").await, verdict, "spans with that id share the answer");
    }
    assert_eq!(desk.deliver(true), 2);
    assert_eq!(desk.money().await, [0.0, 2.0, 0.0]);
}

async fn costs_count_once_and_where_they_belong(mut desk: Desk) {
    for (id, app) in [("chosen", "shop"), ("skipped", "off"), ("unlisted", "other")] {
        desk.decide(id, app).await;
    }
    let reports = [(Some("chosen"), 1.0), (Some("unlisted"), 2.0), (None, 4.0), (Some("skipped"), 8.0)];
    for _ in 0..3 {
        for (report_id, (record, amount)) in (0..).zip(reports) {
            desk.report(report_id, record, amount);
        }
        assert_eq!(desk.money().await, [7.0, 0.0, 8.0]);
    }
    desk.report(9, Some("never seen"), 16.0);
    desk.share().await;
    desk.pass_a_minute();
    assert_eq!(desk.money().await, [7.0, 0.0, 24.0]);
}
