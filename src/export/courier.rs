//! Empties one exporter's queue. The schedule says what to send and when; this makes the attempts and keeps the count.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::attempt::{Attempt, FlowKey, Outcome, Progress};
use super::link::Link;
use super::trouble::Trouble;
use crate::clock;
use crate::config::Signal;
use crate::engine::Outlet;
use crate::logging::warn_seldom;
use crate::route::item::Cargo;
use crate::route::queue::{Loss, Queued};
use crate::route::schedule::{Answer, Batch, LINGER, Rules, Schedule};
use crate::store::{Commits, PayloadReader};
use crate::time::{Millis, Moment, Steady};

/// How many items are taken, or given up, under one hold of the queue's lock.
const SLICE: usize = 1024;
/// While a flow is failing: how often it is checked whether it must give way to senders.
const LOOK_AT_ROOM: Millis = 100;

/// The service's hold on a running courier.
pub struct Courier(watch::Sender<Arc<Link>>);

struct Dispatcher {
    outlet: Outlet,
    storage: (Commits, PayloadReader),
    forwards_headers: bool,
    link: Arc<Link>,
    schedule: Schedule<FlowKey>,
    attempts: JoinSet<(Batch<FlowKey>, Attempt)>,
    /// When each attempt under way began, by its first item.
    begun: BTreeMap<u64, Steady>,
    /// Of the items that have gone in part.
    progress: HashMap<u64, Progress>,
    /// Empty requests, which draw the backend's reason.
    questions: JoinSet<Option<String>>,
    trouble: Trouble,
    /// The flow that had the latest answer, which is reported on even if it is empty.
    latest: Option<FlowKey>,
    refusals_seen: u64,
}

impl Courier {
    /// `hurry` is cancelled when the service is stopping.
    pub fn start(
        outlet: Outlet,
        storage: (Commits, PayloadReader),
        forwards_headers: bool,
        link: Link,
        hurry: CancellationToken,
    ) -> Self {
        let (schedule, link) = (Schedule::new(rules(&link, &outlet), rand::random()), Arc::new(link));
        let (courier, links) = watch::channel(link.clone());
        let dispatcher = Dispatcher {
            outlet,
            storage,
            forwards_headers,
            link,
            schedule,
            attempts: JoinSet::new(),
            begun: BTreeMap::new(),
            progress: HashMap::new(),
            questions: JoinSet::new(),
            trouble: Trouble::default(),
            latest: None,
            refusals_seen: 0,
        };
        tokio::spawn(dispatcher.run(links, hurry));
        Self(courier)
    }

    /// Ends every wait, and takes effect from the next attempt.
    pub fn replace_link(&self, link: Link) {
        self.0.send_replace(Arc::new(link));
    }
}

fn rules(link: &Link, outlet: &Outlet) -> Rules {
    Rules { batch_size: link.rules.batch_size.min(outlet.shares().batch()), ..link.rules.clone() }
}

impl Dispatcher {
    async fn run(mut self, mut links: watch::Receiver<Arc<Link>>, hurry: CancellationToken) {
        let (outlet, mut is_hurried) = (self.outlet.clone(), false);
        loop {
            let wait = self.work(clock::now());
            tokio::select! {
                Some(ended) = self.attempts.join_next() => self.conclude(ended.expect("no attempt panics"), clock::now()),
                Some(Ok(Some(reason))) = self.questions.join_next() => self.trouble.explain(&outlet.queue().name, reason),
                // While a batch waits for company, waking for each new item would only cost CPU.
                () = outlet.queue().filled.notified(), if wait.is_none_or(|wait| wait > LINGER) => {}
                () = sleep(Duration::from_millis(wait.unwrap_or_default())), if wait.is_some() => {}
                Ok(()) = links.changed() => {
                    self.link = links.borrow_and_update().clone();
                    self.schedule.restart(rules(&self.link, &outlet), clock::now().steady);
                }
                () = hurry.cancelled(), if !is_hurried => {
                    is_hurried = true;
                    self.schedule.hurry(clock::now().steady);
                }
            }
        }
    }

    /// Does all that is due, and returns how long it is until more is.
    fn work(&mut self, now: Moment) -> Option<Millis> {
        self.take_new_items(now.steady);
        while let Some(batch) = self.schedule.next(now.steady) {
            self.begin(batch, now.steady);
        }
        self.give_up(now);
        self.give_way(now);

        let (queue, stuck_since) = (self.outlet.queue(), self.schedule.stuck_since());
        let failing_since = stuck_since.or_else(|| self.schedule.failing_since(self.latest.as_ref()?));
        self.trouble.publish(queue, failing_since, self.begun.values().min().copied(), now.steady);
        let until_due = self.schedule.wake().map(|due| due.since(now.steady));
        until_due.into_iter().chain(stuck_since.map(|_| LOOK_AT_ROOM)).min()
    }

    fn take_new_items(&mut self, now: Steady) {
        let mut key = FlowKey { signal: Signal::Traces, is_whole: false, headers: Arc::default() };
        loop {
            let items = self.outlet.queue().take(SLICE);
            for Queued { id, item, .. } in &items {
                let headers = if self.forwards_headers { item.headers() } else { &[] };
                if *key.headers != *headers {
                    key.headers = headers.into();
                }
                (key.signal, key.is_whole) = (item.signal(), matches!(item.cargo, Cargo::Whole { .. }));
                self.schedule.add(&key, *id, item.size(), !key.is_whole, now);
            }
            if items.len() < SLICE {
                return;
            }
        }
    }

