//! Disk space: it is given back, and when there is none senders are told to wait.

use std::fs;
use std::process::Command;

use super::*;

const MIB: u64 = 1 << 20;

/// About 100 KB.
fn record(trace: u64) -> ExportTraceServiceRequest {
    request((1..=10).map(|id| if id == 1 { span(trace, 1) } else { span(trace, id).under(1) }.padded(10_000)))
}

fn whole(traces: impl Iterator<Item = u64>) -> BTreeSet<(u64, u64)> {
    traces.flat_map(|trace| (1..=10).map(move |id| (trace, id))).collect()
}

/// Of the files whose names start with `prefix`.
fn size_on_disk(folder: &Folder, prefix: &str) -> u64 {
    let files = fs::read_dir(folder.path("data")).unwrap().flatten();
    let named = files.filter(|file| file.file_name().to_string_lossy().starts_with(prefix));
    named.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
}

/// The largest size that was seen during `work`.
fn peak_on_disk(folder: &Folder, work: impl FnOnce() + Send) -> u64 {
    std::thread::scope(|threads| {
        let (worker, mut peak) = (threads.spawn(work), 0);
        while !worker.is_finished() {
            peak = peak.max(size_on_disk(folder, ""));
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        worker.join().map(|()| peak).unwrap()
    })
}

/// Returns the first trace that is refused, and the refusal.
fn send_until_refused(sieve: &Sieve) -> (u64, Reply) {
    let mut replies = (1..1000).map(|trace| (trace, sieve.http().export(&record(trace))));
    let (trace, reply) = replies.find(|(_, reply)| !reply.is_ok()).expect("it never pushed back");
    assert_eq!((reply.status, reply.header("retry-after")), (503, Some("1")), "{reply:?}");
    (trace, reply)
}

#[test]
fn five_times_the_limit_passes_through_and_the_space_is_given_back() {
    let backend = Backend::start();
    let sieve = Sieve::start(stored(&backend, json!({"storage": {"max_size_mib": 4}})));
    let peak = peak_on_disk(&sieve.folder, || {
        for request in (1..=200).map(record) {
            wait_for("room", || sieve.http().export(&request).is_ok());
        }
        sieve.wait_until_delivered();
    });
    assert!(peak <= 4 * MIB, "{peak} bytes");
    wait_for("the payload to be gone", || size_on_disk(&sieve.folder, "payload") == 0);
    // It may stay at twice what is remembered of the 200 records.
    wait_for("the journal to shrink", || size_on_disk(&sieve.folder, "journal") < MIB / 4);
    assert_eq!(distinct(&backend), whole(1..=200));
}

#[test]
fn the_size_limit_pushes_back_when_one_copy_for_all_exporters_has_filled_it() {
    let backends = [(); 6].map(|()| Backend::in_mode(Mode::Down));
    let exporter = |(place, backend): (usize, &Backend)| (format!("otlp_http/{place}"), backend.exporter(json!({})));
    let exporters: serde_json::Map<_, _> = backends.iter().enumerate().map(exporter).collect();
    let storage = json!({"directory": "data", "max_size_mib": 8});
    let sieve = Sieve::start(json!({"storage": storage, "exporters": exporters, "records": {"settle": "1s"}}));
    let mut refused = 0;
    let peak = peak_on_disk(&sieve.folder, || {
        refused = send_until_refused(&sieve).0;
        sieve.wait_for_figure("/records/open", 0);
        backends.iter().for_each(|backend| backend.set(Mode::Accept));
        wait_for("room", || sieve.http().export(&record(refused)).is_ok());
        sieve.wait_until_delivered();
    });
    assert!(peak <= 8 * MIB && refused > 65, "{peak} bytes, {refused} records");
    backends.iter().for_each(|backend| assert_eq!(distinct(backend), whole(1..=refused)));
}

/// A limit on the size of the process's files makes writes stop part of the way, as a full disk does.
#[test]
#[ignore = "needs prlimit"]
fn a_full_disk_pushes_back_and_loses_nothing() {
    let backend = Backend::in_mode(Mode::Down);
    let mut sieve = Sieve::start(stored(&backend, json!({})));
    let limit = |sieve: &Sieve, size: &str| {
        let arguments = [format!("--pid={}", sieve.pid()), format!("--fsize={size}:")];
        assert!(Command::new("prlimit").args(arguments).status().expect("prlimit is on PATH").success());
    };
    limit(&sieve, "1000000");
    let (refused, reply) = send_until_refused(&sieve);
    assert!(reply.text().contains("storage directory"), "{reply:?}");
    wait_for("the fault to show", || {
        !sieve.http().export(&record(refused)).is_ok() && sieve.status()["storage"]["up"] == false
    });
    assert_eq!(sieve.http().post_json("/v1/costs", json!({"usd": 1})).status, 503);

    limit(&sieve, "unlimited");
    wait_for("writing to work again", || sieve.http().export(&record(refused)).is_ok());
    sieve.restart();
    backend.set(Mode::Accept);
    sieve.wait_until_delivered();
    assert_eq!(distinct(&backend), whole(1..=refused));
}
