//! What acknowledging only from disk costs.

use std::fs;

use serde_json::json;

use super::Supply;
use crate::case::{Case, Workload};
use crate::failure::Result;
use crate::load::Load;
use crate::options::Options;
use crate::process::scratch;
use crate::report::{Referee, Spread, Target, print_table};
use crate::trial;

const SENDERS: usize = 8;
const MAX_SIZE_MIB: u64 = 8_192;

pub async fn run(options: &Options, referee: &mut Referee) -> Result<()> {
    // Under target/, since a temporary directory may be in memory.
    let parent = scratch("storage")?;
    fs::create_dir_all(&parent)?;
    let mut rows = Vec::new();
    let mut supply = Supply::default();
    for case in options.cases(&[Case::plain(Workload::Llm)]) {
        let load = Load { senders: SENDERS, ..supply.closed_loop(options, case)? };
        let (mut without, mut with) = (Vec::new(), Vec::new());
        for run in 1..=options.runs {
            let directory = tempfile::tempdir_in(&parent)?;
            let storage = json!({"storage": {"directory": directory.path().join("log"), "max_size_mib": MAX_SIZE_MIB}});
            for (name, settings, runs) in [("no storage", json!({}), &mut without), ("storage", storage, &mut with)] {
                let label = format!("{name}; {case}; {run} of {}", options.runs);
                runs.extend(
                    referee.run(&label, trial::measure_highest(&options.evalsieve().with(settings), &load)).await,
                );
            }
        }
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
