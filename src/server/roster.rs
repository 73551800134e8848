//! Which connections are open, and which of them has been idle longest.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Default)]
pub struct Roster(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// Those that have not been told to leave.
    staying: usize,
    /// In the order in which they fell idle.
    idle: BTreeMap<u64, CancellationToken>,
    latest: u64,
}

/// One connection's place, until it is dropped.
pub struct Seat {
    roster: Roster,
    /// Cancelled when a new connection needs the place.
    pub evicted: CancellationToken,
    activity: Mutex<Activity>,
}

struct Activity {
    under_way: usize,
    requests: u64,
    idle_place: u64,
}

/// A request under way, until it is dropped.
pub struct Busy(Arc<Seat>);

impl Roster {
    /// Seats a new connection, in place of the longest idle if there are `limit` already. `None` if all are busy.
    pub fn seat(&self, limit: usize) -> Option<Arc<Seat>> {
        let state = &mut *self.0.lock();
        if state.staying < limit {
            state.staying += 1;
        } else {
            state.idle.pop_first()?.1.cancel();
        }
        let evicted = CancellationToken::new();
        let activity = Activity { under_way: 0, requests: 0, idle_place: state.add_idle(&evicted) };
        Some(Arc::new(Seat { roster: self.clone(), evicted, activity: Mutex::new(activity) }))
    }

    pub fn len(&self) -> usize {
        self.0.lock().staying
    }
}

impl State {
    fn add_idle(&mut self, evicted: &CancellationToken) -> u64 {
        self.latest += 1;
        if !evicted.is_cancelled() {
            self.idle.insert(self.latest, evicted.clone());
        }
        self.latest
    }
}

impl Seat {
    pub fn begin_request(self: &Arc<Self>) -> Busy {
        let activity = &mut *self.activity.lock();
        self.roster.0.lock().idle.remove(&activity.idle_place);
        activity.under_way += 1;
        activity.requests += 1;
        Busy(self.clone())
    }

    pub fn is_busy(&self) -> bool {
        self.activity.lock().under_way > 0
    }

    /// How many have begun.
    pub fn requests(&self) -> u64 {
        self.activity.lock().requests
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let activity = &mut *self.0.activity.lock();
        activity.under_way -= 1;
        if activity.under_way == 0 {
            activity.idle_place = self.0.roster.0.lock().add_idle(&self.0.evicted);
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let state = &mut *self.roster.0.lock();
        state.idle.remove(&self.activity.get_mut().idle_place);
        state.staying -= usize::from(!self.evicted.is_cancelled());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_idle_gives_way_and_a_busy_one_never() {
        let roster = Roster::default();
        let [first, second, third] = [(); 3].map(|()| roster.seat(3).unwrap());
        let evicted = || [&first, &second, &third].map(|seat| seat.evicted.is_cancelled());
        let _under_way = first.begin_request();
        drop(second.begin_request());

        let fourth = roster.seat(3).unwrap();
        assert_eq!(evicted(), [false, false, true]);
        drop(third.begin_request());
        let fifth = roster.seat(3).unwrap();
        assert_eq!(evicted(), [false, true, true]);

        let under_way = [fourth.begin_request(), fifth.begin_request()];
        assert!(roster.seat(3).is_none());
        drop((second, third));
        assert_eq!(roster.len(), 3);
        drop((under_way, fourth));
        assert_eq!(roster.len(), 2);
    }
}
