//! What a record costs the ledger, and so how much traffic one Valkey can serve.

use std::process::Command;
use std::sync::Arc;

use serde_json::json;

use crate::case::{Case, Workload};
use crate::failure::{Failure, Result};
use crate::load::Load;
use crate::options::Options;
use crate::process::{Process, figure, free_addresses};
use crate::report::{Referee, Spread, Target, number, print_table};
use crate::side::{Evalsieve, listens};
use crate::traffic::Traffic;
use crate::traffic::ids::Identity;
use crate::trial::Trial;

const CASE: Case = Case::plain(Workload::Small);
/// Spans a second: enough that heartbeats are a small part of Valkey's work, and few enough for two slow cores.
const RATE: f64 = 100_000.0;

/// Valkey's, for each record, but for the last.
struct Cost {
    cpu_ns: f64,
    memory_bytes: f64,
    network_bytes: f64,
    replica_cpu_per_span: f64,
}

pub async fn run(options: &Options, referee: &mut Referee) {
    let traffic = Arc::new(Traffic::spread(Identity::Trace));
    let spans_per_record = (traffic.spans_per_wave() / traffic.records_per_wave()) as f64;
    let rate = options.rate().unwrap_or(RATE);
    let load = Load::fixed(CASE, &traffic, rate, options.length());
    let mut runs = Vec::new();
    for run in 1..=options.runs {
        let label = format!("{} replicas and Valkey; {run} of {}", options.replicas, options.runs);
        runs.extend(referee.run(&label, measure(options, &load, spans_per_record)).await);
    }
    let served = Spread::of(&runs, |cost| spans_per_record * 1e9 / cost.cpu_ns);
    let rows = [
        ("Valkey's CPU ns a record", Spread::of(&runs, |cost| cost.cpu_ns).cell()),
        ("Valkey's memory, bytes a record", Spread::of(&runs, |cost| cost.memory_bytes).cell()),
        ("Valkey's network, bytes a record, in and out", Spread::of(&runs, |cost| cost.network_bytes).cell()),
        ("spans/s that one Valkey core could serve", Target::AtLeast(1e6).judge(served.median())),
        ("the replicas' CPU ns a span", Spread::of(&runs, |cost| cost.replica_cpu_per_span).cell()),
    ];
    let title =
        format!("The ledger, with records spread over {} replicas at {} spans/s", options.replicas, number(rate));
    print_table(&title, ["figure", "value"], &rows.map(|(name, value)| [name.into(), value]));
}

async fn measure(options: &Options, load: &Load, spans_per_record: f64) -> Result<Cost> {
    let [address] = free_addresses()?;
    let mut command = Command::new("valkey-server");
    command.args(["--bind", &address.ip().to_string(), "--port", &address.port().to_string(), "--save", ""]);
    let valkey = Process::start("valkey", &mut command, async || listens(address).await).await?;
    let url = format!("redis://{address}");
    let mut connection = redis::Client::open(url.as_str())?.get_connection()?;
    let mut read = || -> Result<[f64; 3]> {
        let info: String = redis::cmd("INFO").query(&mut connection)?;
        let get = |name| figure(&info, name).ok_or(Failure::NoFigure { origin: "Valkey's INFO", name });
        let network = get("total_net_input_bytes")? + get("total_net_output_bytes")?;
        Ok([valkey.cpu()?.as_nanos() as f64, get("used_memory")? as f64, network as f64])
    };

    // The budget makes every chosen record ask the ledger, and is too large to refuse one.
    let settings = json!({"ledger": {"url": url}, "sampling": {"cost_budget": 1_000_000, "cost_estimate": 0.001}});
    let side = Evalsieve { replicas: options.replicas.into(), ..options.evalsieve() }.with(settings);
    let mut trial = Trial::start(&side, load).await?;
    let before = read()?;
    trial.send(load).await?;
    trial.drain().await;
    let after = read()?;
    let run = trial.finish().await?;
    let records = run.spans as f64 / spans_per_record;
    let [cpu_ns, memory_bytes, network_bytes] = std::array::from_fn(|at| (after[at] - before[at]) / records);
    Ok(Cost { cpu_ns, memory_bytes, network_bytes, replica_cpu_per_span: run.cpu_per_span })
}
