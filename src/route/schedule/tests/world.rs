//! A schedule, senders and a backend, in simulated time.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::config::Retry;
use crate::route::queue::Loss;
use crate::route::schedule::{About, Answer, Batch, Outage, Rules, Schedule};
use crate::time::{Millis, SECOND, Steady};

pub const TIMEOUT: Millis = 30 * SECOND;
pub const DOWN: Answer = Answer::Retry { outage: Outage::Down, after: None };
const ROUND_TRIP: Millis = 20;

pub type Tenant = u8;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Health {
    Well,
    Always(Answer),
    /// To this share of requests, whatever they hold.
    Sometimes(Answer, f64),
    /// It never answers.
    Hung,
    /// To this tenant alone; `None` never answers.
    Against(Tenant, Option<Answer>),
    /// It takes one request a second.
    Metered,
}

/// How long the backend works on a request that it takes. It finishes even when nobody waits any longer.
#[derive(Debug, Clone, Copy, Default)]
pub struct Speed {
    pub fixed: Millis,
    pub per_record: Millis,
    pub one_at_a_time: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Record {
    pub tenant: Tenant,
    /// What any request that holds it is answered.
    pub poison: Option<Answer>,
    pub queued: Millis,
    /// How often the backend has done its work.
    pub worked: u32,
    pub taken: Option<Millis>,
    pub lost: Option<(Loss, Millis)>,
}

#[derive(Debug)]
pub struct Request {
    pub at: Millis,
    pub tenant: Tenant,
    pub ids: Vec<u64>,
    /// With it.
    pub under_way: usize,
}

pub struct World {
    pub schedule: Schedule<Tenant>,
    pub now: Millis,
    pub health: Health,
    pub speed: Speed,
    pub records: Vec<Record>,
    pub requests: Vec<Request>,
    pub random: Xoshiro256PlusPlus,
    /// By when they come, and the request's place.
    answers: BTreeMap<(Millis, usize), (Batch<Tenant>, Answer)>,
    busy_until: Millis,
}

pub fn rules(change: impl FnOnce(&mut Retry)) -> Rules {
    let mut retry = Retry {
        initial_interval: Duration::from_secs(1),
        max_interval: Duration::from_secs(30),
        max_elapsed_time: None,
        hold_refused: Duration::from_secs(3600),
    };
    change(&mut retry);
    Rules { retry: Some(retry), timeout: TIMEOUT, batch_size: 4 << 20, in_order: false }
}

pub fn refused(about: About) -> Health {
    Health::Always(Answer::Refused(about))
}

impl World {
    pub fn new(rules: Rules, seed: u64) -> Self {
        let (schedule, random) = (Schedule::new(rules, seed), SeedableRng::seed_from_u64(seed));
        let (speed, records, requests, answers) = Default::default();
        Self { schedule, now: 0, health: Health::Well, speed, records, requests, random, answers, busy_until: 0 }
    }

    pub fn usual(health: Health) -> Self {
        Self { health, ..Self::new(rules(|_| {}), 1) }
    }

    pub fn add(&mut self, tenant: Tenant, poison: Option<Answer>) {
        let size = self.random.random_range(1000..12_000);
        self.schedule.add(&tenant, self.records.len() as u64, size, true, Steady(self.now));
        self.records.push(Record { tenant, poison, queued: self.now, ..Record::default() });
    }

    pub fn add_good(&mut self, count: usize) {
        (0..count).for_each(|_| self.add(0, None));
    }

    pub fn taken(&self) -> usize {
        self.records.iter().filter(|record| record.taken.is_some()).count()
    }

    pub fn lost(&self) -> Vec<(usize, Loss)> {
        self.records.iter().enumerate().filter_map(|(id, record)| Some((id, record.lost?.0))).collect()
    }

    /// How many times over the backend has done the work.
    pub fn effort(&self) -> f64 {
        self.records.iter().map(|record| f64::from(record.worked)).sum::<f64>() / self.records.len() as f64
    }

    pub fn run(&mut self, duration: Millis) {
        let end = self.now + duration;
        loop {
            while let Some(batch) = self.schedule.next(Steady(self.now)) {
                self.send(batch);
            }
            for (id, loss) in self.schedule.take_lost() {
                let record = &mut self.records[id as usize];
                assert!(record.taken.is_none() && record.lost.replace((loss, self.now)).is_none(), "{id} ended twice");
            }
            let wake = self.schedule.wake().map(|wake| wake.0);
            assert!(wake.is_none_or(|wake| wake > self.now), "the courier would spin");
            let next = self.answers.keys().next().map(|(at, _)| *at).into_iter().chain(wake).min();
            self.now = next.unwrap_or(end).min(end);
            if next.is_none_or(|next| next > end) {
                return;
            }
            if let Some(due) = self.answers.first_entry().filter(|first| first.key().0 == self.now) {
                let ((_, place), (batch, answer)) = due.remove_entry();
                for id in batch.ids().filter(|_| answer == Answer::Taken) {
                    assert!(self.records[id as usize].taken.replace(self.now).is_none(), "{id} was sent once taken");
                }
                self.schedule.answered(batch, answer, self.now - self.requests[place].at, Steady(self.now));
            }
        }
    }

    fn send(&mut self, batch: Batch<Tenant>) {
        let (tenant, ids) = (batch.key, Vec::from_iter(batch.ids()));
        let records = || ids.iter().map(|&id| &self.records[id as usize]);
        assert!(records().all(|record| record.tenant == tenant && record.lost.is_none()));
        let poison = records().find_map(|record| record.poison);
        let answer = match self.health {
            Health::Always(answer) => Some(answer),
            Health::Sometimes(answer, share) if self.random.random_bool(share) => Some(answer),
            Health::Hung => None,
            Health::Against(victim, answer) if victim == tenant => answer,
            Health::Metered if self.now < self.busy_until => {
                Some(Answer::Retry { outage: Outage::RateLimit, after: Some(SECOND) })
            }
            _ => Some(poison.unwrap_or(Answer::Taken)),
        };
        let mut done = self.now;
        if answer == Some(Answer::Taken) {
            let Speed { fixed, per_record, one_at_a_time } = self.speed;
            done =
                if one_at_a_time { done.max(self.busy_until) } else { done } + fixed + per_record * ids.len() as Millis;
            self.busy_until = if self.health == Health::Metered { self.now + SECOND } else { done };
            ids.iter().for_each(|&id| self.records[id as usize].worked += 1);
        }
        let (at, answer) = match answer.filter(|_| done + ROUND_TRIP < self.now + TIMEOUT) {
            Some(answer) => (done + ROUND_TRIP, answer),
            None => (self.now + TIMEOUT, Answer::Retry { outage: Outage::Timeout, after: None }),
        };
        self.answers.insert((at, self.requests.len()), (batch, answer));
        self.requests.push(Request { at: self.now, tenant, ids, under_way: self.answers.len() });
    }
}
