//! A journal cut at every length, and with every byte changed.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::unlocked;
use crate::memory::Meter;
use crate::store::entry::{Entry, Log};
use crate::store::{Journal, StoreError};

/// A checkpoint and three frames, with one number in each. Returns the bytes, and where each of the four ends.
fn journal(directory: &Path) -> (Vec<u8>, [usize; 4]) {
    let mut journal = Journal::open(directory, |_| ()).unwrap();
    let ends = [0, 1, 2, 3].map(|number| {
        if number == 0 {
            let mut checkpoint = journal.begin_checkpoint().unwrap();
            checkpoint.add(Entry::Replica(number)).unwrap();
            journal.replace_with(checkpoint).unwrap();
        } else {
            let mut log = Log::on(&Meter::default());
            log.add(|| Entry::Replica(number));
            journal.append(&Vec::from_iter(log.into_sections())).unwrap();
        }
        journal.length as usize
    });
    (fs::read(directory.join("journal")).unwrap(), ends)
}

/// How many of the numbers it holds, or `None` if it is refused. No byte may vanish either way.
fn open(directory: &Path, bytes: &[u8]) -> Option<usize> {
    fs::write(directory.join("journal"), bytes).unwrap();
    fs::write(directory.join("journal.torn"), "").unwrap();
    let mut count = 0;
    let mut take = |entry: Entry<'_>| {
        assert!(matches!(entry, Entry::Replica(number) if number == count as u64));
        count += 1;
    };
    let opened = unlocked(|| Journal::open(directory, &mut take));
    let [kept, aside] = ["journal", "journal.torn"].map(|name| fs::read(directory.join(name)).unwrap());
    assert_eq!([&kept[..], &aside].concat(), bytes);
    match opened {
        Ok(_) => Some(count),
        Err(StoreError::Damaged { .. } | StoreError::Newer { .. }) if aside.is_empty() => None,
        Err(error) => panic!("{error}"),
    }
}

#[test]
fn a_cut_keeps_the_whole_frames_unless_it_is_in_the_checkpoint() {
    let directory = TempDir::new().unwrap();
    let (bytes, ends) = journal(directory.path());
    for length in 0..=bytes.len() {
        let whole = ends.iter().filter(|end| **end <= length).count();
        assert_eq!(open(directory.path(), &bytes[..length]), Some(whole).filter(|whole| *whole > 0), "cut at {length}");
    }
}

#[test]
fn a_changed_byte_is_refused_unless_it_is_in_the_body_of_the_last_frame() {
    let directory = TempDir::new().unwrap();
    let (bytes, ends) = journal(directory.path());
    let last_body = ends[2] + 16;
    for place in 0..bytes.len() {
        let mut changed = bytes.clone();
        changed[place] ^= 0x10;
        assert_eq!(open(directory.path(), &changed), (place >= last_body).then_some(3), "byte {place}");
    }
}

#[test]
fn zeros_that_a_power_cut_left_at_the_end_are_set_aside() {
    let directory = TempDir::new().unwrap();
    let (bytes, _) = journal(directory.path());
    assert_eq!(open(directory.path(), &[&bytes[..], &[0; 5000]].concat()), Some(4));
    assert_eq!(open(directory.path(), &[&bytes[..], &[0; 5000], &[1]].concat()), None);
}
