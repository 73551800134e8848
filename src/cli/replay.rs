//! `evalsieve replay`.

mod scored;
mod summary;

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use serde_json::json;

use self::scored::Scored;
use self::summary::Summary;
use super::feed::Feed;
use super::{Failure, print};
use crate::config::{Offline, Settings};
use crate::engine::Engine;
use crate::engine::status::Decided;
use crate::time::Moment;

#[derive(clap::Args)]
pub struct Arguments {
    /// The configuration to try. Its receivers, exporters, storage and ledger are not used
    #[arg(short, long, value_name = "FILE")]
    config: PathBuf,
    /// Print only a JSON line for each record
    #[arg(long, conflicts_with = "json")]
    decisions: bool,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
    /// Files or folders of OTLP, oldest first: JSON lines, JSON requests or a protobuf request, compressed or not
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Result<(), Failure> {
    let mut settings = Settings { exporters: Vec::new(), ..Offline::load(&arguments.config)?.settings };
    // The summary is of the whole input.
    settings.scores.keep_days = u16::MAX.into();
    let (engine, price) = (Engine::offline(&settings, None), settings.sampling.cost_estimate);
    if price.is_none() && settings.sampling.has_budget() {
        eprintln!(
            "warning: replay prices records at sampling.cost_estimate, which is not set, so the budget limits nothing"
        );
    }
    let (mut summary, mut out) = (Summary::new(&settings.sampling), BufWriter::new(std::io::stdout()));
    let mut feed = Feed::open(&engine, &arguments.paths)?;
    let end = feed.run(|_| {
        for decided in engine.take_rulings().iter().filter_map(|(at, decision)| Decided::of(*at, decision)) {
            if arguments.decisions {
                writeln!(out, "{}", json!(decided))?;
            } else {
                summary.add(decided);
            }
        }
        Ok(())
    })?;
    out.flush()?;
    if !arguments.decisions {
        let scores = Scored::of(&engine.historian(), Moment::at(end));
        print(&if arguments.json {
            format!("{:#}", scores.added_to(summary.json()))
        } else {
            scores.after(summary.tables())
        })?;
    }
    feed.finish()
}
