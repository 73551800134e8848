//! A directory that is torn, damaged, newer or in use.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;

const JOURNAL: &str = "data/journal-000001";
const PAYLOAD: &str = "data/payload-000001";

/// A killed service with three open records, and the journal's length before each was sent.
fn killed(backend: &Backend) -> (Sieve, Vec<u8>, [usize; 3]) {
    let mut sieve = Sieve::start(stored(backend, json!({})));
    // The answer waits for the first commit.
    sieve.status();
    let starts = [1, 2, 3].map(|trace| {
        let length = fs::metadata(sieve.folder.path(JOURNAL)).unwrap().len();
        sieve.send([span(trace, 2).under(1).padded(200)]);
        length as usize
    });
    sieve.kill();
    let journal = fs::read(sieve.folder.path(JOURNAL)).unwrap();
    (sieve, journal, starts)
}

#[test]
fn a_torn_tail_is_left_out_and_all_before_it_is_kept() {
    let (mut sieve, journal, [.., last]) = killed(&Backend::start());
    sieve.folder.write(JOURNAL, &journal[..last + 40]);
    sieve.restart();
    sieve.wait_for_log("the last 40 bytes of journal-000001");
    assert_eq!(sieve.figure("/records/open"), 2.0);

    sieve.send([span(4, 2).under(1)]);
    sieve.restart();
    assert_eq!(sieve.figure("/records/open"), 3.0);
}

#[test]
fn damage_costs_only_what_was_in_its_place_and_is_counted() {
    let backend = Backend::start();
    let (mut sieve, mut journal, [_, second, _]) = killed(&backend);
    journal[second + 40] ^= 1;
    sieve.folder.write(JOURNAL, journal);
    let mut payload = fs::read(sieve.folder.path(PAYLOAD)).unwrap();
    payload[100] ^= 1;
    sieve.folder.write(PAYLOAD, payload);
    sieve.restart();
    sieve.wait_for_log(&format!("bytes {second} to"));

    sieve.send([span(1, 1), span(3, 1)]);
    sieve.wait_until_delivered();
    assert_eq!(backend.numbers(), [(1, 1), (3, 1), (3, 2)]);
    assert_eq!(["/storage/damaged", "/exporters/0/lost_by_reason/damaged"].map(|at| sieve.figure(at)), [2.0, 1.0]);
    sieve.wait_for_log("payload-000001 is lost");
}

#[test]
fn a_newer_format_is_refused() {
    let (sieve, ..) = killed(&Backend::start());
    let mut header = fs::read(sieve.folder.path(VERSION_FILE)).unwrap();
    header["evalsieve journal\n".len()] = 99;
    sieve.folder.write(VERSION_FILE, &header);
    let ended = sieve.folder.run(&["run", "--config", CONFIG_FILE]);
    assert!(ended.code == Some(1) && ended.stderr.contains("format version 99"), "{ended:?}");
    assert_eq!(fs::read(sieve.folder.path(VERSION_FILE)).unwrap(), header);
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
    let (mut sieve, ..) = killed(&Backend::start());
    let mode = |sieve: &Sieve, name| fs::metadata(sieve.folder.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(["data", JOURNAL, PAYLOAD].map(|name| mode(&sieve, name)), [0o700, 0o600, 0o600]);
    // A copy that is put back from a backup has the usual, wider mode.
    fs::set_permissions(sieve.folder.path(PAYLOAD), PermissionsExt::from_mode(0o644)).unwrap();
    sieve.restart();
    assert_eq!(mode(&sieve, PAYLOAD), 0o600);
}

/// `src/store/tests/formats.rs` wrote it, and checks the rest of what it holds.
#[test]
fn a_directory_of_the_first_format_is_served_from() {
    let judge = Backend::start();
    let exporters = json!({"otlp_http/judge": judge.exporter(json!({"signals": ["traces", "metrics"]}))});
    let folder =
        Folder::new(json!({"storage": {"directory": "data"}, "exporters": exporters, "records": {"idle": "50ms"}}));
    folder.write(VERSION_FILE, include_bytes!("../../data/storage-v1/journal"));
    Sieve::start_in(folder, &[]).wait_until_delivered();
    let spans = [(2, 1), (2, 2), (4, 2), (5, 3), (5, 4)];
    assert_eq!(judge.numbers(), [100, 200].map(|first| spans.map(|(trace, id)| (first + trace, id))).concat());
    assert_eq!(judge.received().iter().filter(|request| request.path == "/v1/metrics").count(), 2);
}
