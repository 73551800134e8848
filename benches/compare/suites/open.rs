//! What open and remembered records cost, in CPU and in memory.
//!
//! Every record gets its first span, then every record its second, and so on up to the roots. All are therefore
//! open throughout, and each span finds its record as cold as it can be.

use std::ops::Range;
use std::sync::Arc;

use serde_json::json;

use crate::case::{Case, Workload};
use crate::failure::Result;
use crate::load::{Extent, Load};
use crate::options::Options;
use crate::report::{Referee, Spread, Target, cell, number, print_table};
use crate::traffic::Traffic;
use crate::traffic::ids::Identity;
use crate::trial::{Measurement, Trial};

const CHILDREN: usize = 7;
/// Slow enough, with a short wait, that few records are open at once while many are remembered.
const REMEMBERED_A_SECOND: f64 = 50_000.0;

pub async fn run(options: &Options, referee: &mut Referee) {
    let many = options.records as usize;
    let (mut cpu_rows, mut memory_rows) = (Vec::new(), Vec::new());
    for (kind, identity) in [("traces", Identity::Trace), ("stated record ids", Identity::Stated)] {
        let mut runs = [Vec::new(), Vec::new()];
        for run in 1..=options.runs {
            for (records, runs) in [many / 10, many].into_iter().zip(&mut runs) {
                let label = format!("{records} open {kind}; {run} of {}", options.runs);
                runs.extend(
                    referee
                        .run(&label, cpu(options, Passes::new(Traffic::spread(Workload::Small, identity), records)))
                        .await,
                );
            }
        }
        let [few, lots] = runs.map(|runs| Spread::cpu(&runs));
        cpu_rows.push([kind.into(), few.cell(), lots.cell(), Target::AtMost(1.3).judge(lots.over(&few))]);

        let skipped = Passes::new(Traffic::spread(Workload::Small, identity).with_none_sampled(), many);
        let open = referee.run(&format!("memory of open {kind}"), open_memory(options, skipped)).await;
        let usual = Passes::new(Traffic::spread(Workload::Small, identity), many);
        let remembered = referee.run(&format!("memory of remembered {kind}"), remembered_memory(options, usual)).await;
        let per_span = open.map(|[first, last]| (last - first) / (CHILDREN - 1) as f64);
        memory_rows.push([
            kind.into(),
            cell(open.map(|[first, _]| first)),
            cell(open.map(|[_, last]| last)),
            Target::AtMost(300.0).judge(open.zip(per_span).map(|([first, _], span)| first - span)),
            Target::AtMost(24.0).judge(per_span),
            Target::AtMost(64.0).judge(remembered),
        ]);
    }
    let [few, lots] = [many / 10, many].map(|records| format!("CPU ns/span, {} open", number(records as f64)));
    print_table("Open records: CPU", ["records", &few, &lots, "ratio"], &cpu_rows);
    let header = ["records", "open, 1 span", "open, 7 spans", "so for the record", "and for a span", "remembered"];
    print_table("Open records with no payload, and remembered ones: bytes each", header, &memory_rows);
}

struct Passes {
    load: Load,
    records: u64,
}

impl Passes {
    fn new(traffic: Traffic, records: usize) -> Self {
        let waves = records.div_ceil(traffic.records_per_wave());
        let records = (waves * traffic.records_per_wave()) as u64;
        Self {
            load: Load::closed_loop(Case::plain(Workload::Small), &Arc::new(traffic), Extent::Waves(waves)),
            records,
        }
    }

    async fn send(&self, trial: &mut Trial, places: Range<usize>) -> Result<()> {
        for place in places {
            trial.send(&Load { requests: place..place + 1, ..self.load.clone() }).await?;
        }
        Ok(())
    }
}

async fn cpu(options: &Options, passes: Passes) -> Result<Measurement> {
    let mut trial = Trial::start(&options.evalsieve().plain(), &passes.load).await?;
    passes.send(&mut trial, 0..CHILDREN).await?;
    trial.expect_status("/records/open", passes.records).await?;
    passes.send(&mut trial, CHILDREN..CHILDREN + 1).await?;
    trial.finish().await
}

/// Growth from the idle process for each record, with one span and with all its children.
async fn open_memory(options: &Options, passes: Passes) -> Result<[f64; 2]> {
    let mut trial = Trial::start(&options.evalsieve().plain(), &passes.load).await?;
    let idle = heap(&trial)?;
    let mut growth = [0.0; 2];
    for (places, growth) in [0..1, 1..CHILDREN].into_iter().zip(&mut growth) {
        passes.send(&mut trial, places).await?;
        trial.expect_status("/records/open", passes.records).await?;
        *growth = (heap(&trial)? - idle) / passes.records as f64;
    }
    trial.finish().await?;
    Ok(growth)
}

/// Growth for each record that is only a root, after a first tenth of them has warmed the buffers.
async fn remembered_memory(options: &Options, passes: Passes) -> Result<f64> {
    let side = options.evalsieve().with(json!({"records": {"settle": "50ms"}}));
    let rate = Some(options.rate().unwrap_or(REMEMBERED_A_SECOND));
    let roots = Load { rate, requests: CHILDREN..CHILDREN + 1, ..passes.load };
    let waves = passes.records as usize / roots.traffic.records_per_wave();
    let warm_up = Load { first_wave: waves, extent: Extent::Waves(waves.div_ceil(10)), ..roots.clone() };
    let mut trial = Trial::start(&side, &roots).await?;
    let mut heaps = [0.0; 2];
    for (load, after) in [warm_up, roots].iter().zip(&mut heaps) {
        trial.send(load).await?;
        trial.drain().await;
        *after = heap(&trial)?;
    }
    trial.finish().await?;
    Ok((heaps[1] - heaps[0]) / passes.records as f64)
}

fn heap(trial: &Trial) -> Result<f64> {
    Ok(trial.servers[0].process.heap_memory()? as f64)
}
