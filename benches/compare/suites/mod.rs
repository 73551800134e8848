//! One question a file.

mod builds;
mod cores;
mod fleet;
mod floor;
mod open;
mod peer;
mod redaction;
mod rules;
mod soak;
mod storage;
mod supply;

use clap::ValueEnum;

use self::supply::Supply;
use crate::failure::{Failure, Result};
use crate::load::{Extent, Load};
use crate::options::Options;
use crate::report::Referee;
use crate::side::Side;
use crate::trial::{self, Measurement};

/// How often a fixed rate is halved for a side that cannot keep up with it.
const MOST_HALVINGS: u32 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Suite {
    /// evalsieve, the Collector and the floor on the same input
    Peer,
    /// evalsieve and the floor only, and evalsieve's memory when idle
    Floor,
    /// Ten rules and none
    Rules,
    /// The built-in patterns of `redact` and none; and short and long text
    Redaction,
    /// The highest rate with `storage` and without
    Storage,
    /// What open and remembered records cost
    Open,
    /// One worker thread and two
    Cores,
    /// Memory and disk over a long run with `storage`, scores and `keep_skipped`
    Soak,
    /// What a span costs a fleet, and a record its ledger; needs valkey-server on PATH
    #[value(alias = "ledger")]
    Fleet,
    /// This build and the one that --baseline names
    Builds,
}

impl Suite {
    pub async fn run(self, options: &Options, referee: &mut Referee) -> Result<()> {
        match self {
            Self::Peer => peer::run(options, referee).await?,
            Self::Floor => floor::run(options, referee).await?,
            Self::Rules => rules::run(options, referee).await?,
            Self::Redaction => redaction::run(options, referee).await?,
            Self::Storage => storage::run(options, referee).await?,
            Self::Open => open::run(options, referee).await,
            Self::Cores => cores::run(options, referee).await?,
            Self::Soak => soak::run(options, referee).await,
            Self::Fleet => fleet::run(options, referee).await,
            Self::Builds => builds::run(options, referee).await?,
        }
        Ok(())
    }
}

/// Runs the sides in turn and not one after the other, so that a change in the machine's speed falls on all alike.
/// If one falls behind a usual rate, all begin again at half of it.
async fn in_turn<const N: usize>(
    options: &Options,
    referee: &mut Referee,
    runs: u32,
    sides: [(&str, &Side, &Load); N],
) -> [Vec<Measurement>; N] {
    let mut sides = sides.map(|(name, side, load)| (name, side, load.clone()));
    let mut halvings_left = if options.rate().is_some() { 0 } else { MOST_HALVINGS };
    'rates: loop {
        let mut results = std::array::from_fn(|_| Vec::new());
        for (run, place) in (1..=runs).flat_map(|run| (0..N).map(move |place| (run, place))) {
            let (name, side, load) = &sides[place];
            let label = format!("{name}; {}; {run} of {runs}", load.case);
            eprintln!("running {label}{}", if load.rate.is_none() { "; closed loop" } else { "" });
            let outcome = match load.extent {
                Extent::Time(_) => trial::measure_highest(side, load).await,
                Extent::Waves(_) => trial::measure(side, load).await,
            };
            if matches!(outcome, Err(Failure::NotSustained { .. })) && halvings_left > 0 {
                eprintln!("{name} fell behind, so the rate is halved");
                sides.iter_mut().for_each(|(_, _, load)| *load = load.halved());
                halvings_left -= 1;
                continue 'rates;
            }
            results[place].extend(referee.judge(&label, outcome));
        }
        return results;
    }
}
