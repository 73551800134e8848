//! `evalsieve demo`: the real service between made-up apps and a pretend judge.

mod apps;
mod history;
mod judge;
mod past;
mod serve;
mod tour;
mod trace;
mod users;

use std::net::SocketAddr;
use std::path::Path;

use self::judge::Judge;
use super::Failure;
use crate::config::{self, Settings};
use crate::logging::{self, LogFormat};
use crate::server::ListenError;
use crate::service::Service;

const FREE_PORT: &str = "127.0.0.1:0";

#[derive(clap::Args)]
pub struct Arguments {
    /// Keep running until Ctrl-C, with a day of traffic to look at on the status page
    #[arg(long)]
    serve: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum DemoError {
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error("cannot set up the OpenTelemetry SDK, which also reads the OTEL_* variables: {0}")]
    Sdk(#[from] opentelemetry_otlp::ExporterBuildError),
    #[error("the demo's spans did not all arrive: {decided} of {sent} requests were decided")]
    Stalled { decided: u64, sent: u64 },
    #[error("cannot post the demo's feedback: {0}")]
    Feedback(Box<dyn std::error::Error + Send + Sync>),
    #[error("cannot play the day so far: {0}")]
    History(Box<dyn std::error::Error + Send + Sync>),
}

pub async fn run(arguments: Arguments) -> Result<(), Failure> {
    logging::start(LogFormat::Text, tracing::Level::WARN);
    if arguments.serve { serve::run().await } else { tour::run().await }
}

/// `sampling` is that section of the file.
fn settings(sampling: &str, judge: &Judge) -> Result<Settings, Failure> {
    let yaml = format!(
        "receivers: {{otlp: {{protocols: {{grpc: {{endpoint: '{FREE_PORT}'}}, http: {{endpoint: '{FREE_PORT}'}}}}}}}}
admin: {{endpoint: '{FREE_PORT}'}}
records: {{settle: 500ms}}
exporters:
  otlp_http/judge: {{endpoint: 'http://{}', compression: none}}
sampling:{sampling}",
        judge.address()
    );
    Ok(config::parse(&yaml, Path::new("the demo's configuration"), &|_| None)?.settings)
}

fn receiver(service: &Service) -> SocketAddr {
    service.grpc_address().expect("the demo's configuration has a gRPC receiver")
}
