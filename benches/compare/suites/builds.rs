//! This build against another, such as the last release.

use super::{Supply, in_turn};
use crate::case::{Case, Workload};
use crate::failure::Result;
use crate::options::Options;
use crate::report::{Referee, Spread, cell, print_table};
use crate::side::Evalsieve;

pub async fn run(options: &Options, referee: &mut Referee) -> Result<()> {
    let program = options.baseline.clone().expect("the command line requires it");
    let (this, baseline) = (options.evalsieve().plain(), Evalsieve { program, ..options.evalsieve() }.plain());
    let (mut rows, mut supply) = (Vec::new(), Supply::default());
    for case in options.cases(&[Case::plain(Workload::Llm)]) {
        let load = supply.fixed(options, case)?;
        let sides = [("this build", &this, &load), ("baseline", &baseline, &load)];
        let runs = in_turn(options, referee, options.runs, sides).await;
        for (name, figure) in [("CPU ns/span", Spread::cpu as fn(&[_]) -> _), ("peak MiB", Spread::memory)] {
            let (ours, theirs, rate) = (figure(&runs[0]), figure(&runs[1]), Spread::rate(&runs[0]));
            rows.push([case.to_string(), rate, name.into(), ours.cell(), theirs.cell(), cell(ours.over(&theirs))]);
        }
    }
    print_table("Two builds", ["case", "at spans/s", "figure", "this build", "baseline", "ratio"], &rows);
    Ok(())
}
