//! evalsieve against a server that only acknowledges.

use std::time::Duration;

use tokio::time::sleep;

use super::{Supply, in_turn};
use crate::case::{Case, Workload};
use crate::failure::Result;
use crate::load::{Extent, Load};
use crate::options::Options;
use crate::report::{MIB, Referee, Spread, Target, cell, print_table};
use crate::side::Side;
use crate::trial::{Measurement, Trial};

/// The floor has no wait to outlast.
const LENGTH: Duration = Duration::from_secs(2);

pub async fn run(options: &Options, referee: &mut Referee) -> Result<()> {
    let evalsieve = options.evalsieve().plain();
    let mut rows = Vec::new();
    let mut supply = Supply::default();
    for case in options.cases(&[Workload::Llm, Workload::Paced, Workload::Logs].map(Case::plain)) {
        let load = supply.fixed(options, case)?;
        let brief = brief(&load);
        let sides = [("evalsieve", &evalsieve, &load), ("floor", &Side::Floor, &brief)];
        let [ours, least] = in_turn(options, referee, options.runs, sides).await;
        let idle = referee.run("evalsieve, idle", idle_memory(&evalsieve, &load)).await;
        rows.push([
            case.to_string(),
            Spread::rate(&ours),
            Spread::cpu(&ours).cell(),
            Spread::cpu(&least).cell(),
            judge(case, &ours, &least),
            Spread::memory(&ours).cell(),
            cell(Spread::of(&ours, |run| run.delivered as f64 / run.spans as f64).median()),
            Target::AtMost(30.0).judge(idle),
        ]);
    }
    let header =
        ["case", "at spans/s", "CPU ns/span", "floor's", "ratio", "peak MiB", "sent on for a span", "idle MiB"];
    print_table("evalsieve and the floor", header, &rows);
    Ok(())
}

/// The floor's part of a load.
pub fn brief(load: &Load) -> Load {
    let extent = match load.rate {
        Some(rate) => Extent::Waves(load.traffic.waves_for(rate * LENGTH.as_secs_f64())),
        None => Extent::Time(LENGTH),
    };
    Load { extent, repeat: true, ..load.clone() }
}

/// Only uncompressed LLM spans have a target.
pub fn judge(case: Case, ours: &[Measurement], floor: &[Measurement]) -> String {
    let ratio = Spread::cpu(ours).over(&Spread::cpu(floor));
    match case.workload {
        Workload::Shipped if !case.gzip() => Target::AtMost(1.5).judge(ratio),
        Workload::Llm if !case.gzip() => Target::AtMost(3.0).judge(ratio),
        _ => cell(ratio),
    }
}

async fn idle_memory(side: &Side, load: &Load) -> Result<f64> {
    let trial = Trial::start(side, load).await?;
    sleep(Duration::from_secs(2)).await;
    Ok(trial.servers[0].process.resident_memory()? as f64 / MIB)
}
