//! What a span costs a fleet beside one process, and what a record costs the ledger.

use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::case::{Case, Workload};
use crate::failure::{Failure, Result};
use crate::load::Load;
use crate::options::Options;
use crate::policy::AMPLE_BUDGET;
use crate::process::{Process, figure, free_addresses};
use crate::report::{Referee, Spread, Target, cell, print_table};
use crate::side::{Evalsieve, listens};
use crate::traffic::Traffic;
use crate::traffic::ids::Identity;
use crate::trial::{self, Trial};

/// Spans a second: enough that heartbeats are a small part of Valkey's work, and few enough for two slow cores.
const SMALL_RATE: f64 = 100_000.0;
/// Whether each record's spans go to one replica, and the most that a span may then cost beside one process.
const ROUTINGS: [(&str, bool, f64); 2] = [("at one replica", true, 1.5), ("scattered", false, 2.5)];

struct Cost {
    /// Nanoseconds, at all replicas.
    cpu_per_span: f64,
    /// Valkey's nanoseconds of CPU, bytes of memory and bytes in and out, for each record.
    ledger: [f64; 3],
}

pub async fn run(options: &Options, referee: &mut Referee) {
    let (mut span_rows, mut ledger_rows) = (Vec::new(), Vec::new());
    let cases = options.cases(&[Case::SHIPPED, Case::plain(Workload::Small)]);
    for case in cases.into_iter().filter(|case| !case.gzip()) {
        let traffic = Arc::new(Traffic::spread(case.workload, Identity::Trace));
        let usual_rate = if case.workload == Workload::Small { SMALL_RATE } else { case.fixed_rate() };
        let load = Load::fixed(case, &traffic, options.rate().unwrap_or(usual_rate), options.length());
        let (single, mut alone, mut fleets) =
            (options.evalsieve().with(budget()), Vec::new(), [Vec::new(), Vec::new()]);
        for run in 1..=options.runs {
            let label = |name| format!("{name}; {case}; {run} of {}", options.runs);
            alone.extend(referee.run(&label("one process"), trial::measure(&single, &load)).await);
            for ((name, sticky, _), runs) in ROUTINGS.into_iter().zip(&mut fleets) {
                runs.extend(referee.run(&label(name), measure(options, &Load { sticky, ..load.clone() })).await);
            }
        }
        let alone = Spread::cpu(&alone);
        for ((name, _, target), runs) in ROUTINGS.into_iter().zip(&fleets) {
            let cpu = Spread::of(runs, |cost| cost.cpu_per_span);
            let ratio = Target::AtMost(target).judge(cpu.over(&alone));
            span_rows.push([case.to_string(), name.into(), cell(load.rate), alone.cell(), cpu.cell(), ratio]);
            let [cpu, memory, network] = [0, 1, 2].map(|at| Spread::of(runs, |cost| cost.ledger[at]).cell());
            ledger_rows.push([case.to_string(), name.into(), cpu, memory, network]);
        }
    }
    let header = ["case", "a record is", "at spans/s", "CPU ns/span, one process", "in the fleet", "ratio"];
    print_table(&format!("A fleet of {}", options.replicas), header, &span_rows);
    let header = ["case", "a record is", "CPU ns", "memory, bytes", "network, bytes in and out"];
    print_table("What a record costs Valkey", header, &ledger_rows);
}

/// It makes every chosen record ask the ledger.
fn budget() -> Value {
    json!({"sampling": {"cost_budget": AMPLE_BUDGET, "cost_estimate": 0.004}})
}

async fn measure(options: &Options, load: &Load) -> Result<Cost> {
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

    let mut settings = budget();
    settings["ledger"] = json!({"url": url});
    let side = Evalsieve { replicas: options.replicas.into(), ..options.evalsieve() }.with(settings);
    let mut trial = Trial::start(&side, load).await?;
    let before = read()?;
    trial.send(load).await?;
    trial.drain().await;
    let after = read()?;
    let run = trial.finish().await?;
    let records = (run.spans as usize / load.traffic.spans_per_wave() * load.traffic.records_per_wave()) as f64;
    Ok(Cost { cpu_per_span: run.cpu_per_span, ledger: std::array::from_fn(|at| (after[at] - before[at]) / records) })
}
