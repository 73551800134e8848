//! Stopping without losing what was acknowledged.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

use super::Service;
use super::rounds::Rounds;
use crate::clock;
use crate::route::queue::Queue;

const POLL: Duration = Duration::from_millis(10);
const LONGEST_REQUEST: Duration = Duration::from_secs(3);
/// In a fleet, time to hear what the other replicas have just been sent.
const LAST_FACTS: Duration = Duration::from_millis(400);
const LAST_METRICS: Duration = Duration::from_secs(1);

async fn until(deadline: Instant, mut done: impl FnMut() -> bool) {
    while !done() && Instant::now() < deadline {
        sleep(POLL).await;
    }
}

impl Service {
    /// Hands over what is open, or failing that leaves it in storage or decides it. Then delivers, for at most `patience`.
    pub async fn drain(mut self, patience: Duration) {
        let (engine, began) = (self.engine.clone(), Instant::now());
        let after = |share: f64| began + patience.min(Duration::from_secs(86_400)).mul_f64(share);
        self.admin.ready.store(false, Relaxed);
        self.polling.stop();
        self.connections.close(LONGEST_REQUEST.min(patience / 4)).await;
        self.hurry.cancel();

        let is_stored = self.writing.is_some();
        if (!is_stored || self.handover.is_some()) && engine.member().is_some_and(|member| member.is_up()) {
            sleep(LAST_FACTS.min(patience / 8)).await;
        }
        let has_handed_over = self.hand_over(after(0.6)).await;
        if has_handed_over || !is_stored {
            self.decide_all(after(0.5), after(0.75)).await;
        }
        // What storage holds is safe, so a failing backend is not waited for.
        let is_done =
            |queue: &Queue| queue.is_empty() || is_stored && queue.deliveries(|deliveries| deliveries.fault.is_some());
        let all_done = || engine.between_steps(|| engine.queues().iter().all(is_done));
        // A replica that has handed over may never come back.
        until(after(if is_stored && !has_handed_over { 0.25 } else { 1.0 }), all_done).await;
        until(after(1.0), || engine.member().is_none_or(|member| !member.has_parked_reports())).await;
        self.tasks.shutdown().await;
        if let Some(rounds) = self.rounds.take() {
            rounds.stop().await;
        }

        if let Some(writing) = self.writing.take() {
            let _ = spawn_blocking(|| writing.stop()).await;
        }
        self.say_what_is_left(is_stored);
        let admin = self.admin.clone();
        let _ = timeout(LAST_METRICS, spawn_blocking(move || admin.metrics.shut_down())).await;
    }

    /// Returns whether the other replicas have taken every undecided span.
    async fn hand_over(&mut self, deadline: Instant) -> bool {
        let Some((handover, member)) = self.handover.take().zip(self.engine.member()) else { return false };
        // Nothing may be decided here while its spans are on their way to another replica.
        self.tasks.shutdown().await;
        let Some(rounds) = self.rounds.take() else { return false };
        let ledger = rounds.stop().await;
        let before = member.undecided_spans();
        let outcome = handover.send_all(self.settings.receivers.bearer_tokens.first().cloned(), deadline).await;
        let spans = before - member.undecided_spans();
        match &outcome {
            Ok(()) => tracing::info!(spans, "undecided spans are handed over"),
            Err(error) => tracing::warn!("ledger.handover took {spans} of {before} undecided spans: {error}"),
        }
        // With the ledger away, no other replica knows of records that hold no payload.
        if outcome.is_ok() && member.is_up() {
            member.leave_running_records(clock::now());
        }
        self.rounds = ledger.map(Rounds::start);
        outcome.is_ok()
    }

    fn say_what_is_left(&self, is_stored: bool) {
        let spans = self.engine.member().map_or(0, |member| member.undecided_spans());
        if is_stored && spans > 0 {
            tracing::warn!(
                spans,
                "undecided spans stay in storage, and their records are judged without them unless this replica starts \
                 again soon; with ledger.handover working, the other replicas take them"
            );
        }
        for queue in self.engine.queues().iter().filter(|queue| !queue.is_empty()) {
            let (exporter, spans) = (&*queue.name, queue.deliveries(|deliveries| deliveries.queued_spans));
            if is_stored {
                tracing::info!(exporter, spans, "undelivered spans stay in storage for the next start");
            } else {
                tracing::error!(
                    exporter,
                    spans,
                    "spans are lost: the exporter did not take them in time; `storage` would keep them"
                );
            }
        }
    }

    /// In a fleet, waits for other replicas' decisions, and then for the ledger's answers, each until its deadline.
    async fn decide_all(&self, others_by: Instant, ledger_by: Instant) {
        let engine = &self.engine;
        let closes = |deferring| {
            engine.close_all(deferring, clock::now());
            engine.open_records() == 0
        };
        until(others_by, || closes(true)).await;
        until(ledger_by, || closes(false)).await;
        // A claim that is on its way to the ledger cannot be given up until that call ends.
        until(ledger_by + LONGEST_REQUEST, || {
            engine.member().inspect(|member| member.give_up_claims(true, clock::now()));
            closes(false)
        })
        .await;
        // A step under way may not yet have told a context that its record is decided.
        engine.between_steps(|| ());
        engine.end_idle_contexts(clock::now());
    }
}
