//! Validated settings, as the rest of the service sees them.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use crate::sampling::SamplingConfig;
use crate::sampling::rules::Match;

pub const MIB: usize = 1 << 20;

#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    pub receivers: Receivers,
    pub records: Records,
    pub sampling: SamplingConfig,
    pub scores: super::Scores,
    /// In the file's order; never empty.
    pub exporters: Vec<Exporter>,
    pub sources: Vec<super::Source>,
    /// Bytes.
    pub memory_limit: usize,
    pub storage: Option<Storage>,
    pub ledger: Option<Ledger>,
    pub admin: Admin,
    pub telemetry: Option<Telemetry>,
}

/// Text that must never reach a log or an error message.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[secret]")
    }
}

/// Lower-case names, with values that are valid in a header.
pub type Headers = Vec<(http::HeaderName, Secret)>;

#[derive(Debug, Clone, PartialEq)]
pub struct Receivers {
    pub grpc: Option<Listener>,
    pub http: Option<Listener>,
    pub bearer_tokens: Vec<Secret>,
    pub forward_headers: Vec<http::HeaderName>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Listener {
    /// `host:port`. Port 0 takes any free port.
    pub endpoint: String,
    /// Bytes, after inflating.
    pub max_request_size: usize,
    pub max_connection_age: Option<Duration>,
    pub tls: Option<ServerTls>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ServerTls {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
    pub client_ca_file: Option<PathBuf>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ClientTls {
    /// Trusted in place of the system's roots.
    pub ca_file: Option<PathBuf>,
    /// The certificate and key files for mutual TLS.
    pub identity: Option<(PathBuf, PathBuf)>,
    pub server_name_override: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Records {
    pub settle: Duration,
    pub remote_settle: Duration,
    pub llm_wait: Duration,
    pub keep_skipped: Duration,
    pub idle: Duration,
    pub max_age: Duration,
    /// Bytes.
    pub max_size: usize,
    pub matching: Match,
    pub app_attributes: Vec<String>,
    /// `None` leaves it to the conventions.
    pub conversation_attributes: Option<Vec<String>>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Exporter {
    /// As written in the file: `TYPE` or `TYPE/name`.
    pub name: String,
    pub route: Route,
    pub destination: Destination,
    pub redaction: Option<super::Redaction>,
}

/// What an exporter receives, whatever its destination.
#[derive(Debug, Clone, PartialEq)]
pub struct Route {
    pub records: Selection,
    pub decisions: Selection,
    pub apps: Option<Vec<String>>,
    pub signals: Vec<Signal>,
    pub stamp_all_spans: bool,
    pub stamp_prefix: Option<String>,
    pub attach_logs: bool,
    pub forward_headers: bool,
    pub when_full: WhenFull,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Selection {
    All,
    Chosen,
    None,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Signal {
    Traces,
    Metrics,
    Logs,
}

impl Signal {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Traces => "traces",
            Self::Metrics => "metrics",
            Self::Logs => "logs",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WhenFull {
    Refuse,
    Throttle,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Destination {
    Debug,
    File { path: PathBuf, rotation: Option<Rotation> },
    Otlp(Box<Otlp>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Rotation {
    /// Bytes.
    pub max_size: u64,
    pub max_backups: Option<usize>,
    pub max_age: Option<Duration>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Otlp {
    pub protocol: Protocol,
    pub headers: Headers,
    pub compression: Option<Compression>,
    pub timeout: Duration,
    pub tls: ClientTls,
    pub proxy: Option<Proxy>,
    /// `None` when `retry_on_failure.enabled` is false.
    pub retry: Option<Retry>,
    /// Bytes, uncompressed.
    pub max_request_size: usize,
    /// Whether a span that alone is larger than that is sent all the same.
    pub sends_any_span: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Proxy {
    /// Its scheme, host and port alone.
    pub url: http::Uri,
    /// `user:password`.
    pub credentials: Option<Secret>,
}

/// Every URI has a scheme, and `https` means TLS.
#[derive(Debug, Clone, PartialEq)]
pub enum Protocol {
    Grpc { endpoint: http::Uri },
    Http { traces: Option<http::Uri>, metrics: Option<http::Uri>, logs: Option<http::Uri>, json: bool },
}

#[derive(Debug, Clone, PartialEq)]
pub struct Retry {
    pub initial_interval: Duration,
    pub max_interval: Duration,
    /// `None` retries for as long as the error is retryable.
    pub max_elapsed_time: Option<Duration>,
    pub hold_refused: Duration,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Storage {
    pub directory: PathBuf,
    /// Bytes.
    pub max_size: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Ledger {
    /// `redis://` or `rediss://`; it may hold a password.
    pub url: Secret,
    pub prefix: String,
    pub patience: Duration,
    pub tls: ClientTls,
    pub handover: Option<Handover>,
}

/// Where a stopping replica sends its undecided spans.
#[derive(Debug, Clone, PartialEq)]
pub struct Handover {
    pub traces: http::Uri,
    pub logs: http::Uri,
    pub tls: ClientTls,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Admin {
    pub endpoint: String,
    pub bearer_tokens: Vec<Secret>,
}

/// Where the service's own metrics go, by OTLP over gRPC.
#[derive(Debug, Clone, PartialEq)]
pub struct Telemetry {
    pub endpoint: http::Uri,
    pub headers: Headers,
    pub interval: Duration,
}
