//! What acknowledging only from disk costs.

use serde_json::json;

use super::{Supply, in_turn};
use crate::case::{Case, Workload};
use crate::failure::Result;
use crate::load::Load;
use crate::options::Options;
use crate::report::{Referee, Spread, Target, print_table};

const SENDERS: usize = 8;

pub async fn run(options: &Options, referee: &mut Referee) -> Result<()> {
    let (plain, storing) = (options.evalsieve().plain(), options.evalsieve().with(json!({"storage": {}})));
    let mut rows = Vec::new();
    let mut supply = Supply::default();
    for case in options.cases(&[Case::plain(Workload::Llm)]) {
        let load = Load { senders: SENDERS, ..supply.closed_loop(options, case, &plain).await? };
        let sides = [("no storage", &plain, &load), ("storage", &storing, &load)];
        let [without, with] = in_turn(options, referee, options.runs, sides).await;
        let kept = Target::AtLeast(0.5).judge(Spread::sustained(&with).over(&Spread::sustained(&without)));
        for (storage, runs, kept) in [("no", &without, String::new()), ("yes", &with, kept)] {
            let [rate, cpu, p99] = [Spread::sustained(runs), Spread::cpu(runs), Spread::p99(runs)].map(|s| s.cell());
            rows.push([case.to_string(), storage.into(), rate, cpu, p99, kept]);
        }
    }
    let header = ["case", "storage", "highest spans/s", "CPU ns/span", "p99 acknowledgement ms", "share of the rate"];
    print_table("Storage, with eight senders", header, &rows);
    Ok(())
}
