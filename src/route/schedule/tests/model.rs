//! Random days of bad minutes.

use std::time::Duration;

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::world::{DOWN, Health, Speed, World, refused, rules};
use crate::route::queue::Loss;
use crate::route::schedule::{About, Answer, Outage};
use crate::time::{HOUR, MINUTE, Millis, SECOND};

const TENANTS: u8 = 3;

fn any_health(world: &mut World) -> Health {
    let tenant = world.random.random_range(0..TENANTS);
    let choices = [
        Health::Well,
        Health::Well,
        Health::Always(DOWN),
        Health::Hung,
        Health::Metered,
        refused(About::Endpoint),
        refused(About::Either),
        refused(About::Content),
        Health::Sometimes(DOWN, 0.3),
        Health::Against(tenant, Some(Answer::Retry { outage: Outage::RateLimit, after: Some(5 * SECOND) })),
        Health::Against(tenant, Some(Answer::Refused(About::Endpoint))),
        Health::Against(tenant, None),
    ];
    *choices.choose(&mut world.random).unwrap()
}

/// Each tenant sends a record a second, and now and then a burst.
fn traffic(world: &mut World, duration: Millis, poisoned: f64) {
    for _ in 0..duration / SECOND {
        for tenant in 0..TENANTS {
            for _ in 0..if world.random.random_bool(0.002) { 300 } else { 1 } {
                let about = *[About::Content, About::Either].choose(&mut world.random).unwrap();
                let poison = world.random.random_bool(poisoned).then_some(Answer::Refused(about));
                world.add(tenant, poison);
            }
        }
        world.run(SECOND);
    }
}

#[test]
fn only_records_that_are_refused_alone_or_for_too_long_are_lost_and_every_queue_drains() {
    for seed in 0..40 {
        let hold = if seed % 4 == 0 { MINUTE } else { HOUR };
        let mut world = World::new(rules(|retry| retry.hold_refused = Duration::from_millis(hold)), seed);
        let poisoned = *[0.0, 0.002, 0.05].choose(&mut world.random).unwrap();
        let mut refusals = Vec::new();
        for _ in 0..8 {
            world.health = any_health(&mut world);
            let per_record = *[0, 0, 5, 150].choose(&mut world.random).unwrap();
            world.speed = Speed { per_record, one_at_a_time: world.random.random(), fixed: 0 };
            let (began, duration) = (world.now, *[3, 20, 90].choose(&mut world.random).unwrap() * SECOND);
            traffic(&mut world, duration, poisoned);
            if let Health::Always(Answer::Refused(_)) | Health::Against(_, Some(Answer::Refused(_))) = world.health {
                // A bad record may have begun the run just before.
                refusals.push(began.saturating_sub(5 * SECOND)..world.now + SECOND);
            }
        }
        (world.health, world.speed) = (Health::Well, Speed::default());
        traffic(&mut world, 2 * MINUTE, 0.0);
        world.run(10 * MINUTE);

        for (id, record) in world.records.iter().enumerate() {
            let was_held_too_long = |at| {
                refusals.iter().any(|during| during.contains(&at)) && refusals.iter().any(|it| it.start + hold <= at)
            };
            match record.lost {
                None => assert!(record.taken.is_some(), "seed {seed}: {id} is still queued: {record:?}"),
                Some((loss, at)) => assert!(
                    loss == Loss::Refused && (record.poison.is_some() || was_held_too_long(at)),
                    "seed {seed}: {id} is lost: {record:?}"
                ),
            }
        }
        assert!(world.effort() <= 1.2, "seed {seed}: {}", world.effort());
    }
}

#[test]
fn a_slow_backend_is_sent_little_twice_and_kept_busy() {
    const RECORDS: Millis = 2000;
    let mut worst: f64 = 0.0;
    for (seed, per_record) in (0..).zip([20, 150, 400, 1000, 2500, 6000, 11_000, 17_000]) {
        for (one_at_a_time, before) in [false, true].into_iter().flat_map(|it| [0, 1, 2].map(|before| (it, before))) {
            let mut world = World::new(rules(|_| {}), seed);
            // It is slow from the start, or comes back slow from an outage, or slows down after it was quick.
            if before > 0 {
                world.add_good(200);
                world.run(MINUTE);
            }
            world.speed = Speed { per_record, one_at_a_time, fixed: 0 };
            world.health = if before == 1 { Health::Always(DOWN) } else { Health::Well };
            world.add_good(1);
            world.run(MINUTE);
            world.add_good(RECORDS as usize);
            world.run(MINUTE);
            world.health = Health::Well;
            world.run(RECORDS * per_record * 5 / 4 + 2 * MINUTE);

            let case = format!("{per_record} ms, one at a time: {one_at_a_time}, after {before}");
            assert_eq!(world.taken(), world.records.len(), "{case}");
            assert!(world.effort() <= 1.2, "{case}: {}", world.effort());
            worst = worst.max(world.effort());
        }
    }
    println!("the most work, as a multiple of the records: {worst:.3}");
}

#[test]
fn refusals_at_random_lose_nothing() {
    for (seed, about) in (0..9).zip([About::Either, About::Content, About::Endpoint].into_iter().cycle()) {
        let mut world = World::new(rules(|_| {}), seed);
        world.health = Health::Sometimes(Answer::Refused(about), 0.3);
        world.add_good(500);
        traffic(&mut world, 5 * MINUTE, 0.0);
        world.health = Health::Well;
        world.run(2 * MINUTE);
        assert_eq!((world.lost(), world.taken()), (vec![], world.records.len()), "seed {seed}");
    }
}
