//! Entries, taken in any order and any number of times, give the same history.

use rand::RngExt;
use rand::seq::SliceRandom;

use super::{Dice, Rig, dice, version};
use crate::name::Name;
use crate::quality::sums::{Cluster, Sums};
use crate::quality::{HistoryCursor, HistoryEntry, Lot, Outcome};
use crate::sampling::account::RecordId;
use crate::time::{DAY, HOUR, MINUTE};

fn restated(rig: &Rig) -> Vec<HistoryEntry> {
    let mut cursor = HistoryCursor::default();
    std::iter::from_fn(|| rig.quality.restate(&mut cursor)).flatten().collect()
}

/// All that a query can tell, short of rounding.
fn figures(rig: &Rig) -> Vec<String> {
    let rows = rig.rows("since=90d&by=hour,version");
    let text = |row: crate::quality::Row| {
        let numbers = [row.mean, row.low, row.high, row.coverage, row.answered.unwrap_or(-1.0)];
        format!("{} {} {:?} {} {numbers:.6?}", row.app, row.metric, row.by, row.count)
    };
    rows.into_iter().map(text).collect()
}

fn replica(process: u64, now: u64) -> Rig {
    let mut rig = Rig::with(|_| {}, 1 << 24, process);
    rig.now = now;
    rig.quality.take_untold();
    rig
}

/// Decides a few records, and scores some of the latest, whoever chose them. Returns how many scores counted.
fn work(rig: &mut Rig, chosen: &mut Vec<RecordId>, dice: &mut Dice) -> u64 {
    for _ in 0..3 {
        rig.app = Name::new(["shop", "search"][dice.random_range(0..2)]);
        let lot = [Lot::Chosen, Lot::Chosen, Lot::NotSampled, Lot::Cut][dice.random_range(0..4)];
        let rate = [1.0, 0.25][dice.random_range(0..2)];
        let labels = version(["v1", "v2"][dice.random_range(0..2)]);
        chosen.push(rig.decide_as(&labels, |record| (record.lot, record.rate) = (lot, rate)));
    }
    let counted = (0..4).filter(|_| {
        let record = chosen[dice.random_range(chosen.len().saturating_sub(12)..chosen.len())];
        rig.take(record, ["a", "b"][dice.random_range(0..2)], dice.random()) == Some(Outcome::Counted)
    });
    counted.count() as u64
}

#[test]
fn a_journal_with_a_checkpoint_made_in_slices_gives_the_live_history() {
    for seed in 0..10 {
        let (mut dice, mut chosen) = (dice(seed), Vec::new());
        let mut live = Rig::with(|_| {}, if seed % 2 == 0 { 1 << 24 } else { 30_000 }, 1);
        live.quality.start_storing();
        let (mut journal, mut checkpoint) = (Vec::new(), None::<(HistoryCursor, Vec<HistoryEntry>)>);
        for step in 0..200 {
            work(&mut live, &mut chosen, &mut dice);
            live.now += dice.random_range(0..3 * HOUR);
            live.tend();
            let changes = live.quality.take_unstored();
            journal.extend(changes.clone());
            if let Some((cursor, next)) = &mut checkpoint {
                next.extend(changes);
                match live.quality.restate(cursor) {
                    Some(slice) => next.extend(slice),
                    None => journal = checkpoint.take().unwrap().1,
                }
            } else if dice.random_bool(0.1) {
                checkpoint = Some(Default::default());
            }
            if step % 20 == 19 {
                let mut reopened = replica(2, live.now);
                journal.iter().for_each(|entry| _ = reopened.quality.apply(entry));
                assert_eq!(figures(&reopened), figures(&live), "seed {seed}, step {step}");
            }
        }
    }
}

#[test]
fn replicas_that_are_replaced_one_by_one_keep_every_score_once() {
    for seed in 0..5 {
        let (mut dice, mut chosen, mut counted) = (dice(seed), Vec::new(), 0);
        let mut fleet = [1, 2, 3].map(|process| replica(process, super::START));
        for step in 4..250 {
            let worker = &mut fleet[dice.random_range(0..3)];
            counted += work(worker, &mut chosen, &mut dice);
            let (told, now) = (worker.quality.take_untold().0, worker.now + dice.random_range(0..2 * HOUR));
            for rig in &mut fleet {
                let mut heard = [told.clone(), told.clone()].concat();
                heard.shuffle(&mut dice);
                heard.into_iter().for_each(|entry| rig.quality.hear(entry));
                rig.now = now;
                if dice.random_bool(0.3) {
                    rig.tend();
                }
            }
            if step % 15 == 0 {
                let mut fresh = replica(step, now);
                let history = [restated(&fleet[dice.random_range(0..3)]), told, restated(&fleet[0])].concat();
                history.into_iter().filter(HistoryEntry::is_for_peers).for_each(|entry| fresh.quality.hear(entry));
                fleet[step as usize / 15 % 3] = fresh;
            }
        }
        fleet.iter_mut().for_each(|rig| _ = rig.tend());
        assert_eq!(fleet[0].rows("since=90d").iter().map(|row| row.count).sum::<u64>(), counted);
        assert!(fleet.iter().all(|rig| figures(rig) == figures(&fleet[0])), "seed {seed}");
    }
}

fn exchange(fleet: &mut [Rig; 2]) {
    let told = fleet.each_mut().map(|rig| rig.quality.take_untold().0).concat();
    fleet.iter_mut().for_each(|rig| told.iter().for_each(|entry| rig.quality.hear(entry.clone())));
}

#[test]
fn of_two_scores_that_cross_in_a_fleet_all_keep_the_earlier() {
    let mut fleet = [1, 2].map(|process| replica(process, super::START));
    let record = fleet[0].choose(&version("v1"));
    exchange(&mut fleet);
    fleet[0].now += MINUTE;
    assert_eq!([fleet[0].take(record, "a", 0.25), fleet[1].take(record, "a", 0.75)], [Some(Outcome::Counted); 2]);
    exchange(&mut fleet);
    assert_eq!(fleet.map(|rig| rig.rows("").remove(0)).map(|row| (row.count, row.mean)), [(1, 0.75); 2]);
}

#[test]
fn sums_that_two_replicas_inherit_count_once() {
    let mut fleet = [1, 2].map(|process| replica(process, super::START + DAY));
    let one = Sums::of(1.0, 1.0, Cluster::default());
    let mut two = one;
    two += one;
    fleet[0].quality.inherit(Name::new("shop"), Name::new("quality"), one, super::START);
    fleet[0].judge(&version("v1"), 1.0);
    // The second is upgraded later, and by then has counted that score too.
    fleet[1].quality.inherit(Name::new("shop"), Name::new("quality"), two, super::START + HOUR);
    exchange(&mut fleet);
    assert_eq!(fleet.map(|rig| rig.rows("")[0].count), [2, 2]);
}
