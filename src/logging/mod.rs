//! The log: to standard error, and never so much that a sender could flood it.

mod outflow;

use std::io::{IsTerminal, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tracing_subscriber::EnvFilter;

use self::outflow::Outflow;
use crate::clock;
use crate::time::SECOND;

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

static STARTED: OnceLock<(LogFormat, Outflow)> = OnceLock::new();

/// Only this crate may log below `warn`: the libraries' debug lines hold headers and bodies.
pub fn start(format: LogFormat, level: tracing::Level) {
    let filter = EnvFilter::new(format!("{},evalsieve={level}", level.min(tracing::Level::WARN)));
    let (format, outflow) = STARTED.get_or_init(|| (format, Outflow::to(std::io::stderr())));
    let builder = tracing_subscriber::fmt().with_env_filter(filter).with_writer(move || outflow).with_target(false);
    match format {
        LogFormat::Text => builder.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => builder.json().flatten_event(true).init(),
    }
}

/// Says why the program ends, in a form that a reader of JSON logs does not drop.
pub fn last_words(cause: &impl std::fmt::Display) {
    match STARTED.get() {
        Some((LogFormat::Json, _)) => tracing::error!("{cause}"),
        Some((LogFormat::Text, outflow)) => outflow.send(format!("error: {cause}\n").into()),
        None => _ = writeln!(std::io::stderr(), "error: {cause}"),
    }
}

/// Waits a moment for the lines so far to be written.
pub fn flush() {
    STARTED.get().into_iter().for_each(|(_, outflow)| outflow.wait_until_written());
}

/// From now on a panic in any task or thread ends the process: without that part it could only hang, and look well.
pub fn exit_on_panic() {
    /// `EX_SOFTWARE`, of `sysexits.h`.
    const INTERNAL_ERROR: i32 = 70;
    std::panic::set_hook(Box::new(|panic| {
        // A message that was formatted may quote a prompt.
        let message = panic.payload().downcast_ref::<&str>().map(|text| format!(": {text}")).unwrap_or_default();
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        last_words(&format_args!("stopping, because of a fault in evalsieve at {place}{message}; please report it"));
        flush();
        std::process::exit(INTERNAL_ERROR);
    }));
}

/// Lets one line through every ten seconds.
pub struct Seldom(AtomicU64);

impl Seldom {
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    pub fn is_due(&self) -> bool {
        let now = clock::now().steady.0;
        self.0.try_update(Relaxed, Relaxed, |last| (last.abs_diff(now) >= 10 * SECOND).then_some(now)).is_ok()
    }
}

/// A warning about something that may happen thousands of times a second. The metrics count every case.
macro_rules! warn_seldom {
    ($($line:tt)*) => {{
        static SELDOM: $crate::logging::Seldom = $crate::logging::Seldom::new();
        if SELDOM.is_due() {
            tracing::warn!($($line)*);
        }
    }};
}
pub(crate) use warn_seldom;

#[cfg(test)]
mod tests {
    use std::process::Command;

    /// It runs itself as a second process, which has the part that dies.
    #[test]
    fn a_task_or_a_thread_that_dies_ends_the_process_and_quotes_nothing() {
        const NAME: &str = "logging::tests::a_task_or_a_thread_that_dies_ends_the_process_and_quotes_nothing";
        if let Ok(part) = std::env::var("DYING_PART") {
            super::exit_on_panic();
            let (runtime, die) = (tokio::runtime::Runtime::new().unwrap(), |prompt: String| panic!("secret {prompt}"));
            match &*part {
                "task" => drop(runtime.block_on(runtime.spawn(async move { die(part) }))),
                _ => drop(std::thread::spawn(move || die(part)).join()),
            }
            return;
        }
        for part in ["task", "thread"] {
            let ended =
                Command::new(std::env::current_exe().unwrap()).arg(NAME).env("DYING_PART", part).output().unwrap();
            let log = String::from_utf8(ended.stderr).unwrap();
            assert_eq!(ended.status.code(), Some(70), "{log}");
            assert!(log.contains("a fault in evalsieve at src/logging") && !log.contains("secret"), "{log}");
        }
    }
}
