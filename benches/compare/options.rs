//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum, value_parser};
use serde_json::Value;

use crate::case::{Case, Compression, Protocol, Workload};
use crate::side::Evalsieve;
use crate::suites::Suite;

/// Measures evalsieve beside the OpenTelemetry Collector's tail sampler and a server that only acknowledges.
/// Tables go to stdout and progress to stderr. The exit status is 1 if a run did not count. Needs Linux.
#[derive(Parser)]
#[command(name = "compare", bin_name = "cargo bench --bench compare --")]
pub struct Options {
    #[arg(value_name = "SUITE", default_value = "peer")]
    pub suites: Vec<Suite>,
    /// A Collector with `tail_sampling`; benches/peer/build makes the default one
    #[arg(long, value_name = "PATH", default_value = "target/peer/otelcol")]
    pub collector: PathBuf,
    /// Another build than this checkout's
    #[arg(long, value_name = "PATH", default_value = env!("CARGO_BIN_EXE_evalsieve"), hide_default_value = true)]
    evalsieve: PathBuf,
    /// builds: the evalsieve to compare with
    #[arg(long, value_name = "PATH", required_if_eq("suites", "builds"))]
    pub baseline: Option<PathBuf>,
    /// JSON to merge over evalsieve's configuration; `{"storage": {}}` gives each process a directory
    #[arg(long, value_name = "JSON", default_value = "{}", value_parser = |text: &str| text.parse::<Value>())]
    settings: Value,
    /// In place of the suite's own workloads
    #[arg(long, value_delimiter = ',')]
    workload: Vec<Workload>,
    /// In place of the suite's own protocols
    #[arg(long, value_delimiter = ',')]
    protocol: Vec<Protocol>,
    /// In place of the suite's own compressions
    #[arg(long, value_delimiter = ',')]
    compression: Vec<Compression>,
    /// Every workload, protocol and compression
    #[arg(long)]
    full: bool,
    /// About three minutes: one run of the main workloads, and no highest rate
    #[arg(long, conflicts_with_all = ["full", "runs", "highest_runs"])]
    pub quick: bool,
    /// Runs of each side
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    pub runs: u32,
    /// peer: runs of each side for its highest rate; 0 leaves that out
    #[arg(long, default_value_t = 1)]
    pub highest_runs: u32,
    /// How long a run sends
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u64).range(1..))]
    seconds: u64,
    /// Spans a second, in place of each fixed rate; it is not lowered for a side that falls behind
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    rate: Option<u32>,
    /// open: the larger number of open records
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(u32).range(10..))]
    pub records: u32,
    /// soak: how long it sends
    #[arg(long, default_value_t = 60, value_parser = value_parser!(u64).range(1..))]
    pub minutes: u64,
    /// fleet: how many evalsieve processes share the ledger
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u8).range(1..))]
    pub replicas: u8,
    /// Passed by `cargo bench`, and not by `cargo test --benches`.
    #[arg(long, hide = true)]
    pub bench: bool,
    #[arg(long, hide = true)]
    pub serve_floor: Option<SocketAddr>,
    #[arg(long, hide = true)]
    pub floor_directory: Option<PathBuf>,
}

impl Options {
    pub fn read() -> Self {
        let options = Self::parse();
        if options.quick { Self { runs: 1, highest_runs: 0, ..options } } else { options }
    }

    pub fn evalsieve(&self) -> Evalsieve {
        Evalsieve {
            program: self.evalsieve.clone(),
            settings: self.settings.clone(),
            worker_threads: None,
            replicas: 1,
        }
    }

    pub fn length(&self) -> Duration {
        Duration::from_secs(self.seconds)
    }

    pub fn rate(&self) -> Option<f64> {
        self.rate.map(f64::from)
    }

    /// A suite's `usual` cases, unless flags name others.
    pub fn cases(&self, usual: &[Case]) -> Vec<Case> {
        if !self.full && self.workload.is_empty() && self.protocol.is_empty() && self.compression.is_empty() {
            return usual.to_vec();
        }
        let mut workloads: Vec<_> = usual.iter().map(|case| case.workload).collect();
        workloads.dedup();
        let mut cases = Vec::new();
        for &workload in self.choose(&self.workload, &workloads) {
            let protocol = if workload == Workload::Shipped { Case::SHIPPED.protocol } else { Protocol::Grpc };
            for &compression in self.choose(&self.compression, &[Compression::None]) {
                for &protocol in self.choose(&self.protocol, &[protocol]) {
                    cases.push(Case { workload, protocol, compression });
                }
            }
        }
        cases
    }

    fn choose<'a, T: ValueEnum>(&self, named: &'a [T], usual: &'a [T]) -> &'a [T] {
        match named {
            [] if self.full => T::value_variants(),
            [] => usual,
            _ => named,
        }
    }
}
