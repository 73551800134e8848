//! Each rule by itself.

use std::collections::BTreeSet;
use std::time::Duration;

use super::world::{DOWN, Health, Speed, TIMEOUT, World, refused, rules};
use crate::route::queue::Loss;
use crate::route::schedule::{About, Answer, Outage, Rules};
use crate::time::{HOUR, MINUTE, Millis, SECOND, Steady};

const REFUSALS: [About; 3] = [About::Endpoint, About::Either, About::Content];

fn sizes(world: &World, from: usize) -> Vec<usize> {
    world.requests[from..].iter().map(|request| request.ids.len()).collect()
}

fn all_lost(world: &World, loss: Loss) -> bool {
    world.lost() == Vec::from_iter((0..world.records.len()).map(|id| (id, loss)))
}

#[test]
fn after_a_failure_it_starts_with_one_record_and_doubles() {
    let mut world = World::usual(Health::Well);
    world.add_good(5000);
    world.run(SECOND);
    assert_eq!(world.requests.iter().map(|request| request.under_way).max(), Some(4));
    world.health = Health::Always(DOWN);
    world.add_good(5000);
    world.run(SECOND);
    let failed = world.requests.len();
    world.health = Health::Well;
    world.run(MINUTE);
    let sizes = &sizes(&world, failed)[..8];
    assert!(sizes[..3] == [1, 2, 4] && sizes[7] > 64 && sizes.windows(2).all(|it| it[1] <= 2 * it[0]), "{sizes:?}");
    assert_eq!(world.taken(), 10_000);
}

#[test]
fn waits_grow_to_their_limit_and_honour_the_backend() {
    let gaps = |answer| {
        let mut world = World::usual(Health::Always(answer));
        world.add_good(3);
        world.run(10 * MINUTE);
        Vec::from_iter(world.requests.windows(2).map(|pair| pair[1].at - pair[0].at))
    };
    for (gap, longest) in gaps(DOWN).into_iter().zip([1, 2, 4, 8, 16, 30, 30, 30, 30]) {
        assert!((longest * SECOND / 2..longest * SECOND + 100).contains(&gap), "{gap} of {longest} s");
    }
    let asked = gaps(Answer::Retry { outage: Outage::RateLimit, after: Some(MINUTE) });
    assert!(asked.len() == 9 && asked.iter().all(|gap| *gap >= MINUTE), "{asked:?}");
}

#[test]
fn a_refused_queue_is_probed_with_different_records_and_kept_for_the_hold() {
    for about in REFUSALS {
        let mut world = World::usual(refused(about));
        world.add_good(1000);
        world.run(HOUR - SECOND);
        let probes = Vec::from_iter(world.requests[1..].iter().map(|request| &request.ids));
        assert!(probes.len() < 200 && probes.iter().all(|ids| ids.len() == 1), "{about:?}: {}", probes.len());
        assert_eq!(BTreeSet::from_iter(&probes).len(), probes.len());
        assert_eq!((world.lost(), world.schedule.stuck_since()), (vec![], Some(Steady(20))));

        world.run(10 * SECOND);
        assert!(all_lost(&world, Loss::Refused), "{about:?}");
        world.health = Health::Well;
        world.add_good(1);
        world.run(SECOND);
        assert_eq!((world.taken(), world.schedule.failing_since(&0)), (1, None));
    }
}

#[test]
fn an_outage_starts_the_hold_again() {
    let mut world = World::usual(Health::Well);
    world.add_good(10);
    for health in [refused(About::Endpoint), Health::Always(DOWN), refused(About::Endpoint), Health::Well] {
        world.health = health;
        world.run(50 * MINUTE);
    }
    assert_eq!(world.taken(), 10);
}

#[test]
fn stricter_settings_win() {
    let limited = rules(|retry| retry.max_elapsed_time = Some(Duration::from_secs(2)));
    let (strict, off) = (rules(|retry| retry.hold_refused = Duration::ZERO), Rules { retry: None, ..rules(|_| {}) });
    let cases = [
        (&strict, refused(About::Endpoint), Loss::Refused, true),
        (&strict, refused(About::Either), Loss::Refused, true),
        (&strict, refused(About::Content), Loss::Refused, false),
        (&off, refused(About::Content), Loss::Refused, true),
        (&off, Health::Always(DOWN), Loss::RetriesExhausted, true),
        (&limited, refused(About::Endpoint), Loss::Refused, false),
        (&limited, Health::Always(DOWN), Loss::RetriesExhausted, false),
    ];
    for (rules, health, loss, is_sent_once) in cases {
        let mut world = World::new(rules.clone(), 1);
        world.health = health;
        world.add_good(200);
        world.run(4 * SECOND);
        assert!(all_lost(&world, loss), "{rules:?} {health:?}");
        assert!(!is_sent_once || sizes(&world, 0).iter().sum::<usize>() == 200, "{rules:?} {health:?}");
    }
}

#[test]
fn only_the_bad_records_are_lost_however_many_and_wherever_they_lie() {
    let layouts: [fn(usize) -> bool; 6] =
        [|id| id == 0, |id| id == 1999, |id| id % 400 == 77, |id| id % 20 == 3, |id| id % 2 == 0, |id| id < 300];
    for (place, is_bad) in layouts.into_iter().enumerate() {
        for about in [About::Content, About::Either, About::Unsendable] {
            let mut world = World::usual(Health::Well);
            (0..2000).for_each(|id| world.add(0, is_bad(id).then_some(Answer::Refused(about))));
            world.run(if place < 4 { 20 * SECOND } else { 5 * MINUTE });
            let bad = Vec::from_iter((0..2000).filter(|id| is_bad(*id)).map(|id| (id, Loss::Refused)));
            assert_eq!((world.taken(), world.lost().len()), (2000 - bad.len(), bad.len()), "layout {place}, {about:?}");
            assert_eq!(world.lost(), bad);
        }
    }
}

