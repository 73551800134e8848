//! A Valkey that forgets, goes back in time, fills up, or answers a call whose reply never arrives.

use super::desk::{Desk, span};
use super::valkey::Valkey;
use crate::clock;

async fn fleet(sampling: &str) -> Desk {
    Desk::new(Some(Valkey::start()), sampling).await
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn after_a_wipe_the_spend_of_a_stopped_replica_comes_back_too() {
    let mut desk = fleet("{cost_budget: 4, cost_estimate: 1}").await;
    assert_eq!(desk.reasons(&["shop"; 3]).await, ["evaluated"; 3]);
    desk.share().await;
    desk.replicas.pop();
    desk.valkey().run::<()>(&["FLUSHALL"]);
    desk.add_replica();
    assert_eq!(desk.reasons(&["shop"; 3]).await, ["evaluated", "over_budget", "over_budget"]);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn after_a_wipe_the_throttles_are_as_full_as_before() {
    let mut desk = fleet("{throttle: 3, per_app: {a: {throttle: 1}}}").await;
    assert_eq!(desk.reasons(&["a", "b"]).await, ["evaluated"; 2]);
    desk.valkey().run::<()>(&["FLUSHALL"]);
    assert_eq!(desk.reasons(&["a", "b", "b"]).await, ["throttled", "evaluated", "throttled"]);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_server_that_comes_back_from_an_old_snapshot_is_brought_up_to_date() {
    let mut desk = fleet("{cost_budget: 4, cost_estimate: 1}").await;
    assert_eq!(desk.reasons(&["shop"]).await, ["evaluated"]);
    desk.valkey().run::<()>(&["SAVE"]);
    assert_eq!(desk.reasons(&["shop"; 3]).await, ["evaluated"; 3]);
    desk.share().await;
    desk.replicas.pop();
    desk.valkey().start_again();
    for replica in &mut desk.replicas {
        assert!(replica.ledger.as_mut().unwrap().round().await.is_err(), "its connection is gone");
    }
    assert_eq!(desk.reasons(&["shop"; 2]).await, ["over_budget"; 2]);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_cost_that_was_wiped_before_its_owner_heard_is_told_again() {
    let mut desk = fleet("{cost_budget: 10}").await;
    desk.decide("judged", "shop").await;
    desk.report(1, Some("judged"), 2.0);
    desk.replicas[2].ledger.as_mut().unwrap().round().await.unwrap();
    assert!(desk.replicas[2].engine.member().unwrap().take_notes().0.is_empty(), "it was told");
    desk.valkey().run::<()>(&["FLUSHALL"]);
    assert_eq!(desk.money().await, [2.0, 0.0, 0.0]);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_claim_whose_reply_was_lost_is_charged_once() {
    let mut desk = fleet("{throttle: 3, cost_budget: 3, cost_estimate: 1}").await;
    desk.decide("first", "shop").await;
    desk.offer("lost", &[("app_name", "shop")]);
    desk.valkey().signal("STOP");
    assert!(desk.replicas[2].ledger.as_mut().unwrap().round().await.is_err());
    desk.valkey().signal("CONT");
    while desk.valkey().keys("*:record:*").len() < 2 {
        tokio::task::yield_now().await;
    }
    assert!(desk.verdict("lost").await.is_chosen());
    assert_eq!(desk.reasons(&["shop"; 2]).await, ["evaluated", "throttled"]);
    assert_eq!(desk.money().await, [0.0, 3.0, 0.0]);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_server_that_the_stream_has_filled_recovers_as_its_entries_age() {
    let mut desk = fleet("{}").await;
    desk.share().await;
    let (valkey, filling) = (desk.valkey(), "x".repeat(1 << 20));
    for second in 1..=16 {
        valkey.run::<()>(&["XADD", "evalsieve:v1:stream", &format!("{second}000-0"), "gone", &filling]);
    }
    valkey.run::<()>(&["CONFIG", "SET", "maxmemory", "8mb"]);
    assert!(desk.decide("after", "shop").await.is_chosen());
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_trace_is_known_for_context_even_if_its_record_was_decided_during_an_outage() {
    let mut desk = fleet("{sample_rate: {off: 0}, default_rate: 1}").await;
    desk.share().await;
    desk.valkey().start_again();
    desk.replicas[0].take(span("skipped", 9, 0, &[]));
    desk.offer("skipped", &[("app_name", "off")]);
    for replica in &mut desk.replicas {
        assert!(replica.ledger.as_mut().unwrap().round().await.is_err());
    }
    assert!(!desk.verdict("skipped").await.is_chosen());
    desk.share().await;
    let open: Vec<_> = desk.replicas.iter().map(|replica| replica.engine.open_records()).collect();
    assert_eq!(open, [0; 3], "the handler's span is no record of its own");
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_stopping_replica_keeps_context_spans_until_their_record_is_decided() {
    let mut desk = fleet("{}").await;
    desk.replicas[1].take(span("t", 1, 9, &[("record_id", "r"), ("span_type", "record_root"), ("app_name", "shop")]));
    desk.replicas[0].take(span("t", 9, 0, &[]));
    desk.share().await;
    desk.replicas[0].engine.close_all(true, clock::now());
    desk.replicas[0].engine.end_idle_contexts(clock::now());
    desk.replicas[1].engine.close_all(true, clock::now());
    assert!(desk.verdict("r").await.is_chosen());
    assert_eq!(desk.deliver(true), 2);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn every_key_expires_and_carries_the_version() {
    let mut desk = fleet("{sample_by: conversation, throttle: 1, per_app: {a: {throttle: 1, cost_budget: 1}}}").await;
    for id in ["chosen", "throttled"] {
        desk.offer(id, &[("app_name", "a"), ("conversation_id", id)]);
        desk.verdict(id).await;
    }
    let valkey = desk.valkey();
    let mut kinds = std::collections::BTreeSet::new();
    for key in valkey.keys("*") {
        let name = String::from_utf8_lossy(&key);
        let kind = name.strip_prefix("evalsieve:v1:").unwrap_or_else(|| panic!("{name}")).split(':').next().unwrap();
        let left: i64 = redis::cmd("PTTL").arg(&key).query(&mut valkey.connection()).unwrap();
        let days = match kind {
            "scores" => 91,
            "past" => 40,
            _ => 2,
        };
        assert!(left != -1 && left <= days * crate::time::DAY as i64, "{name} lasts {left} ms");
        kinds.insert(kind.to_owned());
    }
    // A pace lasts only a second, so it may be gone.
    kinds.remove("pace");
    assert_eq!(Vec::from_iter(kinds), ["conversation", "epoch", "notes", "past", "record", "scores", "slots", "spend"]);
}
