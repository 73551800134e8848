//! The log: to standard error, and never so much that a sender could flood it.

use std::io::IsTerminal;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tracing_subscriber::EnvFilter;

use crate::time::{self, SECOND};

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

static FORMAT: OnceLock<LogFormat> = OnceLock::new();

/// Only this crate may log below `warn`: the libraries' debug lines hold headers and bodies.
pub fn start(format: LogFormat, level: tracing::Level) {
    let filter = EnvFilter::new(format!("{},evalsieve={level}", level.min(tracing::Level::WARN)));
    let builder = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    match FORMAT.get_or_init(|| format) {
        LogFormat::Text => builder.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => builder.json().flatten_event(true).init(),
    }
}

/// Says why the program ends, in a form that a reader of JSON logs does not drop.
pub fn last_words(cause: &impl std::fmt::Display) {
    match FORMAT.get() {
        Some(LogFormat::Json) => tracing::error!("{cause}"),
        _ => eprintln!("error: {cause}"),
    }
}

/// Lets one line through every ten seconds.
pub struct Seldom(AtomicU64);

impl Seldom {
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    pub fn is_due(&self) -> bool {
        let now = time::now();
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
