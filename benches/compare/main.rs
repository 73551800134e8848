//! Drives real processes over loopback, and prints what they cost. See `cargo bench --bench compare -- --help`.
//!
//! The load and the sink live in this process. Whatever is measured has a process of its own.

mod case;
mod client;
mod failure;
mod floor;
mod load;
mod options;
mod policy;
mod process;
mod report;
mod server;
mod side;
mod sink;
mod suites;
mod tally;
mod traffic;
mod trial;

use std::process::ExitCode;
use std::{env, fs, thread};

use crate::failure::{Failure, Result};
use crate::options::Options;
use crate::report::Referee;
use crate::suites::Suite;

/// evalsieve's allocator, so that the floor differs from it only in the work done.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    let options = Options::read();
    let outcome = match options.serve_floor {
        Some(address) => floor::serve(address, options.floor_directory.clone()).await.map(|()| ExitCode::SUCCESS),
        None if !options.bench && env::args().len() == 1 => Ok(ExitCode::SUCCESS),
        None => compare(&options).await,
    };
    outcome.unwrap_or_else(|failure| {
        eprintln!("error: {failure}");
        ExitCode::FAILURE
    })
}

async fn compare(options: &Options) -> Result<ExitCode> {
    if options.suites.contains(&Suite::Peer) && !options.collector.is_file() {
        return Err(Failure::NoCollector(options.collector.clone()));
    }
    let processors = fs::read_to_string("/proc/cpuinfo")?;
    let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split(": ").nth(1));
    println!(
        "{} cores ({}), shared with the load. A figure is the median of its runs, then the lowest and the highest.\n",
        thread::available_parallelism()?,
        model.unwrap_or(env::consts::ARCH),
    );
    if cfg!(debug_assertions) {
        println!("This is a debug build, so the floor and the load are slower than they should be.\n");
    }
    let mut referee = Referee::default();
    for suite in &options.suites {
        suite.run(options, &mut referee).await?;
    }
    Ok(if referee.discarded == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
