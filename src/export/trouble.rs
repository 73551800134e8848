//! What the status and the log say of an exporter's failures.

use crate::route::queue::Queue;
use crate::time::{MINUTE, Millis, SECOND, Steady};

/// An exporter that fails on and off is not logged more often.
const LOG_EVERY: Millis = 10 * SECOND;
const ASK_EVERY: Millis = MINUTE;

#[derive(Default)]
pub struct Trouble {
    latest_cause: Option<String>,
    /// Of the latest failure of a flow that is failing.
    cause: Option<String>,
    /// The same with the backend's reason added, as an empty request drew it.
    explained: Option<String>,
    asked: Option<(Steady, String)>,
    /// What the log last said is wrong, unless it has said since that all is well.
    logged: Option<String>,
    logged_at: Option<Steady>,
    lost: u64,
}

impl Trouble {
    /// `is_failing` is false where the fault lies with one record, and the exporter works.
    pub fn note(&mut self, cause: String, is_failing: bool) {
        if is_failing {
            self.cause = Some(cause.clone());
        }
        self.latest_cause = Some(cause);
    }

    pub fn latest_cause(&self) -> Option<&str> {
        self.latest_cause.as_deref()
    }

    /// Whether the backend should now be asked for its reason.
    pub fn should_ask(&mut self, now: Steady) -> bool {
        let Some(cause) = self.cause.as_ref().filter(|_| self.explanation().is_none()) else { return false };
        let is_due = self.asked.as_ref().is_none_or(|(at, about)| match about == cause {
            true => now.since(*at) >= ASK_EVERY,
            false => now.since(*at) >= LOG_EVERY,
        });
        if is_due {
            self.asked = Some((now, cause.clone()));
        }
        is_due
    }

    pub fn explain(&mut self, exporter: &str, answer_to_empty_request: String) {
        self.explained = Some(answer_to_empty_request);
        if let Some(explanation) = self.explanation() {
            tracing::warn!(exporter, "an empty request is refused too: {explanation}");
        }
    }

    fn explanation(&self) -> Option<&String> {
        let cause = self.cause.as_ref()?;
        self.explained.as_ref().filter(|explained| explained.starts_with(cause) && explained.len() > cause.len())
    }

    /// `failing_since` is `None` when no flow is failing.
    pub fn publish(
        &mut self,
        queue: &Queue,
        failing_since: Option<Steady>,
        waiting_since: Option<Steady>,
        now: Steady,
    ) {
        if failing_since.is_none() {
            (self.cause, self.explained) = (None, None);
        }
        let fault = self.explanation().or(self.cause.as_ref()).cloned();
        queue.deliveries(|deliveries| {
            (deliveries.failing_since, deliveries.waiting_since) = (failing_since, waiting_since);
            // Counted here, since the queue also turns items away by itself.
            let lost = deliveries.lost_spans.iter().sum::<u64>() + deliveries.lost_requests;
            if std::mem::replace(&mut self.lost, lost) < lost {
                deliveries.last_loss = Some(now);
            }
            deliveries.fault = fault;
        });
        let (exporter, may_log) = (&*queue.name, self.logged_at.is_none_or(|at| now.since(at) >= LOG_EVERY));
        match (&self.logged, &self.cause) {
            (Some(_), None) => tracing::info!(exporter, "the exporter works again"),
            (None, Some(cause)) if may_log => tracing::warn!(exporter, "the exporter is failing: {cause}"),
            (Some(logged), Some(cause)) if may_log && logged != cause => {
                tracing::warn!(exporter, "the exporter now fails in another way: {cause}");
            }
            _ => return,
        }
        self.logged.clone_from(&self.cause);
        self.logged_at = self.cause.as_ref().map(|_| now).or(self.logged_at);
    }
}
