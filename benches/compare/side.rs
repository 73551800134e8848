//! The three things measured, and how each is configured and started.

use std::env;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::case::{Case, Protocol, SAMPLE_RATE, WAIT, Workload, spelling};
use crate::client;
use crate::failure::{Failure, Result};
use crate::load::Load;
use crate::policy::{merge, policy};
use crate::process::{Process, free_addresses, scratch, scratch_directory};
use crate::traffic::ids::COLLECTOR_SALT;

/// For both samplers: enough that neither has to refuse spans at its highest rate.
const MEMORY_LIMIT_MIB: u64 = 8_192;
const DISK_LIMIT_MIB: u64 = 16_384;
/// With no fixed rate, the Collector gets room for this many times the case's usual one.
const CLOSED_LOOP_ROOM: f64 = 8.0;

#[derive(Clone)]
pub enum Side {
    Evalsieve(Evalsieve),
    Collector(PathBuf),
    Floor,
}

#[derive(Clone)]
pub struct Evalsieve {
    pub program: PathBuf,
    /// Merged over the configuration that mirrors the Collector's.
    pub settings: Value,
    pub worker_threads: Option<usize>,
    pub replicas: usize,
}

pub struct Server {
    pub process: Process,
    pub receiver: SocketAddr,
    /// evalsieve alone has one.
    pub admin: Option<SocketAddr>,
    /// Where it stores what it acknowledges.
    pub directory: Option<TempDir>,
}

impl Side {
    pub async fn start(&self, load: &Load, sink: SocketAddr) -> Result<Vec<Server>> {
        match self {
            Self::Floor => Ok(vec![start_floor(load.case).await?]),
            Self::Collector(program) => Ok(vec![start_collector(program, load, sink).await?]),
            Self::Evalsieve(evalsieve) => {
                let mut servers = Vec::new();
                for replica in 0..evalsieve.replicas {
                    servers.push(evalsieve.start(&format!("evalsieve-{replica}"), load, sink).await?);
                }
                Ok(servers)
            }
        }
    }
}

impl Server {
    /// A count from evalsieve's status, named by a JSON pointer.
    pub async fn status(&self, name: &'static str) -> Result<u64> {
        let no_figure = || Failure::NoFigure { origin: "the status", name };
        let status = client::get(self.admin.ok_or_else(no_figure)?, "/v1/status").await?;
        serde_json::from_slice::<Value>(&status)?.pointer(name).and_then(Value::as_u64).ok_or_else(no_figure)
    }
}

impl Evalsieve {
    pub fn with(mut self, settings: Value) -> Side {
        merge(&mut self.settings, &settings);
        Side::Evalsieve(self)
    }

    pub fn plain(self) -> Side {
        Side::Evalsieve(self)
    }

    async fn start(&self, name: &str, load: &Load, sink: SocketAddr) -> Result<Server> {
        let (case, [receiver, admin]) = (load.case, free_addresses()?);
        let (exporter, mut destination) = exporter(case, sink);
        if case.workload == Workload::Logs {
            destination["signals"] = json!(["traces", "logs"]);
        }
        let mut config = json!({
            "receivers": receivers(case, receiver),
            "records": {"settle": wait()},
            "exporters": {exporter: destination},
            "memory_limit_mib": MEMORY_LIMIT_MIB,
            "admin": {"endpoint": admin},
        });
        merge(&mut config, &policy(load)?);
        merge(&mut config, &self.settings);
        let directory = config.get("storage").map(|_| scratch_directory()).transpose()?;
        if let Some(directory) = &directory {
            merge(&mut config, &json!({"storage": {"directory": directory.path(), "max_size_mib": DISK_LIMIT_MIB}}));
        }
        let mut command = Command::new(&self.program);
        command.args(["run", "--config"]).arg(write_config(name, &config)?);
        command.envs(self.worker_threads.map(|threads| ("TOKIO_WORKER_THREADS", threads.to_string())));
        let process = Process::start(name, &mut command, async || client::get(admin, "/readyz").await.is_ok()).await?;
        Ok(Server { process, receiver, admin: Some(admin), directory })
    }
}