#[test]
fn a_record_that_is_refused_with_no_other_in_sight_is_lost_only_for_its_content_and_only_the_first() {
    let mut world = World::usual(refused(About::Content));
    for _ in 0..3 {
        world.add_good(1);
        world.run(MINUTE);
    }
    assert_eq!(world.requests.iter().filter(|request| request.ids == [0]).count(), 1);
    world.health = Health::Well;
    world.run(MINUTE);
    assert_eq!((world.lost(), world.taken()), (vec![(0, Loss::Refused)], 2));

    let mut world = World::usual(Health::Well);
    world.add(0, Some(Answer::Refused(About::Either)));
    world.run(10 * MINUTE);
    assert_eq!(world.lost(), []);
    world.add_good(1);
    world.run(SECOND);
    assert_eq!(world.taken(), 1, "the next record does not wait for it");
    world.run(MINUTE);
    assert_eq!(world.lost(), [(0, Loss::Refused)]);
}

#[test]
fn a_record_that_a_firewall_blocks_or_that_crashes_the_backend_holds_up_no_other() {
    for (poison, lost) in [(Answer::Refused(About::Endpoint), vec![(500, Loss::Refused)]), (DOWN, vec![])] {
        let mut world = World::usual(Health::Well);
        (0..2000).for_each(|id| world.add(0, (id == 500).then_some(poison)));
        world.run(30 * SECOND);
        assert_eq!((world.taken(), world.lost()), (1999, vec![]));
        world.run(HOUR + MINUTE);
        assert_eq!(world.lost(), lost);
    }
}

#[test]
fn tenants_back_off_alone() {
    let limited = Answer::Retry { outage: Outage::RateLimit, after: Some(MINUTE) };
    for answer in [Some(limited), Some(Answer::Refused(About::Endpoint)), None] {
        let mut world = World::usual(Health::Against(1, answer));
        for _ in 0..100 {
            (0..40).for_each(|tenant| world.add(tenant % 2, None));
            world.run(SECOND);
        }
        let is_prompt = |at: Millis, queued: Millis| at < queued + SECOND;
        assert!(world.records.iter().all(|it| it.taken.is_some_and(|at| is_prompt(at, it.queued)) == (it.tenant == 0)));
        assert!(world.requests.iter().filter(|request| request.tenant == 1).count() < 15);
        assert!(world.schedule.failing_since(&0).is_none() && world.schedule.stuck_since().is_some());
    }
}

#[test]
fn a_limit_on_requests_is_met_with_large_ones() {
    let mut world = World::usual(Health::Metered);
    world.add_good(10_000);
    world.run(MINUTE);
    assert_eq!(world.taken(), 10_000);
}

#[test]
fn a_backend_that_is_slow_whatever_it_is_sent_still_gets_large_requests() {
    let mut world = World::usual(Health::Well);
    world.speed = Speed { fixed: TIMEOUT / 4 * 3, ..Speed::default() };
    world.add_good(10_000);
    world.run(10 * MINUTE);
    assert_eq!((world.taken(), world.effort()), (10_000, 1.0));
}

#[test]
fn a_restart_ends_every_wait_and_a_stop_shortens_its_own() {
    for asked in [None, Some(HOUR)] {
        let mut world = World::usual(Health::Always(Answer::Retry { outage: Outage::Down, after: asked }));
        world.add_good(10);
        world.run(10 * MINUTE);
        world.health = Health::Well;
        world.schedule.hurry(Steady(world.now));
        world.run(SECOND);
        assert_eq!(world.taken(), if asked.is_some() { 0 } else { 10 });
        world.schedule.restart(rules(|_| {}), Steady(world.now));
        world.run(SECOND);
        assert_eq!(world.taken(), 10);
    }
}

#[test]
fn after_five_minutes_of_refusals_the_oldest_give_way_but_never_in_an_outage() {
    for (answer, gives_way) in [(Answer::Refused(About::Endpoint), true), (DOWN, false)] {
        let mut world = World::usual(Health::Against(1, Some(answer)));
        (0..100).for_each(|id| world.add(id % 2, None));
        world.run(5 * MINUTE - SECOND);
        assert!(!world.schedule.may_shed(Steady(world.now)));
        world.schedule.shed(3, Steady(world.now));
        world.run(2 * SECOND);
        assert_eq!(world.schedule.may_shed(Steady(world.now)), gives_way);
        world.schedule.shed(3, Steady(world.now));
        world.run(1);
        assert_eq!(world.lost(), [1, 3, 5].map(|id| (id, Loss::Refused))[..if gives_way { 3 } else { 0 }]);
    }
}

#[test]
fn in_order_nothing_overtakes() {
    let mut world = World::new(Rules { in_order: true, ..rules(|_| {}) }, 1);
    world.health = Health::Sometimes(DOWN, 0.7);
    world.add_good(100);
    world.run(HOUR);
    assert!(world.records.iter().map(|record| record.taken.unwrap()).is_sorted());
    assert!(world.requests.iter().all(|request| request.under_way == 1));
}

#[test]
fn flows_that_are_empty_are_forgotten() {
    let mut world = World::usual(Health::Well);
    (0..=255).for_each(|tenant| world.add(tenant, None));
    world.run(SECOND);
    assert_eq!((world.taken(), world.schedule.flows.len()), (256, 256));
    world.run(HOUR);
    assert_eq!((world.schedule.flows.len(), world.schedule.wake()), (0, None));
}
