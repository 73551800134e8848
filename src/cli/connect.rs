//! `evalsieve validate --connect`: tries all that a configuration talks to, and changes nothing there.

use std::path::Path;

use bytes::Bytes;
use rustix::fs::{Access, access};
use tokio::task::JoinHandle;

use super::{Failure, print};
use crate::config::{Destination, Exporter, Settings, Signal};
use crate::export::destination::{SendError, Sender};
use crate::route::schedule::About;
use crate::{ledger, sources};

/// It works, perhaps with a remark; or what is wrong, and how to mend it.
type Finding = Result<Option<String>, String>;

pub async fn run(settings: Settings) -> Result<(), Failure> {
    // All at once, so that their timeouts do not add up.
    let mut probes: Vec<(String, JoinHandle<Finding>)> = Vec::new();
    for exporter in settings.exporters.into_iter().filter(|exporter| exporter.destination != Destination::Debug) {
        probes.push((format!("exporters.{}", exporter.name), tokio::spawn(probe_exporter(exporter))));
    }
    for source in settings.sources {
        let key = format!("sources.{}", source.name);
        probes.push((key, tokio::spawn(async move { sources::probe(&source).await.map(|()| None) })));
    }
    if let Some(ledger) = settings.ledger {
        probes.push(("ledger".into(), tokio::spawn(async move { ledger::probe(&ledger).await })));
    }

    let mut failing = Vec::new();
    for (key, probe) in probes {
        let line = match probe.await.map_err(std::io::Error::from)? {
            Ok(None) => "ok".into(),
            Ok(Some(remark)) => format!("ok, but {remark}"),
            Err(fault) => {
                failing.push(key.clone());
                format!("fails: {fault}")
            }
        };
        print(&format!("{key}: {line}"))?;
    }
    if failing.is_empty() { Ok(()) } else { Err(Failure::Incomplete(format!("cannot use {}", failing.join(", ")))) }
}

async fn probe_exporter(exporter: Exporter) -> Finding {
    if let Destination::File { path, .. } = &exporter.destination {
        return probe_file(path);
    }
    let (sender, mut remark) = (Sender::new(&exporter.destination).map_err(|error| error.to_string())?, None);
    for &signal in &exporter.route.signals {
        let for_signal = if signal == Signal::Traces { String::new() } else { format!("for {}, ", signal.as_str()) };
        match sender.send(signal, Bytes::new(), &[]).await {
            Ok(_) => {}
            // Some backends insist on at least one span.
            Err(SendError::Refused { about: About::Content, cause }) => {
                remark = Some(format!("{for_signal}it does not take an empty request: {cause}"));
            }
            Err(SendError::Refused { cause, .. }) if exporter.route.forward_headers => {
                return Err(format!("{for_signal}{cause} (this request had no forwarded headers)"));
            }
            Err(error) => return Err(format!("{for_signal}{error}")),
        }
    }
    Ok(remark)
}

fn probe_file(path: &Path) -> Finding {
    let nearest = path.ancestors().find(|place| place.exists()).unwrap_or(Path::new("."));
    match access(nearest, Access::WRITE_OK) {
        _ if path.is_dir() => Err(format!("{} is a folder; name a file in it", path.display())),
        _ if nearest != path && !nearest.is_dir() => Err(format!("{} is not a folder", nearest.display())),
        Ok(()) => Ok(None),
        Err(error) => Err(format!("cannot write to {}: {error}", nearest.display())),
    }
}
