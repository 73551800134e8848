//! How much a backend is sent at once. An answer that comes too late is work done twice, and perhaps paid for twice.

use std::ops::{Add, Sub};

use crate::time::{Millis, Steady};

/// Before anything is known of the backend.
const FIRST: Load = Load { items: 16, bytes: 1 << 20 };
const LEAST: Load = Load { items: 1, bytes: 64 << 10 };
/// For how many timeouts one of them is remembered.
const WARY_FOR: Millis = 100;

/// A backend's work may go by records or by bytes, so both are limited.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Load {
    pub items: usize,
    pub bytes: usize,
}

pub struct Window {
    /// In one request.
    each: Load,
    /// In all that are under way, since a backend may work through them one by one.
    total: Load,
    /// What the backend takes for even one item. Smaller requests would not save it.
    floor: Millis,
    /// After a timeout: until when, and how long the backend was given. A gateway may allow less than `timeout`.
    wary: Option<(Steady, Millis)>,
}

impl Window {
    pub fn new() -> Self {
        Self { each: FIRST, total: FIRST, floor: 0, wary: None }
    }

    /// What one more request may hold.
    pub fn room(&self, under_way: Load) -> Load {
        self.each.min(self.total - under_way)
    }

    /// A request of `own` was answered, which had made `total` of all that was under way.
    pub fn answered(&mut self, own: Load, total: Load, took: Millis, timeout: Millis, now: Steady) {
        self.floor = if own.items == 1 { took } else { self.floor.min(took) };
        let (floor, timeout) = match self.wary {
            Some((until, allowed)) if now < until => (0, allowed),
            _ if self.floor < timeout / 6 => (0, timeout),
            _ => (self.floor, timeout),
        };
        // The share of its time that the backend needed.
        let used = (took - floor).max(1) as f64 / timeout.saturating_sub(floor).max(1) as f64;
        let steered = |limit: Load, carried: Load, aim: f64| {
            limit.max(carried.times(2.0)).min(carried.times(aim / used)).max(LEAST)
        };
        self.total = steered(self.total, total, 2.0 / 3.0);
        // One request stops short of the total, which leaves room to learn whether two can run side by side.
        self.each = steered(self.each, own, if used < 1.0 / 3.0 { 2.0 / 3.0 } else { used.min(0.4) });
    }

    /// Starts again with one small request.
    pub fn collapse(&mut self) {
        (self.each, self.total) = (LEAST, LEAST);
    }

    /// One request at a time. A limit on the rate often counts requests, which tiny ones would waste.
    pub fn narrow(&mut self, is_repeated: bool) {
        self.each = self.each.min(self.total).times(if is_repeated { 0.5 } else { 1.0 }).max(LEAST);
        self.total = self.each;
    }

    pub fn timed_out(&mut self, took: Millis, timeout: Millis, now: Steady) {
        // A gateway that gives up at once has not waited for the backend at all.
        let allowed = if took < timeout / 10 { timeout } else { took.min(timeout) };
        self.wary = Some((now + timeout.saturating_mul(WARY_FOR), allowed));
        self.collapse();
    }
}

impl Load {
    fn times(self, factor: f64) -> Self {
        Self { items: (self.items as f64 * factor) as usize, bytes: (self.bytes as f64 * factor) as usize }
    }

    fn min(self, other: Self) -> Self {
        Self { items: self.items.min(other.items), bytes: self.bytes.min(other.bytes) }
    }

    fn max(self, other: Self) -> Self {
        Self { items: self.items.max(other.items), bytes: self.bytes.max(other.bytes) }
    }

    pub fn fits_in(self, room: Self) -> bool {
        self.min(room) == self
    }
}

impl Add for Load {
    type Output = Self;
    fn add(self, more: Self) -> Self {
        Self { items: self.items + more.items, bytes: self.bytes + more.bytes }
    }
}

impl Sub for Load {
    type Output = Self;
    fn sub(self, less: Self) -> Self {
        Self { items: self.items.saturating_sub(less.items), bytes: self.bytes.saturating_sub(less.bytes) }
    }
}
