//! Whether memory stays level over a long run.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::time::interval;

use crate::case::{Case, Workload};
use crate::failure::Result;
use crate::load::{Extent, Load};
use crate::options::Options;
use crate::report::{MIB, Referee, Spread, Target, number, print_table};
use crate::side::Side;
use crate::traffic::Traffic;
use crate::trial::{self, Measurement, Trial};

const CASE: Case = Case::plain(Workload::Llm);
/// Remembered decisions grow to a tenth of this in the first minutes, and must then stay level.
const MEMORY_LIMIT_MIB: u64 = 2_048;

pub async fn run(options: &Options, referee: &mut Referee) {
    let traffic = Arc::new(Traffic::new(CASE.workload));
    let rate = match options.rate() {
        Some(rate) => Some(rate),
        None => {
            let load = Load::closed_loop(CASE, &traffic, Extent::Time(options.length()));
            let highest =
                referee.run("the highest rate", trial::measure_highest(&options.evalsieve().plain(), &load)).await;
            highest.and_then(|run| run.sustained).map(|rate| rate / 2.0)
        }
    };
    let Some(rate) = rate else { return };
    let side = options.evalsieve().with(json!({"memory_limit_mib": MEMORY_LIMIT_MIB}));
    let load = Load::fixed(CASE, &traffic, rate, Duration::from_secs(60 * options.minutes));
    let title = format!("{} minutes of {CASE} at {} spans a second", options.minutes, number(rate));
    let mut resident = Vec::new();
    let outcome = referee.run(&title, soak(&side, &load, &mut resident)).await;

    let level = |seconds: &[f64]| Spread::of(seconds, |mebibytes| *mebibytes);
    let minutes = (1..).zip(resident.chunks_exact(60));
    let rows: Vec<_> = minutes.map(|(minute, seconds)| [format!("{minute}"), level(seconds).cell()]).collect();
    print_table(&title, ["minute", "resident MiB"], &rows);
    if let Some(run) = outcome {
        let quarter = resident.len() / 4;
        let growth = level(&resident[3 * quarter..]).over(&level(&resident[quarter..2 * quarter]));
        println!("Memory in the last quarter ÷ in the second: {}.", Target::AtMost(1.05).judge(growth));
        let [spans, cpu, peak] = [run.spans as f64, run.cpu_per_span, run.peak_memory / MIB].map(number);
        println!("{spans} spans at {cpu} ns of CPU each; peak {peak} MiB under a limit of {MEMORY_LIMIT_MIB}.\n");
    }
}

/// Adds a reading to `resident` each second.
async fn soak(side: &Side, load: &Load, resident: &mut Vec<f64>) -> Result<Measurement> {
    let mut trial = Trial::start(side, load).await?;
    let mut seconds = interval(Duration::from_secs(1));
    let sending = trial.send_while(load, async |servers| {
        loop {
            seconds.tick().await;
            let mebibytes = match servers[0].process.resident_memory() {
                Ok(bytes) => bytes as f64 / MIB,
                Err(failure) => return failure,
            };
            resident.push(mebibytes);
            if resident.len().is_multiple_of(60) {
                eprintln!("minute {}: {} MiB", resident.len() / 60, number(mebibytes));
            }
        }
    });
    sending.await?;
    trial.finish().await
}
