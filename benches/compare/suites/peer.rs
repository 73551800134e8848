//! evalsieve against the Collector's tail sampler.

use std::time::Duration;

use super::{Supply, floor, in_turn};
use crate::case::{Case, Compression, Protocol, Workload};
use crate::failure::Result;
use crate::load::{Extent, Load};
use crate::options::Options;
use crate::report::{Referee, Spread, Target, cell, print_table};
use crate::side::Side;

const LLM: Case = Case::plain(Workload::Llm);
const CASES: [Case; 7] = [
    LLM,
    Case { protocol: Protocol::Http, ..LLM },
    Case { compression: Compression::Gzip, ..LLM },
    Case { protocol: Protocol::Http, compression: Compression::Gzip, ..LLM },
    Case::plain(Workload::Small),
    Case::plain(Workload::Agent),
    Case::plain(Workload::Errors),
];
/// The floor has no wait to outlast.
const FLOOR_LENGTH: Duration = Duration::from_secs(2);

pub async fn run(options: &Options, referee: &mut Referee) -> Result<()> {
    let sides = [options.evalsieve().plain(), Side::Collector(options.collector.clone()), Side::Floor];
    let names = ["evalsieve", "Collector", "floor"];
    let (mut figures, mut ratios) = (Vec::new(), Vec::new());
    let mut supply = Supply::default();
    for case in options.cases(&CASES) {
        let mut measure = async |runs, load: Load| {
            let brief = match load.rate {
                Some(rate) => Load::fixed(case, &load.traffic, rate, FLOOR_LENGTH.min(options.length())),
                None => Load { extent: Extent::Time(FLOOR_LENGTH), repeat: true, ..load.clone() },
            };
            let loads = [&load, &load, &brief];
            in_turn(referee, runs, [0, 1, 2].map(|side| (names[side], &sides[side], loads[side]))).await
        };
        let load = supply.fixed(options, case)?;
        let rate = load.rate;
        let fixed = measure(options.runs, load).await;
        let highest = match options.highest_runs {
            0 => Default::default(),
            runs => measure(runs, supply.closed_loop(options, case)?).await,
        };

        for ((name, fixed), highest) in names.iter().zip(&fixed).zip(&highest) {
            let spreads = [Spread::cpu(fixed), Spread::memory(fixed), Spread::p99(fixed), Spread::sustained(highest)];
            let [cpu, memory, p99, highest] = spreads.map(|spread| spread.cell());
            figures.push([case.to_string(), name.to_string(), cell(rate), cpu, memory, p99, highest]);
        }
        let [ours, theirs, least] = &fixed;
        let (cpu_target, memory_target) = targets(case);
        ratios.push([
            case.to_string(),
            cpu_target.judge(Spread::cpu(ours).over(&Spread::cpu(theirs))),
            memory_target.judge(Spread::memory(ours).over(&Spread::memory(theirs))),
            cell(Spread::sustained(&highest[0]).over(&Spread::sustained(&highest[1]))),
            floor::judge(case, ours, least),
        ]);
    }
    let header = ["case", "side", "at spans/s", "CPU ns/span", "peak MiB", "p99 acknowledgement ms", "highest spans/s"];
    print_table("evalsieve, the Collector and the floor", header, &figures);
    let header = ["case", "CPU ÷ Collector's", "memory ÷ Collector's", "highest rate ÷ Collector's", "CPU ÷ floor's"];
    print_table("evalsieve's ratios", header, &ratios);
    Ok(())
}

/// For CPU and for memory, as shares of the Collector's.
fn targets(case: Case) -> (Target, Target) {
    let holds_everything = case.workload == Workload::Errors;
    let cpu = match (case.gzip(), holds_everything) {
        (true, _) => 0.5,
        (false, true) => 0.25,
        (false, false) => 0.2,
    };
    (Target::AtMost(cpu), Target::AtMost(if holds_everything { 0.5 } else { 0.1 }))
}
