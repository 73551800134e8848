//! Feeds stored requests to an engine, on the spans' own clock.

use std::path::PathBuf;
use std::sync::Arc;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{Failure, printable};
use crate::engine::{Engine, NotTaken};
use crate::otlp::scan::{self, ScanError};
use crate::otlp::stored::{Stored, StoredError, StoredRequest};
use crate::time::{self, Millis};

const NANOS_PER_MILLI: u64 = 1_000_000;
/// More faults than this are counted, and not shown.
const FAULTS_SHOWN: u64 = 20;
/// A Collector's file may have metrics on every other line.
const SKIPS_SHOWN: u64 = 3;

pub struct Feed<'a> {
    engine: &'a Engine,
    stored: Stored,
    progress: ProgressBar,
    /// The latest end time read.
    clock: Millis,
    has_warned_of_order: bool,
    /// Requests that could not be read, or were read only in part.
    faults: u64,
    /// Requests and files that hold no traces.
    skips: u64,
    has_read_spans: bool,
}

impl<'a> Feed<'a> {
    pub fn open(engine: &'a Engine, paths: &[PathBuf]) -> Result<Self, Failure> {
        let stored = Stored::open(paths)?;
        let style =
            ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left").expect("a valid template");
        let progress = ProgressBar::new(stored.total_bytes()).with_style(style).with_finish(ProgressFinish::AndClear);
        Ok(Self {
            engine,
            stored,
            progress,
            clock: 0,
            has_warned_of_order: false,
            faults: 0,
            skips: 0,
            has_read_spans: false,
        })
    }

    /// Reads everything, and decides each record at its deadline. `after_step` takes the engine's decisions, and
    /// should wait for the exporters when told that the engine is full. Returns the time of the last step.
    pub fn run(&mut self, mut after_step: impl FnMut(bool) -> Result<(), Failure>) -> Result<Millis, Failure> {
        while let Some(next) = self.stored.next() {
            match next {
                Ok(request) => self.take(&request, &mut after_step)?,
                Err(skipped @ StoredError::NotTraces { .. }) => self.skip(&skipped.to_string()),
                Err(error) => self.fault(&error.to_string()),
            }
            self.progress.set_position(self.stored.read_bytes());
        }
        self.close_until(Millis::MAX, &mut after_step)?;
        self.progress.finish_and_clear();
        Ok(self.clock)
    }

    fn take(
        &mut self,
        request: &StoredRequest,
        after_step: &mut impl FnMut(bool) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let (policy, place) = (self.engine.policy(), &request.place);
        let scanned = match scan::scan(&request.protobuf, &Arc::default(), &policy.keys) {
            Ok(scanned) => scanned,
            Err(error) => {
                let note = if matches!(error, ScanError::WrongSignal(_)) { Self::skip } else { Self::fault };
                note(self, &format!("{place}: {error}"));
                return Ok(());
            }
        };
        if let Some(cause) = scanned.first_rejection {
            self.fault(&format!("{place}: {} of its spans were left out; of the first, {cause}", scanned.rejected));
        }
        let Some(latest) = scanned.spans.iter().map(|span| span.end / NANOS_PER_MILLI).max() else { return Ok(()) };
        self.has_read_spans = true;
        if latest + time::millis(policy.records.idle) < self.clock
            && !std::mem::replace(&mut self.has_warned_of_order, true)
        {
            self.say(&format!(
                "warning: the input is far out of order: {place} ends at {}, and the clock is already at {}. Its records \
                 count at the later time; give the files oldest first",
                time::timestamp(latest),
                time::timestamp(self.clock)
            ));
        }
        self.close_until(latest, after_step)?;
        self.clock = self.clock.max(latest);
        loop {
            match self.engine.ingest(&scanned, &policy, self.clock) {
                Ok(()) => return after_step(false),
                Err(NotTaken::Full) if self.engine.queues().iter().any(|queue| queue.bytes() > 0) => after_step(true)?,
                Err(_) => {
                    self.fault(&format!("{place}: the request does not fit in memory_limit_mib; raise that"));
                    return Ok(());
                }
            }
        }
    }

    fn close_until(
        &mut self,
        until: Millis,
        after_step: &mut impl FnMut(bool) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        while let Some(deadline) = self.engine.next_deadline().filter(|deadline| *deadline <= until.max(self.clock)) {
            self.clock = self.clock.max(deadline);
            self.engine.close_due(0, 1, self.clock);
            after_step(false)?;
        }
        Ok(())
    }

    fn say(&self, line: &str) {
        self.progress.suspend(|| eprintln!("{}", printable(line)));
    }

    fn skip(&mut self, cause: &str) {
        self.skips += 1;
        if self.skips <= SKIPS_SHOWN {
            self.say(&format!("note: skipped {cause}"));
        }
    }

    fn fault(&mut self, cause: &str) {
        self.faults += 1;
        if self.faults <= FAULTS_SHOWN {
            self.say(&format!("warning: {cause}"));
        }
    }

    /// An error unless all of the input was read.
    pub fn finish(self) -> Result<(), Failure> {
        if self.skips > SKIPS_SHOWN {
            self.say(&format!("note: in all, {} parts of the input held no traces", self.skips));
        }
        match self.faults {
            0 if self.skips > 0 && !self.has_read_spans => {
                Err(Failure::Incomplete("none of the input is OTLP traces, such as a `file` exporter writes".into()))
            }
            0 => Ok(()),
            1 => Err(Failure::Incomplete("1 part of the input could not be read, and was left out".into())),
            faults => {
                Err(Failure::Incomplete(format!("{faults} parts of the input could not be read, and were left out")))
            }
        }
    }
}
