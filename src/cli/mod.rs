//! The command line.

mod backfill;
mod connect;
mod demo;
mod explain;
mod feed;
mod figures;
mod inspect;
mod remote;
mod replay;
mod run;
mod scores;
mod status;
mod tables;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::config::{self, ConfigErrors, Loaded};

/// A tail sampler for online LLM evaluation: it takes OpenTelemetry spans, decides which records are worth
/// judging within a daily budget, and forwards those.
#[derive(Parser)]
#[command(name = "evalsieve", version, args_conflicts_with_subcommands = true)]
#[command(after_help = "To see it work, run `evalsieve demo`.")]
struct CommandLine {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    run: run::Arguments,
}

#[derive(Subcommand)]
enum Command {
    /// Serve (the default). SIGTERM drains; SIGHUP or a changed file reloads
    Run(run::Arguments),
    /// Check a configuration file, and show every error at once
    Validate {
        /// The YAML file to check
        #[arg(short, long, value_name = "FILE")]
        config: PathBuf,
        /// Also try all that it connects to, and say what to mend. Exporters get an empty request
        #[arg(long)]
        connect: bool,
    },
    /// See it work: the real service between made-up apps and a pretend judge
    Demo(demo::Arguments),
    /// Show what a configuration would have decided for stored traffic. Sends nothing
    Replay(replay::Arguments),
    /// Send stored records to the evaluator, past every limit
    Backfill(backfill::Arguments),
    /// Show what is read from each app's stored traffic, and what to set where something is missing
    Inspect(inspect::Arguments),
    /// Show a running service's spend, decisions, scores and health
    Status(status::Arguments),
    /// Show a running service's scores through time, by version or by model
    Scores(scores::Arguments),
    /// Ask a running service why a record was or was not evaluated
    Explain(explain::Arguments),
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Config(#[from] ConfigErrors),
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Start(#[from] crate::service::StartError),
    #[error(transparent)]
    Stored(#[from] crate::archive::StoredError),
    #[error(transparent)]
    Remote(#[from] remote::RemoteError),
    #[error(transparent)]
    Demo(#[from] demo::DemoError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// It ran to its end, but some of the work failed.
    #[error("{0}")]
    Incomplete(String),
}

pub fn main() -> ExitCode {
    let arguments = CommandLine::parse();
    let code = match execute(arguments.command.unwrap_or(Command::Run(arguments.run))) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader, such as `head`, has all it wants.
        Err(Failure::Io(error)) if error.kind() == std::io::ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(failure) => {
            crate::logging::last_words(&failure);
            ExitCode::from(if matches!(failure, Failure::Config(_) | Failure::Usage(_)) { 2 } else { 1 })
        }
    };
    crate::logging::flush();
    code
}

fn execute(command: Command) -> Result<(), Failure> {
    match command {
        Command::Run(arguments) => run::run(arguments),
        Command::Validate { config, connect } => validate(&config, connect),
        Command::Demo(arguments) => block_on(usize::MAX, demo::run(arguments)),
        Command::Replay(arguments) => replay::run(&arguments),
        Command::Backfill(arguments) => block_on(usize::MAX, backfill::run(arguments)),
        Command::Inspect(arguments) => inspect::run(&arguments),
        Command::Status(arguments) => block_on(usize::MAX, status::run(arguments)),
        Command::Scores(arguments) => block_on(usize::MAX, scores::run(arguments)),
        Command::Explain(arguments) => block_on(usize::MAX, explain::run(arguments)),
    }
}

/// Runs on a thread for each core, up to `most_threads`, unless Tokio's own variable gives the number.
fn block_on(most_threads: usize, work: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    if std::env::var_os("TOKIO_WORKER_THREADS").is_none() {
        builder.worker_threads(std::thread::available_parallelism().map_or(1, usize::from).min(most_threads));
    }
    let runtime = builder.enable_all().build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

fn validate(path: &Path, connect: bool) -> Result<(), Failure> {
    let Loaded { settings, warnings } = config::load(Some(path))?;
    warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    print(&format!("{} is valid", path.display()))?;
    if connect { block_on(2, connect::run(settings)) } else { Ok(()) }
}

fn print(text: &str) -> Result<(), Failure> {
    use std::io::Write;
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

/// Users' text, with nothing left in it that could drive a terminal.
fn printable(text: &str) -> String {
    let shown = |c: char| if matches!(c, '"' | '\'' | '\\') { c.to_string() } else { c.escape_debug().to_string() };
    text.chars().map(shown).collect()
}
