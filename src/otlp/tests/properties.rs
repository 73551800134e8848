use std::collections::BTreeMap;

use super::checks::{self, TakenBy};
use super::generate::{Generator, delimited, varint};
use crate::config::Signal;
use crate::otlp::scan::Rejection;
use crate::otlp::wire::WireError;
use crate::otlp::{json, write};

pub fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window[0] == part[0] && window == part)
}

fn inside(path: &[u32], bytes: Vec<u8>) -> Vec<u8> {
    path.iter().rev().fold(bytes, |inner, number| delimited(*number, &inner))
}

fn span_with(fields: &[u8]) -> Vec<u8> {
    inside(&[1, 2, 2], [&delimited(1, &[1; 16]), &delimited(2, &[2; 8]), fields].concat())
}

#[test]
fn what_prost_accepts_is_read_with_the_same_ids_times_and_facts() {
    let (mut taken, mut rejected) = (0, 0);
    for seed in 0..300 {
        let request = Generator { bad_id: 0.05, ..Generator::new(seed) }.request();
        assert_eq!(checks::protobuf(&request), TakenBy::Both, "seed {seed}");
        let scanned = checks::scan(&request).unwrap();
        (taken, rejected) = (taken + scanned.spans.len(), rejected + scanned.rejected);
    }
    assert!(taken > 1000 && rejected > 100, "{taken} taken, {rejected} rejected");
}

#[test]
fn unknown_fields_survive_at_every_level_even_where_text_is_mended() {
    let mut mended = 0;
    for seed in 0..150 {
        let mut generator = Generator { bad_text: 0.1 * (seed % 2) as f64, ..Generator::new(seed) };
        let request = generator.request();
        let scanned = checks::scan(&request).unwrap();
        if scanned.first_rejection == Some(Rejection::RecordId) {
            continue;
        }
        mended += usize::from(checks::protobuf(&request) == TakenBy::ScannerAlone);
        let sent = write::request(&checks::pieces(&scanned));
        assert!(generator.unknown.iter().all(|field| contains(&sent, field)), "seed {seed}");
    }
    assert!(mended > 50, "{mended}");
}

#[test]
fn whatever_is_passed_on_from_damaged_bytes_prost_decodes() {
    let mut outcomes = BTreeMap::<TakenBy, usize>::new();
    for seed in 0..100 {
        let mut generator = Generator::new(seed);
        let whole = generator.request();
        for _ in 0..15 {
            let mut request = whole.clone();
            generator.damage(&mut request);
            *outcomes.entry(checks::protobuf(&request)).or_default() += 1;
        }
    }
    let common = [TakenBy::Both, TakenBy::ScannerAlone, TakenBy::Neither];
    assert!(common.iter().all(|outcome| outcomes[outcome] > 100), "{outcomes:?}");
}

#[test]
fn whatever_is_read_from_damaged_json_prost_decodes() {
    let mut read = 0;
    for seed in 0..50 {
        let mut generator = Generator::new(seed);
        let whole = json::from_protobuf(Signal::Traces, &generator.request()).unwrap();
        assert!(checks::json(&whole), "seed {seed}");
        for _ in 0..6 {
            let mut text = whole.clone();
            generator.damage(&mut text);
            read += usize::from(checks::json(&text));
        }
    }
    assert!((30..270).contains(&read), "{read} of 300 were read");
}

#[test]
fn the_nesting_limit_is_that_of_prost_wherever_attributes_are() {
    let places: [fn(Vec<u8>) -> Vec<u8>; 5] = [
        |pair| inside(&[1, 1, 1], pair),
        |pair| inside(&[1, 2, 1, 3], pair),
        |pair| span_with(&inside(&[9], pair)),
        |pair| span_with(&inside(&[11, 3], pair)),
        |pair| span_with(&inside(&[13, 4], pair)),
    ];
    let leaves = [Vec::new(), varint(3, 1), varint(99, 1), delimited(5, &[]), delimited(6, &delimited(1, &[]))];
    for (place, leaf) in places.iter().flat_map(|place| leaves.iter().map(move |leaf| (place, leaf))) {
        for (level, counts) in [(&[5, 1][..], 44..52), (&[6, 1, 2], 28..36)] {
            let is_taken = |count| {
                let request = place(delimited(2, &inside(&level.repeat(count), leaf.clone())));
                let by_scanner = checks::scan(&request).is_ok_and(|scanned| scanned.rejected == 0);
                assert_eq!(checks::protobuf(&request) == TakenBy::Both, by_scanner, "{count} of {level:?}");
                by_scanner
            };
            let taken: Vec<bool> = counts.map(is_taken).collect();
            assert!(taken[0] && !taken[7], "the limit is among the depths tried: {taken:?}");
        }
    }
}

#[test]
fn a_group_costs_only_its_own_span() {
    let empty_group_20 = [0xa3, 0x01, 0xa4, 0x01];
    let request = [span_with(&empty_group_20), span_with(&[])].concat();
    assert_eq!(checks::protobuf(&request), TakenBy::ProstAlone);
    let scanned = checks::scan(&request).unwrap();
    assert_eq!((scanned.spans.len(), scanned.first_rejection), (1, Some(WireError::Invalid.into())));
}
