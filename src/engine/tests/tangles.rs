//! Traces too tangled for the model: records, context and evaluations mixed, in any order, closed in any way.

use std::collections::BTreeSet;

use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use super::rig::{DECISIONS, JUDGE, Rig, Sending, span};
use crate::time::{DAY, SECOND};

const STORES: [usize; 2] = [2, 3];
const TRACES: u64 = 6;
const SPANS: u64 = 8;

/// Records may reach over several traces, and have no root or several.
pub fn tangled(rng: &mut SmallRng, trace: u64, place: u64) -> Sending {
    let parent = if place == 0 { rng.random_range(0..3) / 2 * 999 } else { trace * SPANS + rng.random_range(0..place) };
    let plain = span(trace, trace * SPANS + place, parent).during(0, rng.random_range(1..9));
    let record = format!("record-{}", trace + rng.random_range(0..2));
    match rng.random_range(0..if trace.is_multiple_of(2) { 20 } else { 12 }) {
        0 => plain.with("ao.span_type", "eval_root"),
        1 => plain.with("openinference.span.kind", "EVALUATOR"),
        2 => plain.under_remote_parent(),
        3 => plain.failed(),
        4..6 => plain.llm(),
        12..14 => plain.of_record(&record, "rag").record_root(),
        14..17 => plain.of_record(&record, "rag"),
        17 => plain.with("ao.record_id", record),
        _ => plain,
    }
}

#[test]
fn stores_get_every_span_once_and_no_record_is_decided_twice() {
    for seed in 0..300 {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let second_store = ["all, stamp_spans: all", "all"].choose(rng).unwrap();
        let matching = ["", "llm: true"].choose(rng).unwrap();
        let mut rig = Rig::new(&format!(
            "  debug/store: {{records: all, decisions: none}}
  debug/second: {{decisions: none, records: {second_store}}}
records: {{idle: 40s, match: {{{matching}}}}}
sampling: {{sample_rate: 0.5}}"
        ));
        let all = (1..=TRACES).flat_map(|trace| (0..SPANS).map(move |place| (trace, place)));
        let mut unsent = Vec::from_iter(all.map(|(trace, place)| tangled(rng, trace, place)));
        unsent.shuffle(rng);
        while !unsent.is_empty() {
            rig.send(unsent.drain(..rng.random_range(1..8).min(unsent.len())));
            match rng.random_range(0..20) {
                0 => rig.engine.close_all(false, rig.moment()),
                1 => rig.engine.end_idle_contexts(rig.moment()),
                _ => _ = rig.at(rig.now + [0, 1, 1, 6, 45].choose(rng).unwrap() * SECOND),
            }
        }
        // Contexts wait for their records, and then for late spans.
        (0..3).for_each(|_| _ = rig.at(rig.now + DAY));

        for store in STORES {
            let sent = rig.deliver(store).into_iter().filter(|span| !span.only_bears_stamp());
            let mut ids = Vec::from_iter(sent.map(|span| span.id()));
            ids.sort_unstable();
            assert_eq!(ids, Vec::from_iter(SPANS..SPANS * (TRACES + 1)), "seed {seed}, exporter {store}");
        }
        let judged = rig.deliver(JUDGE);
        assert!(judged.iter().all(|span| span.get("span_type") != "eval_root"), "seed {seed}");
        for ids in [judged.iter().map(|span| span.id()).collect(), rig.delivered_ids(DECISIONS)] {
            assert_eq!(BTreeSet::from_iter(&ids).len(), ids.len(), "seed {seed}");
        }
        assert_eq!((rig.open_bytes(), rig.engine.0.remembered_bytes()), (0, 0), "seed {seed}");
    }
}
