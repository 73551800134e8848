//! How far a second thread raises the highest rate.

use super::{Supply, in_turn};
use crate::case::{Case, Workload};
use crate::failure::Result;
use crate::options::Options;
use crate::report::{Referee, Spread, cell, print_table};
use crate::side::Evalsieve;

pub async fn run(options: &Options, referee: &mut Referee) -> Result<()> {
    let [one, two] = [1, 2].map(|threads| Evalsieve { worker_threads: Some(threads), ..options.evalsieve() }.plain());
    let mut rows = Vec::new();
    let mut supply = Supply::default();
    for case in options.cases(&[Case::plain(Workload::Llm), Case::plain(Workload::Small)]) {
        let load = supply.closed_loop(options, case, &two).await?;
        let runs =
            in_turn(options, referee, options.runs, [("one thread", &one, &load), ("two threads", &two, &load)]).await;
        for (threads, these) in (1..).zip(&runs) {
            let (rate, cpu) = (Spread::sustained(these), Spread::cpu(these));
            let gain = rate.over(&Spread::sustained(&runs[0]));
            let busy = rate.median().zip(cpu.median()).map(|(rate, cpu)| rate * cpu / 1e9);
            rows.push([case.to_string(), format!("{threads}"), rate.cell(), cell(gain), cpu.cell(), cell(busy)]);
        }
    }
    let header = ["case", "worker threads", "highest spans/s", "÷ one thread's", "CPU ns/span", "cores busy"];
    print_table("Worker threads", header, &rows);
    println!("The load and the sink run on the same cores. CPU per span that stays level shows no contention.\n");
    Ok(())
}
