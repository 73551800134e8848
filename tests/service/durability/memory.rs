//! With the backend dead and ten times the limit offered, resident memory stays within 1.25 times the limit.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use bytes::Bytes;
use parking_lot::Mutex;

use super::*;

const SPANS_A_RECORD: u64 = 4;

struct Shape {
    limit_mib: u64,
    prompt_bytes: usize,
    records_a_request: u64,
    senders: usize,
    is_gzipped: bool,
    is_grpc: bool,
    exporters: usize,
    /// On top of each exporter's settings, and of the whole configuration.
    exporter: Value,
    config: Value,
}

impl Default for Shape {
    fn default() -> Self {
        Self {
            // The unoptimized binary's own code takes about 20 MiB.
            limit_mib: 96,
            prompt_bytes: 2500,
            records_a_request: 128,
            senders: 4,
            is_gzipped: false,
            is_grpc: false,
            exporters: 1,
            exporter: json!({"compression": "none"}),
            config: json!({}),
        }
    }
}

fn peak_resident_bytes(sieve: &Sieve) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", sieve.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024
}

impl Shape {
    fn numbers(&self, batch: u64) -> impl Iterator<Item = (u64, u64)> {
        let traces = batch * self.records_a_request + 1..=(batch + 1) * self.records_a_request;
        traces.flat_map(|trace| (1..=SPANS_A_RECORD).map(move |id| (trace, id)))
    }

    /// The body, and its size uncompressed.
    fn body(&self, batch: u64) -> (Bytes, u64) {
        let one =
            |(trace, id)| if id == 1 { span(trace, 1) } else { span(trace, id).under(1) }.padded(self.prompt_bytes);
        let plain = request(self.numbers(batch).map(one)).encode_to_vec();
        let size = plain.len() as u64;
        let body = if self.is_gzipped { gzip(&plain) } else { plain };
        (if self.is_grpc { grpc_frame(self.is_gzipped, &body) } else { body }.into(), size)
    }

    /// Each sender offers a request again until it is taken. Returns the batches that were.
    fn offer(&self, sieve: &Sieve) -> Vec<u64> {
        let (client, path, content_type, encoding) = match self.is_grpc {
            true => (sieve.grpc(), GRPC_TRACES, "application/grpc", "grpc-encoding"),
            false => (sieve.http(), "/v1/traces", PROTOBUF, "content-encoding"),
        };
        let client = if self.is_gzipped { client.header(encoding, "gzip") } else { client };
        let (next, offered, taken) = (AtomicU64::new(0), AtomicU64::new(0), Mutex::new(Vec::new()));
        let send = || {
            let batch = next.fetch_add(1, SeqCst);
            let (body, size) = self.body(batch);
            while offered.fetch_add(size, SeqCst) < (10 * self.limit_mib) << 20 {
                if client.post(path, content_type, body.clone()).is_ok() {
                    taken.lock().push(batch);
                    return true;
                }
            }
            false
        };
        std::thread::scope(|threads| (0..self.senders).for_each(|_| drop(threads.spawn(|| while send() {}))));
        taken.into_inner()
    }

    fn stays_within_its_limit(self) {
        let backends: Vec<_> = (0..self.exporters).map(|_| Backend::in_mode(Mode::Down)).collect();
        let exporter = |(place, backend): (usize, &Backend)| {
            (format!("otlp_http/{place}"), backend.exporter(self.exporter.clone()))
        };
        let exporters: serde_json::Map<_, _> = backends.iter().enumerate().map(exporter).collect();
        let config = json!({"memory_limit_mib": self.limit_mib, "exporters": exporters});
        let sieve = Sieve::start(merged(config, self.config.clone()));

        let taken = self.offer(&sieve);
        assert!(!taken.is_empty() && sieve.figure("/spans/refused_requests") > 0.0);
        backends.iter().for_each(|backend| backend.set(Mode::Accept));
        sieve.wait_until_delivered();
        let ratio = peak_resident_bytes(&sieve) as f64 / (self.limit_mib << 20) as f64;
        println!("peak resident memory was {ratio:.2} times the limit, with {} requests taken", taken.len());
        assert!(ratio <= 1.25);
        let acknowledged: BTreeSet<_> = taken.iter().flat_map(|batch| self.numbers(*batch)).collect();
        assert!(backends.iter().all(|backend| distinct(backend).is_superset(&acknowledged)));
    }
}

#[test]
fn with_ordinary_spans() {
    Shape::default().stays_within_its_limit();
}

#[test]
fn with_storage_and_two_exporters() {
    let config = json!({"storage": {"directory": "data", "max_size_mib": 256}, "records": {"settle": "2s"}});
    Shape { exporters: 2, is_grpc: true, config, ..Shape::default() }.stays_within_its_limit();
}

#[test]
fn with_many_senders() {
    Shape { senders: 96, records_a_request: 64, ..Shape::default() }.stays_within_its_limit();
}
