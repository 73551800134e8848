//! evalsieve against the Collector's tail sampler.

use super::{Supply, floor, in_turn};
use crate::case::{Case, Compression, Protocol, Workload};
use crate::failure::Result;
use crate::load::Load;
use crate::options::Options;
use crate::report::{Referee, Spread, Target, cell, print_table};
use crate::side::Side;

const LLM: Case = Case::plain(Workload::Llm);
const CASES: [Case; 8] = [
    Case::SHIPPED,
    Case::plain(Workload::Errors),
    LLM,
    Case::plain(Workload::Small),
    Case::plain(Workload::Agent),
    Case { protocol: Protocol::Http, ..LLM },
    Case { compression: Compression::Gzip, ..LLM },
    Case { protocol: Protocol::Http, compression: Compression::Gzip, ..LLM },
];
const QUICK_CASES: usize = 5;

pub async fn run(options: &Options, referee: &mut Referee) -> Result<()> {
    let sides = [options.evalsieve().plain(), Side::Collector(options.collector.clone()), Side::Floor];
    let names = ["evalsieve", "Collector", "floor"];
    let (mut figures, mut ratios) = (Vec::new(), Vec::new());
    let mut supply = Supply::default();
    let usual = if options.quick { &CASES[..QUICK_CASES] } else { &CASES };
    // `tail_sampling` cannot pace, and takes no logs.
    for case in
        options.cases(usual).into_iter().filter(|case| ![Workload::Paced, Workload::Logs].contains(&case.workload))
    {
        let mut measure = async |runs, load: Load| {
            let loads = [&load, &load, &floor::brief(&load)];
            in_turn(options, referee, runs, [0, 1, 2].map(|side| (names[side], &sides[side], loads[side]))).await
        };
        let fixed = measure(options.runs, supply.fixed(options, case)?).await;
        let highest = match options.highest_runs {
            0 => Default::default(),
            runs => measure(runs, supply.closed_loop(options, case, &sides[0]).await?).await,
        };

        for ((name, fixed), highest) in names.iter().zip(&fixed).zip(&highest) {
            let spreads = [Spread::cpu(fixed), Spread::memory(fixed), Spread::p99(fixed), Spread::sustained(highest)];
            let [cpu, memory, p99, highest] = spreads.map(|spread| spread.cell());
            figures.push([case.to_string(), name.to_string(), Spread::rate(fixed), cpu, memory, p99, highest]);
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
    println!("In `shipped`, evalsieve and the floor acknowledge from disk. The Collector keeps nothing there.\n");
    Ok(())
}

/// For CPU and for memory, as shares of the Collector's.
fn targets(case: Case) -> (Target, Target) {
    let (cpu, memory) = match case.workload {
        Workload::Shipped => (0.25, 0.10),
        Workload::Errors => (0.22, 0.33),
        Workload::Small => (0.17, 0.08),
        Workload::Agent => (0.20, 0.10),
        _ if case.gzip() => (0.17, 0.10),
        _ => (0.14, 0.06),
    };
    (Target::AtMost(cpu), Target::AtMost(memory))
}
