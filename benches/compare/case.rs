//! What is sent, and how.

use std::fmt;
use std::time::Duration;

use clap::ValueEnum;

/// Every sampler keeps one record in this many.
pub const ONE_IN: u64 = 10;
pub const SAMPLE_RATE: f64 = 1.0 / ONE_IN as f64;
/// How long every sampler waits for more spans before it decides.
pub const WAIT: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Workload {
    /// The spans of `errors` under the policy of config/evalsieve.yaml, with `storage`
    Shipped,
    /// 2.5 KB LLM spans, 8 to a record
    Llm,
    /// 300 B spans, 8 to a record
    Small,
    /// 200-span agent runs, in which every other span has a 20 KB prompt
    Agent,
    /// The LLM spans with a rule that keeps errors, so that everything must be held
    Errors,
    /// The LLM spans at a rate of 1.0, which pacing brings down to a throttle of a tenth
    Paced,
    /// The LLM spans with their prompts and answers in log events
    Logs,
}

impl Workload {
    pub fn keeps_errors(self) -> bool {
        matches!(self, Self::Shipped | Self::Errors)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    Traces,
    Logs,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Protocol {
    Grpc,
    Http,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Compression {
    None,
    Gzip,
}

/// The protocol and the compression apply both into a sampler and out of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Case {
    pub workload: Workload,
    pub protocol: Protocol,
    pub compression: Compression,
}

impl Case {
    pub const SHIPPED: Self = Self { protocol: Protocol::Http, ..Self::plain(Workload::Shipped) };

    pub const fn plain(workload: Workload) -> Self {
        Self { workload, protocol: Protocol::Grpc, compression: Compression::None }
    }

    pub fn gzip(self) -> bool {
        self.compression == Compression::Gzip
    }

    /// Spans a second that cost the Collector about a core or less.
    pub fn fixed_rate(self) -> f64 {
        let uncompressed = match self.workload {
            Workload::Small => 50_000.0,
            Workload::Agent => 10_000.0,
            _ => 25_000.0,
        };
        if self.gzip() { uncompressed * 0.4 } else { uncompressed }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let protocol = match self.protocol {
            Protocol::Grpc => "gRPC",
            Protocol::Http => "HTTP",
        };
        write!(f, "{}, {protocol}{}", spelling(&self.workload), if self.gzip() { ", gzip" } else { "" })
    }
}

/// As on the command line, and in both samplers' configurations.
pub fn spelling(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
