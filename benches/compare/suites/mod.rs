//! One question a file.

mod cores;
mod floor;
mod ledger;
mod open;
mod peer;
mod rules;
mod soak;
mod storage;

use std::sync::Arc;
use std::thread;

use clap::ValueEnum;

use crate::case::{Case, Workload};
use crate::failure::Result;
use crate::load::{Extent, Load};
use crate::options::Options;
use crate::report::Referee;
use crate::side::Side;
use crate::traffic::Traffic;
use crate::trial::{self, Measurement};

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Suite {
    /// evalsieve, the Collector and the floor on the same input
    Peer,
    /// evalsieve and the floor only, and evalsieve's memory when idle
    Floor,
    /// Ten rules and none
    Rules,
    /// The highest rate with `storage` and without
    Storage,
    /// What open and remembered records cost
    Open,
    /// One worker thread and two
    Cores,
    /// Memory over a long run at half the highest rate
    Soak,
    /// What a record costs Valkey; needs valkey-server on PATH
    Ledger,
}

impl Suite {
    pub async fn run(self, options: &Options, referee: &mut Referee) -> Result<()> {
        match self {
            Self::Peer => peer::run(options, referee).await?,
            Self::Floor => floor::run(options, referee).await?,
            Self::Rules => rules::run(options, referee).await?,
            Self::Storage => storage::run(options, referee).await?,
            Self::Open => open::run(options, referee).await,
            Self::Cores => cores::run(options, referee).await?,
            Self::Soak => soak::run(options, referee).await,
            Self::Ledger => ledger::run(options, referee).await,
        }
        Ok(())
    }
}

/// Makes a case's loads. Requests that were compressed for one serve the next too.
#[derive(Default)]
struct Supply(Option<(Workload, Arc<Traffic>)>);

impl Supply {
    fn fixed(&mut self, options: &Options, case: Case) -> Result<Load> {
        let rate = options.rate().unwrap_or(case.fixed_rate());
        let traffic = self.traffic(case, |traffic| traffic.waves_for(rate * options.length().as_secs_f64()))?;
        Ok(Load::fixed(case, traffic, rate, options.length()))
    }

    fn closed_loop(&mut self, options: &Options, case: Case) -> Result<Load> {
        // About what a core can inflate and sample. A faster side runs out of compressed requests and ends early.
        const BYTES_A_CORE_SECOND: usize = 180_000_000;
        let bytes = BYTES_A_CORE_SECOND * thread::available_parallelism()?.get() * options.length().as_secs() as usize;
        let traffic = self.traffic(case, |traffic| bytes / traffic.bytes_per_wave())?;
        Ok(Load::closed_loop(case, traffic, Extent::Time(options.length())))
    }

    fn traffic(&mut self, case: Case, waves: impl Fn(&Traffic) -> usize) -> Result<&Arc<Traffic>> {
        self.0.take_if(|(workload, _)| *workload != case.workload);
        let (_, traffic) = self.0.get_or_insert_with(|| (case.workload, Arc::new(Traffic::new(case.workload))));
        if case.gzip() {
            let waves = waves(traffic);
            Arc::get_mut(traffic).expect("the previous load was dropped").compress(waves)?;
        }
        Ok(traffic)
    }
}

/// Runs the sides in turn and not one after the other, so that a change in the machine's speed falls on all alike.
async fn in_turn<const N: usize>(
    referee: &mut Referee,
    runs: u32,
    sides: [(&str, &Side, &Load); N],
) -> [Vec<Measurement>; N] {
    let mut results = std::array::from_fn(|_| Vec::new());
    for run in 1..=runs {
        for ((name, side, load), results) in sides.iter().zip(&mut results) {
            let label = format!("{name}; {}; {run} of {runs}", load.case);
            results.extend(match load.extent {
                Extent::Time(_) => {
                    referee.run(&format!("{label}; closed loop"), trial::measure_highest(side, load)).await
                }
                Extent::Waves(_) => referee.run(&label, trial::measure(side, load)).await,
            });
        }
    }
    results
}
