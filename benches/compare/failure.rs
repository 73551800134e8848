//! Why a run does not count.

use std::io;
use std::path::PathBuf;

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("there is no Collector at {0}: build one with benches/peer/build, or name one with --collector")]
    NoCollector(PathBuf),
    #[error("cannot start {program}: {source}")]
    Spawn { program: PathBuf, source: io::Error },
    #[error("the process {what}; its log is {log}")]
    Process { what: String, log: PathBuf },
    #[error("{origin} has no figure for {name}")]
    NoFigure { origin: &'static str, name: &'static str },
    #[error("a request was answered with {0}")]
    Rejected(String),
    #[error("a request was refused for a minute on end")]
    Stalled,
    #[error("it took {taken:.0} of {offered:.0} spans a second and refused {refused} requests; try a lower --rate")]
    NotSustained { offered: f64, taken: f64, refused: u64 },
    #[error("the load ended less than a second into the steady state; raise --seconds")]
    TooShort,
    #[error("the compressed requests for its highest rate would take {0} MiB; lower --seconds")]
    TooMuchToCompress(u64),
    #[error("of {due} records due, {missing} are missing and {partial} not whole; {unwanted} others arrived")]
    Delivery { due: usize, missing: usize, partial: usize, unwanted: usize },
    #[error("its status shows {found} for {name}, not {expected}")]
    Status { name: &'static str, found: u64, expected: u64 },
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Http(#[from] hyper::Error),
    #[error(transparent)]
    Request(#[from] http::Error),
    #[error(transparent)]
    Protobuf(#[from] prost::DecodeError),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Yaml(#[from] serde_yaml::Error),
    #[error(transparent)]
    Valkey(#[from] redis::RedisError),
    #[error(transparent)]
    Task(#[from] tokio::task::JoinError),
}
