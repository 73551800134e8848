//! `evalsieve run`.

use std::path::PathBuf;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};

use super::{Failure, block_on};
use crate::config::{self, Loaded, Receivers, Settings};
use crate::logging::{self, LogFormat};
use crate::memory::Shares;
use crate::service::{Service, Watch};

const SIGXFSZ: i32 = 25;

#[derive(clap::Args)]
pub struct Arguments {
    /// The YAML file. Without one, every record is chosen and its decision printed
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How log lines are written to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text", env = "EVALSIEVE_LOG_FORMAT")]
    log_format: LogFormat,
    /// The least that is logged: error, warn or info
    #[arg(long, value_name = "LEVEL", default_value = "info", env = "EVALSIEVE_LOG_LEVEL")]
    log_level: tracing::Level,
    /// How long to go on delivering after SIGTERM
    #[arg(long, value_name = "DURATION", default_value = "25s", value_parser = humantime::parse_duration)]
    drain_timeout: Duration,
}

pub fn run(arguments: Arguments) -> Result<(), Failure> {
    logging::start(arguments.log_format, arguments.log_level);
    logging::exit_on_panic();
    let watch = arguments.config.as_deref().map(Watch::new);
    let Loaded { settings, warnings } = config::load(arguments.config.as_deref())?;
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    block_on(Shares::of(&settings).threads(), serve(settings, watch, arguments.drain_timeout))
}

async fn serve(settings: Settings, mut watch: Option<Watch>, drain_timeout: Duration) -> Result<(), Failure> {
    let [mut terminate, mut interrupt, mut hang_up] =
        [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?];
    // Unhandled, it would end the process where a file passes `ulimit -f`; now that write fails as on a full disk.
    let _file_too_large = signal(SignalKind::from_raw(SIGXFSZ))?;
    let receivers = settings.receivers.clone();
    let mut service = Service::start(settings).await?;
    announce(&service, &receivers);

    loop {
        let changed = async {
            let Some(watch) = &mut watch else { return std::future::pending().await };
            watch.changed().await;
        };
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = hang_up.recv() => {}
            () = changed => {}
        }
        match &mut watch {
            Some(watch) => service.reload(watch),
            None => tracing::info!("there is nothing to reload, since no --config was given"),
        }
    }
    tracing::info!("stopping; press Ctrl-C to stop at once");
    tokio::select! {
        () = service.drain(drain_timeout) => tracing::info!("stopped"),
        _ = interrupt.recv() => return Err(Failure::Incomplete("stopped before everything was delivered".into())),
    }
    Ok(())
}

fn announce(service: &Service, receivers: &Receivers) {
    let listeners =
        [("http", service.http_address(), &receivers.http), ("grpc", service.grpc_address(), &receivers.grpc)];
    let mut advice = Vec::new();
    for (protocol, address, listener) in listeners {
        let (Some(address), Some(listener)) = (address, listener) else { continue };
        tracing::info!("listening on {address} for {protocol}");
        let scheme = if listener.tls.is_some() { "https" } else { "http" };
        advice.push(format!("{scheme}://{address} ({})", if protocol == "http" { "http/protobuf" } else { "grpc" }));
    }
    tracing::info!("listening on {} for admin", service.admin_address());
    tracing::info!("point an app's OTEL_EXPORTER_OTLP_ENDPOINT at {}", advice.join(" or "));
    tracing::info!("the status page is at http://{}/", service.admin_address());
}
