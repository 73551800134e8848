//! The input, in waves: a wave is a set of records that run at the same time, so that their spans are
//! interleaved over several requests, roots last. A wave's number fixes its bytes, so every side gets the same.

pub mod ids;
mod prose;
mod spans;
mod template;

use std::io::{self, Read};
use std::thread;

use bytes::{Bytes, BytesMut};
use flate2::bufread::GzEncoder;

use self::ids::{Identity, RecordIds};
use self::spans::Author;
use self::template::{Role, Template};
use crate::case::{ONE_IN, Signal, Workload};
use crate::tally::{Tally, place_of};

/// Where a rule keeps errors, one record in this many has a failed span.
const FAILS_ONE_IN: usize = 43;

pub struct Traffic {
    identity: Identity,
    /// Whether some records pass sampling.
    sampled: bool,
    /// For each record of a wave, whether it may be chosen though it fails sampling.
    wanted: Vec<bool>,
    spans_each: u8,
    templates: Vec<Template>,
    compressed: Vec<Vec<Bytes>>,
}

impl Traffic {
    pub fn new(workload: Workload) -> Self {
        match workload {
            Workload::Agent => Self::build(workload, Identity::Trace, 4, 200, 200),
            // 512 spans is the SDKs' default batch.
            _ => Self::build(workload, Identity::Trace, 128, 8, 512),
        }
    }

    /// Each of a wave's eight requests has one span of every record.
    pub fn spread(workload: Workload, identity: Identity) -> Self {
        Self::build(workload, identity, 512, 8, 512)
    }

    pub fn with_none_sampled(self) -> Self {
        Self { sampled: false, ..self }
    }

    fn build(workload: Workload, identity: Identity, records: usize, spans_each: u8, batch: usize) -> Self {
        let failed: Vec<_> = (0..records).map(|at| workload.keeps_errors() && at % FAILS_ONE_IN == 1).collect();
        let root = spans_each - 1;
        let mut roles = Vec::new();
        for place in 0..spans_each {
            let parent = (place != root).then_some(root);
            let fails = |record| failed[record] && place == root - 1;
            roles.extend((0..records).map(|record| Role { record, place, parent, failed: fails(record) }));
        }
        let mut author = Author::new(workload, identity);
        let signals = if workload == Workload::Logs { &[Signal::Logs, Signal::Traces][..] } else { &[Signal::Traces] };
        let requests = roles.chunks(batch).flat_map(|roles| signals.iter().map(move |signal| (*signal, roles)));
        let templates = requests.map(|(signal, roles)| Template::new(&mut author, signal, roles)).collect();
        let wanted = failed.iter().map(|failed| *failed || workload == Workload::Paced).collect();
        Self { identity, sampled: true, wanted, spans_each, templates, compressed: Vec::new() }
    }

    pub fn records_per_wave(&self) -> usize {
        self.wanted.len()
    }

    pub fn requests_per_wave(&self) -> usize {
        self.templates.len()
    }

    pub fn signal(&self, request: usize) -> Signal {
        self.templates[request].signal
    }

    /// On average, since a request of log events has none.
    pub fn spans_per_request(&self) -> usize {
        self.spans_per_wave() / self.requests_per_wave()
    }

    pub fn spans_per_wave(&self) -> usize {
        self.records_per_wave() * usize::from(self.spans_each)
    }

    pub fn waves_for(&self, spans: f64) -> usize {
        (spans / self.spans_per_wave() as f64).ceil() as usize
    }

    fn bytes_per_wave(&self) -> usize {
        self.templates.iter().map(|template| template.body.len()).sum()
    }

    pub fn records(&self, wave: usize) -> Vec<RecordIds> {
        let first = (wave * self.records_per_wave()) as u64;
        (first..first + self.records_per_wave() as u64)
            .map(|serial| RecordIds::find(serial, self.identity, self.sampled && serial.is_multiple_of(ONE_IN)))
            .collect()
    }

    /// `used` is an earlier result for the same `request`, and is overwritten if nothing else still holds it.
    pub fn body(&self, request: usize, records: &[RecordIds], used: Option<Bytes>) -> Bytes {
        let template = &self.templates[request];
        let mut copy = BytesMut::from(used.unwrap_or_else(|| template.body.clone()));
        template.fill(&mut copy, records);
        copy.freeze()
    }

    /// Adds the spans of a request that a sampler must deliver.
    pub fn note_due(&self, request: usize, records: &[RecordIds], due: &mut Tally) {
        for slot in &self.templates[request].slots {
            let ids = &records[slot.role.record];
            if ids.sampled || self.wanted[slot.role.record] {
                due.add(ids.trace, place_of(self.signal(request), slot.role.place), slot.size);
            }
        }
    }

    /// By wave, then by request.
    pub fn compressed(&self) -> &[Vec<Bytes>] {
        &self.compressed
    }

    pub fn compressed_bytes_per_wave(&self) -> usize {
        self.compressed.first().into_iter().flatten().map(Bytes::len).sum()
    }

    /// Compresses the first `waves` ahead of a run, since doing so costs more than any sampler spends on them.
    pub fn compress(&mut self, waves: usize) -> io::Result<()> {
        let missing: Vec<_> = (self.compressed.len()..waves).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let share = missing.len().div_ceil(thread::available_parallelism()?.get());
        let this = &*self;
        let shares: Vec<io::Result<Vec<_>>> = thread::scope(|scope| {
            let start = |waves: &[usize]| {
                let waves = waves.to_vec();
                scope.spawn(move || waves.into_iter().map(|wave| this.compress_wave(wave)).collect())
            };
            let workers: Vec<_> = missing.chunks(share).map(start).collect();
            workers.into_iter().map(|worker| worker.join().expect("compressing does not panic")).collect()
        });
        for share in shares {
            self.compressed.extend(share?);
        }
        let ratio = self.bytes_per_wave() as f64 / self.compressed_bytes_per_wave() as f64;
        eprintln!("compressed {} spans, {ratio:.1} to 1", missing.len() * self.spans_per_wave());
        Ok(())
    }

    fn compress_wave(&self, wave: usize) -> io::Result<Vec<Bytes>> {
        let records = self.records(wave);
        let compress = |request| {
            let mut packed = Vec::new();
            let body = self.body(request, &records, None);
            GzEncoder::new(&body[..], flate2::Compression::default()).read_to_end(&mut packed)?;
            Ok(Bytes::copy_from_slice(&packed))
        };
        (0..self.requests_per_wave()).map(compress).collect()
    }
}