/// As the components' READMEs advise: `memory_limiter` first, with `GOMEMLIMIT` at 80% of its limit, and `batch`
/// after the sampler. The decision caches stay off, as by default, though evalsieve does remember its decisions.
async fn start_collector(program: &Path, load: &Load, sink: SocketAddr) -> Result<Server> {
    let [receiver, metrics] = free_addresses()?;
    let (case, traffic) = (load.case, &load.traffic);
    let spans_a_second = load.rate.unwrap_or(case.fixed_rate() * CLOSED_LOOP_ROOM);
    let traces_a_second = (traffic.waves_for(spans_a_second) * traffic.records_per_wave()) as u64;
    let mut policies = vec![json!({
        "name": "share",
        "type": "probabilistic",
        "probabilistic": {"sampling_percentage": SAMPLE_RATE * 100.0, "hash_salt": COLLECTOR_SALT},
    })];
    if case.workload.keeps_errors() {
        policies.push(json!({"name": "errors", "type": "status_code", "status_code": {"status_codes": ["ERROR"]}}));
    }
    let (exporter, destination) = exporter(case, sink);
    // Keeps requests under gRPC's usual 4 MiB, as evalsieve does.
    let batch = traffic.spans_per_request();
    let prometheus = json!({"host": metrics.ip(), "port": metrics.port()});
    let config = json!({
        "receivers": receivers(case, receiver),
        "processors": {
            "memory_limiter": {"check_interval": "1s", "limit_mib": MEMORY_LIMIT_MIB},
            "tail_sampling": {
                "decision_wait": wait(),
                // It decides on a tick of a second, which may run late; a trace pushed out before then is lost.
                "num_traces": traces_a_second * WAIT.as_secs() * 2,
                "expected_new_traces_per_sec": traces_a_second,
                "policies": policies,
            },
            "batch": {"send_batch_size": batch, "send_batch_max_size": batch},
        },
        "exporters": {exporter: destination},
        "service": {
            "telemetry": {"metrics": {"readers": [{"pull": {"exporter": {"prometheus": prometheus}}}]}},
            "pipelines": {"traces": {
                "receivers": ["otlp"],
                "processors": ["memory_limiter", "tail_sampling", "batch"],
                "exporters": [exporter],
            }},
        },
    });
    let mut command = Command::new(program);
    command.arg("--config").arg(write_config("collector", &config)?);
    command.env("GOMEMLIMIT", format!("{}MiB", MEMORY_LIMIT_MIB * 4 / 5));
    let process = Process::start("collector", &mut command, async || listens(receiver).await).await?;
    Ok(Server { process, receiver, admin: None, directory: None })
}

async fn start_floor(case: Case) -> Result<Server> {
    let [receiver] = free_addresses()?;
    let mut command = Command::new(env::current_exe()?);
    command.args(["--serve-floor", &receiver.to_string()]);
    let directory = (case.workload == Workload::Shipped).then(scratch_directory).transpose()?;
    if let Some(directory) = &directory {
        command.arg("--floor-directory").arg(directory.path());
    }
    let process = Process::start("floor", &mut command, async || listens(receiver).await).await?;
    Ok(Server { process, receiver, admin: None, directory })
}

pub async fn listens(address: SocketAddr) -> bool {
    TcpStream::connect(address).await.is_ok()
}

fn wait() -> String {
    humantime::format_duration(WAIT).to_string()
}

fn receivers(case: Case, address: SocketAddr) -> Value {
    json!({"otlp": {"protocols": {spelling(&case.protocol): {"endpoint": address}}}})
}

fn exporter(case: Case, sink: SocketAddr) -> (&'static str, Value) {
    let compression = spelling(&case.compression);
    match case.protocol {
        Protocol::Grpc => {
            ("otlp_grpc", json!({"endpoint": sink, "tls": {"insecure": true}, "compression": compression}))
        }
        Protocol::Http => ("otlp_http", json!({"endpoint": format!("http://{sink}"), "compression": compression})),
    }
}

fn write_config(name: &str, config: &Value) -> Result<PathBuf> {
    let path = scratch(&format!("{name}.yaml"))?;
    fs::write(&path, serde_yaml::to_string(config)?)?;
    Ok(path)
}
