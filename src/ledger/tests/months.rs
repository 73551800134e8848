//! What a fleet keeps beyond one day, and beyond the lives of its replicas.

use super::desk::Desk;
use super::valkey::Valkey;
use crate::clock;
use crate::engine::status::Limits;
use crate::time::{DAY, HOUR, Millis};

const YES: &str = "evaluated";
const OVER: &str = "over_budget";
/// 2027-04-01, in a month of 30 days.
const APRIL: Millis = 20_909 * DAY;
const NOON: Millis = APRIL + 12 * HOUR;

async fn fleet_at(time: Millis, sampling: &str) -> Desk {
    let mut desk = Desk::new(Some(Valkey::start()), sampling).await;
    desk.set_ledger_clock(time).await;
    desk
}

/// How many of that many records are chosen.
async fn chosen(desk: &mut Desk, app: &str, records: usize) -> usize {
    desk.reasons(&vec![app; records]).await.into_iter().filter(|reason| *reason == YES).count()
}

/// Overall, at each replica.
async fn figures(desk: &mut Desk, figure: fn(Limits) -> f64) -> Vec<f64> {
    desk.share_everything().await;
    desk.replicas.iter().map(|replica| figure(replica.engine.observer().status(clock::now()).budget.limits)).collect()
}

async fn replace_every_replica(desk: &mut Desk) {
    desk.share_everything().await;
    desk.replicas.clear();
    (0..2).for_each(|_| desk.add_replica());
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn the_month_outlives_its_replicas_and_the_rows_of_its_days() {
    let mut desk = fleet_at(NOON, "{monthly_budget: 9, cost_estimate: 1, per_app: {a: {monthly_budget: 4}}}").await;
    assert_eq!((chosen(&mut desk, "a", 3).await, chosen(&mut desk, "b", 2).await), (3, 2));
    for day in 1..3 {
        replace_every_replica(&mut desk).await;
        desk.set_ledger_clock(NOON + day * DAY).await;
    }
    let valkey = desk.valkey();
    redis::cmd("DEL").arg(valkey.keys("*:spend:*")).exec(&mut valkey.connection()).unwrap();
    replace_every_replica(&mut desk).await;
    assert_eq!((chosen(&mut desk, "a", 3).await, chosen(&mut desk, "b", 5).await), (1, 3));
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_wiped_month_is_written_back_before_a_new_replica_is_granted_anything() {
    let mut desk = fleet_at(NOON, "{monthly_budget: 6, cost_estimate: 1}").await;
    assert_eq!(chosen(&mut desk, "shop", 5).await, 5);
    desk.set_ledger_clock(NOON + DAY).await;
    desk.replicas.truncate(1);
    desk.add_replica();
    desk.replicas.reverse();
    desk.valkey().run::<()>(&["FLUSHALL"]);
    desk.set_ledger_clock(NOON + DAY + HOUR).await;
    assert_eq!(desk.reasons(&["shop"; 3]).await, [YES, OVER, OVER]);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn what_is_reported_or_released_after_midnight_reaches_every_replicas_month() {
    let mut desk = fleet_at(APRIL + 23 * HOUR, "{monthly_budget: 10, cost_estimate: 2, cost_settle: 1m}").await;
    for id in ["cheap", "dear", "cheaper"] {
        assert!(desk.decide(id, "shop").await.is_chosen());
    }
    desk.set_ledger_clock(APRIL + 25 * HOUR).await;
    desk.deliver(true);
    for (report, (id, usd)) in (1..).zip([("cheap", 0.5), ("dear", 3.0), ("cheaper", 0.25)]) {
        desk.report(report, Some(id), usd);
    }
    desk.share().await;
    desk.pass_a_minute();
    assert_eq!(figures(&mut desk, |limits| limits.month_spent_usd).await, [3.75; 3]);
    assert_eq!(figures(&mut desk, |limits| limits.limit_usd.unwrap()).await, [6.25; 3]);
    assert_eq!(figures(&mut desk, |limits| limits.spent_usd).await, [0.0; 3]);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_fleets_day_turns_in_its_zone_and_never_opens_twice() {
    let mut desk = fleet_at(NOON, "{cost_budget: 3, cost_estimate: 1, time_zone: America/Los_Angeles}").await;
    let midnight = APRIL + DAY + 7 * HOUR;
    let steps = [(NOON, 2, 2), (NOON - 3 * DAY, 2, 1), (midnight - HOUR, 2, 0), (midnight + HOUR, 4, 3)];
    for (time, records, expected) in steps {
        desk.set_ledger_clock(time).await;
        assert_eq!(chosen(&mut desk, "shop", records).await, expected, "at {time}");
    }
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_new_zone_gives_a_fleet_no_money_twice_even_at_a_new_replica() {
    let mut desk = fleet_at(APRIL + 20 * HOUR, "{cost_budget: 3, cost_estimate: 1}").await;
    assert_eq!(chosen(&mut desk, "shop", 2).await, 2);
    desk.share().await;
    desk.reload("{cost_budget: 3, cost_estimate: 1, time_zone: Asia/Tokyo}");
    replace_every_replica(&mut desk).await;
    assert_eq!(chosen(&mut desk, "shop", 3).await, 1);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_new_replica_knows_the_shape_of_the_day_that_all_the_old_ones_saw() {
    let mut desk = fleet_at(APRIL, "{cost_estimate: 1}").await;
    for hour in 1..=25 {
        desk.set_ledger_clock(APRIL + hour * HOUR).await;
        chosen(&mut desk, "shop", if hour == 15 { 30 } else { usize::from(hour == 1) }).await;
        desk.share_everything().await;
    }
    replace_every_replica(&mut desk).await;
    for forecast in figures(&mut desk, |limits| limits.forecast_usd).await {
        assert!((29.0..38.0).contains(&forecast), "{forecast}");
    }
}
