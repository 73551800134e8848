//! evalsieve against a server that only acknowledges.

use std::time::Duration;

use tokio::time::sleep;

use super::{Supply, in_turn};
use crate::case::{Case, Workload};
use crate::failure::Result;
use crate::load::Load;
use crate::options::Options;
use crate::report::{MIB, Referee, Spread, Target, cell, print_table};
use crate::side::Side;
use crate::trial::{Measurement, Trial};

pub async fn run(options: &Options, referee: &mut Referee) -> Result<()> {
    let evalsieve = options.evalsieve().plain();
    let mut rows = Vec::new();
    let mut supply = Supply::default();
    for case in options.cases(&[Case::plain(Workload::Llm)]) {
        let load = supply.fixed(options, case)?;
        let sides = [("evalsieve", &evalsieve, &load), ("floor", &Side::Floor, &load)];
        let [ours, least] = in_turn(referee, options.runs, sides).await;
        let idle = referee.run("evalsieve, idle", idle_memory(&evalsieve, &load)).await;
        rows.push([
            case.to_string(),
            cell(load.rate),
            Spread::cpu(&ours).cell(),
            Spread::cpu(&least).cell(),
            judge(case, &ours, &least),
            Spread::memory(&ours).cell(),
            Target::AtMost(30.0).judge(idle),
        ]);
    }
    let header = ["case", "at spans/s", "CPU ns/span", "floor's CPU ns/span", "ratio", "peak MiB", "idle MiB"];
    print_table("evalsieve and the floor", header, &rows);
    Ok(())
}

/// Only uncompressed LLM spans have a target.
pub fn judge(case: Case, ours: &[Measurement], floor: &[Measurement]) -> String {
    let ratio = Spread::cpu(ours).over(&Spread::cpu(floor));
    if case.workload == Workload::Llm && !case.gzip() { Target::AtMost(3.0).judge(ratio) } else { cell(ratio) }
}

async fn idle_memory(side: &Side, load: &Load) -> Result<f64> {
    let trial = Trial::start(side, load).await?;
    sleep(Duration::from_secs(2)).await;
    Ok(trial.servers[0].process.resident_memory()? as f64 / MIB)
}
