//! A directory that is torn, damaged, newer or in use.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;

/// A killed service with three open records, and the journal's length before each was sent.
fn killed(backend: &Backend) -> (Sieve, Vec<u8>, [usize; 3]) {
    let mut sieve = Sieve::start(stored(backend, json!({})));
    let starts = [1, 2, 3].map(|trace| {
        let length = fs::metadata(sieve.folder.path(JOURNAL)).unwrap().len();
        sieve.send([span(trace, 2).under(1).padded(200)]);
        length as usize
    });
    sieve.kill();
    let journal = fs::read(sieve.folder.path(JOURNAL)).unwrap();
    (sieve, journal, starts)
}

/// Returns the message.
#[track_caller]
fn refused_untouched(sieve: &Sieve, journal: &[u8]) -> String {
    sieve.folder.write(JOURNAL, journal);
    let ended = sieve.folder.run(&["run", "--config", CONFIG_FILE]);
    assert_eq!(ended.code, Some(1), "{ended:?}");
    assert_eq!(fs::read(sieve.folder.path(JOURNAL)).unwrap(), journal);
    ended.stderr
}

#[test]
fn a_torn_tail_is_set_aside_and_all_before_it_is_kept() {
    let (mut sieve, journal, [.., last]) = killed(&Backend::start());
    let torn = &journal[..journal.len() - 20];
    sieve.folder.write(JOURNAL, torn);
    sieve.restart();
    sieve.wait_for_log("journal.torn");
    assert_eq!(sieve.figure("/records/open"), 2.0);
    assert_eq!(fs::read(sieve.folder.path("data/journal.torn")).unwrap(), torn[last..]);

    sieve.send([span(4, 2).under(1)]);
    sieve.restart();
    assert_eq!(sieve.figure("/records/open"), 3.0);
}

#[test]
fn damage_in_the_middle_is_refused_with_a_remedy_that_works() {
    let (mut sieve, mut journal, [_, second, _]) = killed(&Backend::start());
    journal[second + 100] ^= 1;
    let message = refused_untouched(&sieve, &journal);
    assert!(message.contains(&format!("damaged at byte {second}")), "{message}");
    assert!(message.contains(&format!("truncate -s {second}")), "{message}");

    sieve.folder.write(JOURNAL, &journal[..second]);
    sieve.restart();
    assert_eq!(sieve.figure("/records/open"), 1.0);
}

#[test]
fn a_newer_format_is_refused() {
    let (sieve, mut journal, _) = killed(&Backend::start());
    journal["evalsieve journal\n".len()] = 99;
    let message = refused_untouched(&sieve, &journal);
    assert!(message.contains("format version 99"), "{message}");
}

#[test]
fn a_second_process_is_refused_and_the_first_carries_on() {
    let backend = Backend::start();
    let sieve = Sieve::start(stored(&backend, json!({})));
    let ended = sieve.folder.run(&["run", "--config", CONFIG_FILE]);
    assert!(ended.code == Some(1) && ended.stderr.contains("another evalsieve is using data"), "{ended:?}");
    sieve.send([span(1, 1)]);
    backend.wait_for_spans(1);
}

#[test]
fn a_directory_that_cannot_be_made_is_named() {
    let folder = Folder::new(stored(&Backend::start(), json!({})));
    folder.write("data", "a file is in the way");
    let ended = folder.run(&["run", "--config", CONFIG_FILE]);
    assert!(ended.code == Some(1) && ended.stderr.contains("storage.directory: cannot use data"), "{ended:?}");
}

#[test]
fn only_the_owner_can_read_the_files() {
    let (mut sieve, journal, _) = killed(&Backend::start());
    let mode = |sieve: &Sieve, name| fs::metadata(sieve.folder.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(&sieve, "data"), mode(&sieve, JOURNAL)], [0o700, 0o600]);
    // A copy that is put back from a backup has the usual, wider mode.
    sieve.folder.write(JOURNAL, &journal[..journal.len() - 1]);
    fs::set_permissions(sieve.folder.path(JOURNAL), PermissionsExt::from_mode(0o644)).unwrap();
    sieve.restart();
    assert_eq!([mode(&sieve, JOURNAL), mode(&sieve, "data/journal.torn")], [0o600; 2]);
}

/// `src/store/tests/formats.rs` wrote it, and checks the rest of what it holds.
#[test]
fn a_directory_of_the_first_format_is_served_from() {
    let judge = Backend::start();
    let exporters = json!({"otlp_http/judge": judge.exporter(json!({"signals": ["traces", "metrics"]}))});
    let folder =
        Folder::new(json!({"storage": {"directory": "data"}, "exporters": exporters, "records": {"idle": "50ms"}}));
    folder.write(JOURNAL, include_bytes!("../../data/storage-v1/journal"));
    Sieve::start_in(folder, &[]).wait_until_delivered();
    let spans = [(2, 1), (2, 2), (4, 2), (5, 3), (5, 4)];
    assert_eq!(judge.numbers(), [100, 200].map(|first| spans.map(|(trace, id)| (first + trace, id))).concat());
    assert_eq!(judge.received().iter().filter(|request| request.path == "/v1/metrics").count(), 2);
}