    fn begin(&mut self, batch: Batch<FlowKey>, now: Steady) {
        let items = self.outlet.queue().get(batch.ids());
        self.begun.insert(items[0].id, now);
        let attempt = Attempt {
            outlet: self.outlet.clone(),
            storage: self.storage.clone(),
            link: self.link.clone(),
            key: batch.key.clone(),
            progress: self.progress.remove(&items[0].id).unwrap_or_default(),
            items,
            outcome: Outcome::default(),
        };
        self.attempts.spawn(async move { (batch, attempt.make().await) });
    }

    fn conclude(&mut self, (mut batch, attempt): (Batch<FlowKey>, Attempt), now: Moment) {
        let Attempt { key, items, mut progress, outcome: Outcome { answer, took, cause, is_readable }, .. } = attempt;
        self.begun.remove(&items[0].id);
        if let Answer::Taken | Answer::Dropped = answer {
            let spans: u64 = items.iter().map(|queued| queued.item.spans()).sum();
            progress.lost[Loss::Damaged as usize] =
                spans.saturating_sub(progress.sent + progress.lost.iter().sum::<u64>());
            let is_taken = progress.sent > 0 || spans == 0;
            let taken =
                Vec::from_iter((0..items.len()).map(|place| is_taken && is_readable.get(place) != Some(&false)));
            let spanless = items.iter().filter(|queued| queued.item.is_spanless()).count() as u64;
            let lost_requests =
                if answer == Answer::Dropped { spanless } else { spanless.min(progress.lost.iter().sum()) };
            self.finish(&items, &taken, progress.lost, lost_requests, cause.as_deref(), now);
        } else if progress.has_begun() {
            batch.keep_alone(now.steady);
            self.progress.insert(items[0].id, progress);
        }
        self.schedule.answered(batch, answer, took, now.steady);

        if let Some(cause) = cause.filter(|_| !matches!(answer, Answer::Taken | Answer::Dropped)) {
            let is_failure = answer != Answer::TooLarge;
            self.outlet.queue().deliveries(|deliveries| deliveries.failures += u64::from(is_failure));
            self.trouble.note(cause, is_failure && self.schedule.failing_since(&key).is_some());
        }
        if self.schedule.is_held(&key) && self.questions.is_empty() && self.trouble.should_ask(now.steady) {
            let (link, FlowKey { signal, headers, .. }) = (self.link.clone(), key.clone());
            self.questions
                .spawn(async move { Some(link.sender.send(signal, Bytes::new(), &headers).await.err()?.to_string()) });
        }
        self.latest = Some(key);
    }

    fn give_up(&mut self, now: Moment) {
        for given_up in self.schedule.take_lost().chunks(SLICE) {
            let items = self.outlet.queue().get(given_up.iter().map(|(id, _)| *id));
            let (mut taken, mut lost, mut lost_requests) = (Vec::new(), [0; Loss::ALL.len()], 0);
            for (Queued { id, item, .. }, (_, loss)) in items.iter().zip(given_up) {
                let Progress { sent, lost: earlier, .. } = self.progress.remove(id).unwrap_or_default();
                lost.iter_mut().zip(earlier).for_each(|(total, more)| *total += more);
                lost[*loss as usize] += item.spans().saturating_sub(sent + earlier.iter().sum::<u64>());
                lost_requests += u64::from(item.is_spanless());
                taken.push(sent > 0);
            }
            self.finish(&items, &taken, lost, lost_requests, self.trouble.latest_cause(), now);
        }
    }

    /// Makes room for senders, at the cost of what has been refused for long.
    fn give_way(&mut self, now: Moment) {
        let refusals = self.outlet.refusals();
        let were_senders_refused = std::mem::replace(&mut self.refusals_seen, refusals) < refusals;
        let mut count = 1;
        while self.schedule.may_shed(now.steady) && self.outlet.is_short_of_room(were_senders_refused) {
            self.schedule.shed(count, now.steady);
            self.give_up(now);
            count = SLICE.min(count + count / 4 + 1);
        }
    }

    fn finish(
        &self,
        items: &[Queued],
        taken: &[bool],
        lost: [u64; Loss::ALL.len()],
        lost_requests: u64,
        cause: Option<&str>,
        now: Moment,
    ) {
        let (queue, exporter) = (self.outlet.queue(), &*self.outlet.queue().name);
        // Log events, and the spans made to carry them, are pieces that no sender sent as spans.
        let mut left: u64 = items.iter().map(|queued| queued.item.spans()).sum();
        let lost = lost.map(|pieces| {
            let spans = pieces.min(left);
            left -= spans;
            spans
        });
        for (loss, spans) in Loss::ALL.into_iter().zip(lost).filter(|(_, spans)| *spans > 0) {
            warn_seldom!(
                exporter,
                reason = loss.as_str(),
                spans,
                cause,
                "spans are lost: the exporter cannot deliver them"
            );
        }
        if lost_requests > 0 {
            warn_seldom!(
                exporter,
                requests = lost_requests,
                cause,
                "metrics or logs are lost: they cannot be delivered"
            );
            queue.deliveries(|deliveries| deliveries.lost_requests += lost_requests);
        }
        self.outlet.finish(items, taken, lost, now);
    }
}
