//! Feeds stored requests to an engine, on the spans' own clock.

use std::path::PathBuf;
use std::sync::Arc;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{Failure, printable};
use crate::archive::{Stored, StoredError, StoredRequest, Timed, Timeline};
use crate::config::Signal;
use crate::engine::{Engine, NotTaken};
use crate::otlp::scan::{self, Scanned};
use crate::time::{self, Millis, Moment, Steady};

/// More faults than this are counted, and not shown.
const FAULTS_SHOWN: u64 = 20;
const SKIPS_SHOWN: u64 = 3;

/// A request, as it is about to be given to the engine.
pub enum Seen<'a> {
    Spans(&'a Scanned<'a>),
    Logs(&'a [u8]),
}

pub struct Feed<'a> {
    engine: &'a Engine,
    /// The files of logs, and the others.
    lanes: [Timeline<Stored>; 2],
    progress: ProgressBar,
    clock: Millis,
    has_warned_of_order: bool,
    /// Requests that could not be read, or were read only in part.
    faults: u64,
    /// Requests and files that are not OTLP.
    skips: u64,
    has_read_anything: bool,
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
            lanes: stored.part_logs().map(Timeline::new),
            progress,
            clock: 0,
            has_warned_of_order: false,
            faults: 0,
            skips: 0,
            has_read_anything: false,
            has_read_spans: false,
        })
    }

    /// Reads everything, and decides each record at its deadline. `after_step` takes the engine's decisions, and
    /// should wait for the exporters when told that the engine is full. Returns the time of the last step.
    pub fn run(&mut self, after_step: impl FnMut(bool) -> Result<(), Failure>) -> Result<Millis, Failure> {
        self.run_watched(|_| {}, after_step)
    }

    pub fn run_watched(
        &mut self,
        mut watch: impl FnMut(Seen<'_>),
        mut after_step: impl FnMut(bool) -> Result<(), Failure>,
    ) -> Result<Millis, Failure> {
        let mut heads = self.lanes.each_mut().map(Iterator::next);
        let earliest =
            |heads: &[Option<Timed>]| (0..2).filter_map(|lane| Some((heads[lane].as_ref()?.at_ms, lane))).min();
        while let Some((_, lane)) = earliest(&heads)
            && let Some(timed) = std::mem::replace(&mut heads[lane], self.lanes[lane].next())
        {
            self.has_read_anything = true;
            match &timed.read {
                Ok(request) => {
                    self.check_order(&request.place, &timed);
                    self.take(request, timed.at_ms, &mut watch, &mut after_step)?;
                }
                Err(skipped @ StoredError::NotOtlp { .. }) => self.skip(&skipped.to_string()),
                Err(error) => self.fault(&error.to_string()),
            }
            self.progress.set_position(self.lanes.iter().map(|lane| lane.requests.read_bytes()).sum());
        }
        self.close_until(Millis::MAX, &mut after_step)?;
        self.progress.finish_and_clear();
        Ok(self.clock)
    }

    fn check_order(&mut self, place: &str, timed: &Timed) {
        let (Some(claimed), false) = (timed.claimed_ms, self.has_warned_of_order) else { return };
        let (idle, shown) = (time::millis(self.engine.intake().policy().records.idle), time::timestamp);
        let finding = match &timed.doubted_for {
            Some((later, older)) if older + idle < claimed => format!(
                "{later} ends at {}, and {place} before it at {}. That one is taken to come from a clock that is \
                 ahead, and counts at the earlier time",
                shown(*older),
                shown(claimed)
            ),
            _ if claimed + idle < self.clock => format!(
                "{place} ends at {}, and the clock is already at {}. Its records count at the later time",
                shown(claimed),
                shown(self.clock)
            ),
            _ => return,
        };
        self.has_warned_of_order = true;
        self.say(&format!("warning: the input is far out of order: {finding}; give the files oldest first"));
    }

    fn take(
        &mut self,
        StoredRequest { signal, protobuf, place, left_out }: &StoredRequest,
        at: Millis,
        watch: &mut impl FnMut(Seen<'_>),
        after_step: &mut impl FnMut(bool) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let (engine, policy, headers) = (self.engine, self.engine.intake().policy(), Arc::default());
        let scanned = match signal {
            Signal::Traces => scan::scan(protobuf, &headers, &policy.keys),
            Signal::Logs => scan::check_outer_layers(protobuf).map(|()| Scanned::default()).map_err(Into::into),
            // No record has any.
            Signal::Metrics => return Ok(()),
        };
        let Ok(scanned) = scanned.inspect_err(|error| self.fault(&format!("{place}: {error}"))) else { return Ok(()) };
        let unread = left_out.iter().map(|it| (it.count, it.first_cause.to_string()));
        for (count, cause) in unread.chain(scanned.first_rejection.map(|cause| (scanned.rejected, cause.to_string()))) {
            let items = if *signal == Signal::Logs { "log records" } else { "spans" };
            self.fault(&format!("{place}: {count} of its {items} were left out; of the first, {cause}"));
        }
        watch(if *signal == Signal::Logs { Seen::Logs(protobuf) } else { Seen::Spans(&scanned) });
        self.has_read_spans |= !scanned.spans.is_empty();
        self.close_until(at, after_step)?;
        self.clock = self.clock.max(at);
        loop {
            let taken = match signal {
                Signal::Traces => engine.intake().ingest(&scanned, &policy, Moment::at(self.clock)),
                _ => engine.intake().pass_through(*signal, protobuf, &headers, Moment::at(self.clock)),
            };
            match taken {
                Ok(_) => return after_step(false),
                Err(NotTaken::Full) if engine.queues().iter().any(|queue| !queue.is_empty()) => after_step(true)?,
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
        while let Some(Steady(deadline)) =
            self.engine.next_deadline().filter(|deadline| deadline.0 <= until.max(self.clock))
        {
            self.clock = self.clock.max(deadline);
            self.engine.close_due(Moment::at(self.clock));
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
            self.say(&format!("note: in all, {} parts of the input were not OTLP", self.skips));
        }
        if !self.has_read_anything {
            self.say("note: the input is empty");
        }
        match self.faults {
            0 if self.has_read_anything && !self.has_read_spans => {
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
