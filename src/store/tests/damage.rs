//! Files cut short, changed and missing. Each costs only what is in the damaged place, and is counted.

use std::collections::BTreeSet;

use super::StoredRig;
use super::disk::SimulatedDisk;
use crate::config::Settings;
use crate::engine::tests::rig::{self, JUDGE, span};
use crate::store::StoreError;
use crate::store::frames::{FORMAT_VERSION, header};
use crate::store::volume::Volume;
use crate::time::SECOND;

const JOURNAL: &str = "journal-000001";

fn settings() -> Settings {
    rig::settings("storage: {directory: unused, max_size_mib: 16}\nrecords: {settle: 0s}")
}

/// Records 1 to `count`, queued for the judge with a commit each. With where the journal ended after each.
fn backlog(count: u64, bytes: usize) -> (SimulatedDisk, Vec<usize>) {
    let disk = SimulatedDisk::default();
    let mut stored = StoredRig::open(&disk, &settings(), 0).unwrap();
    assert!(stored.commit());
    let mut ends = vec![disk.size_of(JOURNAL)];
    for trace in 1..=count {
        stored.rig.send([span(trace, 1, 0).weighing(bytes)]);
        stored.rig.at(trace);
        assert!(stored.commit());
        ends.push(disk.size_of(JOURNAL));
    }
    (disk, ends)
}

/// The records that the judge gets once this file has these bytes, and the count of damage.
fn delivered(disk: &SimulatedDisk, name: &str, bytes: Option<&[u8]>) -> (BTreeSet<u64>, u64) {
    let disk = disk.copy();
    disk.remove(name).unwrap();
    bytes.inspect(|bytes| disk.put(name, bytes.to_vec()));
    let mut stored = StoredRig::open(&disk, &settings(), SECOND).unwrap();
    let traces = stored.rig.deliver(JUDGE).iter().map(|span| span.trace()).collect();
    assert!(stored.commit());
    let status = stored.rig.status();
    let damaged = status.storage.unwrap().damaged;
    assert_eq!(status.problems.iter().any(|problem| problem.kind == "storage_damaged"), damaged > 0);
    (traces, damaged)
}

#[test]
fn a_journal_that_is_cut_keeps_its_whole_frames() {
    let (disk, ends) = backlog(3, 10);
    let bytes = &disk.contents()[JOURNAL];
    for length in (0..=bytes.len()).step_by(3).chain(ends.clone()) {
        let whole = ends[1..].iter().filter(|end| **end <= length).count() as u64;
        assert_eq!(delivered(&disk, JOURNAL, Some(&bytes[..length])), ((1..=whole).collect(), 0), "cut at {length}");
    }
    assert_eq!(delivered(&disk, JOURNAL, Some(&[&bytes[..], &[0; 5000]].concat())), ((1..=3).collect(), 0));
}

#[test]
fn a_changed_byte_in_the_journal_costs_its_frame_alone() {
    let (disk, ends) = backlog(3, 10);
    let bytes = &disk.contents()[JOURNAL];
    for place in (0..bytes.len()).step_by(3) {
        let mut changed = bytes.clone();
        changed[place] ^= 0x10;
        let frame = ends.iter().filter(|end| **end <= place).count() as u64;
        // In the last frame it cannot be told from a write that a crash tore.
        let expected = ((1..=3).filter(|trace| *trace != frame).collect(), u64::from(frame < 3));
        assert_eq!(delivered(&disk, JOURNAL, Some(&changed)), expected, "byte {place}");
    }
}

#[test]
fn damage_to_a_payload_file_costs_only_what_is_in_it() {
    let (disk, _) = backlog(30, 100_000);
    let name = "payload-000003";
    let bytes = &disk.contents()[name];
    let in_file = (bytes.len() / 100_000) as u64;
    assert!((2..5).contains(&in_file));
    let mut changed = bytes.clone();
    changed[5000] ^= 1;
    for (damaged, lost) in [(Some(&changed[..]), 1), (Some(&bytes[..bytes.len() - 1]), 1), (None, in_file)] {
        let (traces, counted) = delivered(&disk, name, damaged);
        assert_eq!((traces.len() as u64, counted), (30 - lost, lost));
    }
}

#[test]
fn the_version_file_is_mended_unless_it_is_a_later_releases() {
    let (disk, _) = backlog(3, 10);
    for bytes in [None, Some(&b""[..]), Some(b"evalsieve jour")] {
        assert_eq!(delivered(&disk, "journal", bytes), ((1..=3).collect(), 0));
    }
    disk.put("journal", header(FORMAT_VERSION + 1, 0));
    let before = disk.contents();
    assert!(matches!(StoredRig::open(&disk, &settings(), 0), Err(StoreError::Newer { .. })));
    assert_eq!(disk.contents(), before);
}
