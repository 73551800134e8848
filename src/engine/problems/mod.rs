//! What is wrong now and needs a person. The page, `evalsieve status`, a metric and the alerts all show this one list.
//!
//! A problem is either a state, which stands until a review no longer finds it, or a run of events, which stays for a
//! while after the last. To add one, give it a [`ProblemKind`], and a check in `checks`.

mod checks;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::state::State;
use super::{Engine, Intake};
use crate::time::{HOUR, MINUTE, Millis, Moment, Steady};

/// The gravest first, as they are listed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ProblemKind {
    SpansLost,
    StorageFailing,
    StorageDamaged,
    LedgerFailing,
    ExporterFailing,
    ExporterSilent,
    ExporterBehind,
    SendersRefused,
    SpansInvalid,
    SourceFailing,
    SourceSilent,
    BudgetUsedUp,
    DecidedEarly,
    ReloadFailed,
    RestartNeeded,
    UnknownRecords,
    ReportsInvalid,
}

impl ProblemKind {
    /// In the order of the variants.
    pub const NAMES: [&str; Self::ReportsInvalid as usize + 1] = [
        "spans_lost",
        "storage_failing",
        "storage_damaged",
        "ledger_failing",
        "exporter_failing",
        "exporter_silent",
        "exporter_behind",
        "senders_refused",
        "spans_invalid",
        "source_failing",
        "source_silent",
        "budget_used_up",
        "decided_early",
        "reload_failed",
        "restart_needed",
        "unknown_records",
        "reports_invalid",
    ];

    pub fn as_str(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// How long a run of events stays after its last. Damage is often found once, at a start that nobody watches.
    fn lingers(self) -> Millis {
        if self == Self::StorageDamaged { HOUR } else { MINUTE }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub kind: String,
    /// The exporter, source, app or cause that it is about, where a kind can have several.
    pub subject: Option<String>,
    /// What is wrong, and then why and what to do.
    pub message: String,
    pub since_ms: Millis,
}

type Key = (ProblemKind, Option<String>);

struct Listed {
    since: Steady,
    message: String,
    events: u64,
    /// `None` for a state.
    last_event: Option<Steady>,
}

#[derive(Default)]
pub(super) struct Problems {
    listed: BTreeMap<Key, Listed>,
    /// The counters that checks follow, as the last review read them.
    counters: BTreeMap<Key, u64>,
    /// What the latest reload left to be done.
    reload: Option<(ProblemKind, String)>,
}

impl Problems {
    /// `message` is given the number of events in the whole run.
    fn happened(&mut self, key: Key, events: u64, now: Steady, message: impl FnOnce(u64) -> String) {
        let run = self.listed.get(&key).filter(|run| run.last_event.is_some_and(|last| now < last + key.0.lingers()));
        let (since, events) = run.map_or((now, events), |run| (run.since, run.events + events));
        self.listed.insert(key, Listed { since, message: message(events), events, last_event: Some(now) });
    }
}

/// One look at everything that can be wrong.
struct Review<'a> {
    problems: &'a mut Problems,
    /// What the last review found standing, and this one has yet to.
    stood: BTreeMap<Key, Listed>,
    now: Steady,
}

impl<'a> Review<'a> {
    fn begin(problems: &'a mut Problems, now: Steady) -> Self {
        let stood = problems.listed.extract_if(.., |_, listed| listed.last_event.is_none()).collect();
        problems.listed.retain(|(kind, _), run| run.last_event.is_some_and(|last| now < last + kind.lingers()));
        Self { problems, stood, now }
    }

    /// A state. Without `since`, it began when a review first found it.
    fn stands(&mut self, kind: ProblemKind, subject: Option<&str>, since: Option<Steady>, message: String) {
        let key = (kind, subject.map(str::to_owned));
        let since = self.stood.remove(&key).map(|before| before.since).or(since).unwrap_or(self.now);
        self.problems.listed.insert(key, Listed { since, message, events: 0, last_event: None });
    }

    /// A counter since the start, each rise of which is a problem.
    fn follows(&mut self, kind: ProblemKind, subject: Option<&str>, total: u64, message: impl FnOnce(u64) -> String) {
        let key = (kind, subject.map(str::to_owned));
        let before = self.problems.counters.insert(key.clone(), total).unwrap_or(0);
        if total > before {
            self.problems.happened(key, total - before, self.now, message);
        }
    }
}

/// As `1 span` or `2 spans`.
fn counted(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

impl State {
    /// It must be called often, since it dates a problem by when it first sees it.
    pub fn review(&self, now: Moment) -> Vec<Problem> {
        let problems = &mut *self.problems.lock();
        let review = &mut Review::begin(problems, now.steady);
        checks::ALL.iter().for_each(|check| check(self, now, review));
        Vec::from_iter(problems.listed.iter().map(|((kind, subject), listed)| Problem {
            kind: kind.as_str().to_owned(),
            subject: subject.clone(),
            message: listed.message.clone(),
            since_ms: now.wall_at(listed.since).0,
        }))
    }
}

impl Intake {
    /// Refusals of one `cause` make one problem, which gives the latest `answer`.
    pub fn note_refusal(&self, cause: &'static str, answer: &str, read: Moment) {
        let (key, now) = ((ProblemKind::SendersRefused, Some(cause.to_owned())), self.0.moment(read).steady);
        self.0.problems.lock().happened(key, 1, now, |requests| {
            format!("refused {} from senders, who were told: {answer}", counted(requests, "request"))
        });
    }

    /// The same for a connection that was closed before it brought a request.
    pub fn note_closed_connection(&self, cause: &'static str, why: &str, read: Moment) {
        let (key, now) = ((ProblemKind::SendersRefused, Some(cause.to_owned())), self.0.moment(read).steady);
        self.0.problems.lock().happened(key, 1, now, |connections| {
            format!("refused {} from senders: {why}", counted(connections, "connection"))
        });
    }

    /// For spans, log records or metrics that were left out of a request that was taken.
    pub fn note_rejected(&self, item: &'static str, count: u64, first_cause: &str, read: Moment) {
        let (key, now) = ((ProblemKind::SpansInvalid, Some(item.to_owned())), self.0.moment(read).steady);
        self.0.problems.lock().happened(key, count, now, |count| {
            format!("rejected {} as invalid: {first_cause}; mend what the sender writes", counted(count, item))
        });
    }
}

impl Engine {
    /// A reload gives the keys whose changes need a restart, or else why it failed.
    pub fn note_reload(&self, outcome: Result<&[String], String>) {
        self.0.problems.lock().reload = match outcome {
            Ok([]) => None,
            Ok(keys) => Some((
                ProblemKind::RestartNeeded,
                format!("some changes to the configuration are not in force: restart to apply {}", keys.join(", ")),
            )),
            Err(cause) => Some((
                ProblemKind::ReloadFailed,
                format!("the reload failed, so the old configuration is still in force: {cause}; mend the file"),
            )),
        };
    }
}
