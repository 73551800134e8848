//! Many requests in one trace: each further root is a record of its own, and this finds the record of each span.
//!
//! All records of a trace lie in its shard. Each further one leaves a memo under the trace's id, by which it is found.

use super::drawn::Drawn;
use super::intake::{Arrival, reopens};
use super::key::Key;
use super::memo::Memo;
use super::open::{Basis, Head, Open};
use super::output::Output;
use super::policy::Policy;
use super::root::{Further, Newcomer, Root, RootTraits, Standing};
use super::shard::Shard;
use super::spans::{IdMap, IdSet};
use super::table::Place;
use super::tops::{MAX_TOPS, TopKind};
use crate::otlp::scan::{NO_PARENT, Span, SpanId};
use crate::route::fate::{Fate, Outcome};
use crate::sampling::account::RecordId;
use crate::time::Steady;

/// Each costs a memo. An agent's earlier calls are found by their times.
const MAX_CALLS_REMEMBERED: usize = 16;

/// One of a trace's records; `None` is the first.
pub(super) type Home = Option<Further>;

/// What is known of a trace's requests, as far as they are remembered.
pub(super) struct Requests {
    pub trace: Key,
    pub roots: Vec<Root>,
    /// The lobby is last.
    pub open: Vec<Home>,
}

impl Requests {
    pub fn key(&self, home: Home) -> Key {
        home.map_or(self.trace, |further| further.key(self.trace.tenant))
    }

    pub fn lobby(&self) -> Home {
        Some(Further::lobby(self.trace.id.0))
    }

    pub fn latest(&self) -> Option<&Root> {
        self.roots.iter().max_by_key(|root| root.traits.end)
    }
}

impl Shard {
    /// The quick test that spares most traces the rest of this module.
    #[inline]
    pub(super) fn may_bring_further_root(&self, trace: Key, spans: &[&Span<'_>]) -> bool {
        match spans.iter().filter(|span| Standing::of(span) != Standing::WITHIN).count() {
            0 => false,
            1 => self.open.find(trace).is_some_and(|place| self.open[place].head.request_top().is_some()),
            _ => true,
        }
    }

    pub(super) fn requests(&self, trace: Key) -> Requests {
        let mut requests = Requests { trace, roots: Vec::new(), open: Vec::new() };
        if let Some(open) = self.open.find(trace).map(|place| &self.open[place]) {
            let tops = open.head.tops.iter().filter(|top| top.kind != TopKind::Orphan);
            requests.roots.extend(tops.map(|top| Root { id: top.id, traits: open.traits_of(top), further: None }));
            requests.open.push(None);
        }
        for memo in self.remembered.find(trace.id).filter(|memo| memo.key == trace && memo.traits.tops_a_request()) {
            let further = memo.fate.is_further().then_some(Further { trace: trace.id.0, root: memo.root });
            requests.roots.push(Root { id: memo.root, traits: memo.traits, further });
        }
        let homes = requests.roots.iter().map(|root| root.further).filter(Option::is_some).chain([requests.lobby()]);
        let open = Vec::from_iter(homes.filter(|home| self.open.find(requests.key(*home)).is_some()));
        requests.open.extend(open);
        requests
    }

    /// The record that a span is known to be in.
    pub(super) fn home_of_known(&self, requests: &Requests, id: SpanId) -> Option<Home> {
        let as_root = Further { trace: requests.trace.id.0, root: id };
        let (key, is_first) = (as_root.key(requests.trace.tenant), |memo: &Memo| memo.root == id);
        let has = |home: &&Home| self.open.find(requests.key(**home)).is_some_and(|at| self.open[at].spans.has(id));
        match requests.roots.iter().find(|root| root.id == id) {
            Some(root) => Some(root.further),
            None if id == NO_PARENT => None,
            None if self.remembered.record(requests.trace).is_some_and(is_first) => Some(None),
            None if !as_root.is_lobby() && (self.remembered.record(key).is_some() || self.open.find(key).is_some()) => {
                Some(Some(as_root))
            }
            None => {
                let open = requests.open.iter().find(has).copied();
                open.or_else(|| self.kept_home(requests, id)).or_else(|| self.home_of_call(as_root, key).map(Some))
            }
        }
    }

    fn home_of_call(&self, call: Further, key: Key) -> Option<Further> {
        let pointer = self.remembered.find(key.id).find(|memo| memo.key == key && memo.fate.is_further())?;
        Some(Further { root: pointer.root, ..call })
    }

    /// Late log events and scores name a model call, and seldom the root. So a further record leaves word under the
    /// ids that its last calls would have as roots.
    pub(super) fn remember_calls(&mut self, open: &Open, memo: &Memo, out: &mut Output) {
        let Some(further) = open.head.further() else { return };
        let fate = Fate { app: None, outcome: Outcome::Further { chosen: memo.fate.is_chosen() } };
        let calls = open.spans.marks().iter().filter(|mark| mark.is_llm() && mark.is_here() && mark.id != further.root);
        for call in calls.rev().take(MAX_CALLS_REMEMBERED) {
            let key = Further { root: call.id, ..further }.key(memo.key.tenant);
            let pointer = self.new_memo(key, 0.0, further.root, fate.clone(), memo.at.into());
            self.announce(pointer, out);
        }
    }

    /// For a span or a log event: its parent's record, or failing that the one that was running when it began.
    pub(super) fn home_under(&self, requests: &Requests, parent: SpanId, start: u64) -> Home {
        let ran_on = requests.roots.iter().filter(|root| root.traits.end >= start);
        let running = || if start == 0 { requests.latest() } else { ran_on.min_by_key(|root| root.traits.end) };
        self.home_of_known(requests, parent).or_else(|| Some(running()?.further)).unwrap_or_else(|| {
            let latest = requests.latest().map(|root| root.further);
            let memo = latest.and_then(|home| self.remembered.record(requests.key(home)));
            let is_decided = memo.is_some_and(|memo| memo.fate.closed_by().is_some());
            if is_decided { requests.lobby() } else { latest.flatten() }
        })
    }

    /// Takes spans that state no record id, of a trace that may have several records.
    pub(super) fn take_requests(&mut self, trace: Key, spans: &[&Span<'_>], arrival: &Arrival<'_>, out: &mut Output) {
        let (policy, now) = (arrival.policy, arrival.now);
        let by_id: IdMap<&Span<'_>> = spans.iter().map(|span| (span.id, *span)).collect();
        let (requests, mut homes) = self.find_roots(trace, &by_id, arrival, out);
        let new_roots: IdSet = homes.keys().copied().collect();
        let mut placed =
            Vec::from_iter(spans.iter().map(|span| (self.home(&requests, span, &by_id, &mut homes), *span)));
        placed.sort_by_key(|(home, _)| home.map(|further| further.root));

        for group in placed.chunk_by(|a, b| a.0 == b.0) {
            let (home, spans) = (group[0].0, Vec::from_iter(group.iter().map(|(_, span)| *span)));
            let (key, memo) = (requests.key(home), self.remembered.record(requests.key(home)).cloned());
            if home.is_some() && memo.as_ref().is_none_or(|memo| reopens(memo, &spans)) {
                self.open_in(trace, home, policy, now, arrival.serial);
            }
            let is_new = home.is_some_and(|further| new_roots.contains(&further.root));
            let ids = spans.iter().map(|span| span.id).collect();
            self.gather(&requests, home, ids, is_new, policy, out);
            self.take(key, false, memo, &spans, arrival, out);
        }
    }

    /// Finds the tops of requests among new spans, and gives each its record.
    fn find_roots(
        &mut self,
        trace: Key,
        spans: &IdMap<&Span<'_>>,
        arrival: &Arrival<'_>,
        out: &mut Output,
    ) -> (Requests, IdMap<Home>) {
        let (mut requests, mut homes) = (self.requests(trace), IdMap::default());
        let was_decided = self.remembered.find(trace.id).any(|memo| memo.key == trace && memo.traits.tops_a_request());
        let in_record = |id| self.home_of_known(&requests, id).filter(|home| *home != requests.lobby());
        let is_root = |id| {
            requests.roots.iter().any(|root| root.id == id) || in_record(id).flatten().is_some_and(|it| it.root == id)
        };
        let is_new_top = |span: &&Span<'_>| match Standing::of(span) {
            Standing::WITHIN => false,
            Standing::PARENTLESS => !is_root(span.id),
            _ => !is_root(span.id) && !spans.contains_key(&span.parent) && in_record(span.parent).is_none(),
        };
        let mut tops = Vec::from_iter(spans.values().copied().filter(is_new_top));
        tops.sort_unstable_by_key(|span| (span.start, span.id));
        for span in tops {
            let (id, traits) = (span.id, RootTraits::of(span));
            let newcomer =
                Newcomer { id, standing: traits.standing, start: span.start, is_marked: span.attributes.root_mark };
            let as_further = Further { trace: trace.id.0, root: id };
            let further = (newcomer.is_further_than(&requests.roots) && !as_further.is_lobby()).then_some(as_further);
            match further {
                Some(further) => self.point_to(further, trace.tenant, traits, false, arrival.now, out),
                // It is another service's part of some request, and its time says which.
                None if was_decided && traits.standing != Standing::PARENTLESS => continue,
                None => {}
            }
            homes.insert(id, further);
            // One request may bring any number, and the latest say as much as all.
            if requests.roots.len() > 4 * MAX_TOPS {
                requests.roots.swap_remove(MAX_TOPS);
            }
            requests.roots.push(Root { id, traits, further });
        }
        (requests, homes)
    }

    /// Follows a span's parents through its request, and notes the answer for each on the way.
    fn home(&self, requests: &Requests, span: &Span<'_>, spans: &IdMap<&Span<'_>>, homes: &mut IdMap<Home>) -> Home {
        let (mut path, mut top) = (IdSet::default(), span);
        let home = loop {
            let known = || self.home_of_known(requests, top.id).filter(|home| *home != requests.lobby());
            if let Some(home) = homes.get(&top.id).copied().or_else(known) {
                break home;
            }
            match spans.get(&top.parent).filter(|_| path.insert(top.id)) {
                Some(parent) => top = parent,
                None => break self.home_under(requests, top.parent, top.start),
            }
        };
        homes.extend(path.into_iter().map(|id| (id, home)));
        home
    }

    /// Leaves word of a further record under its trace's id.
    pub(super) fn point_to(
        &mut self,
        further: Further,
        tenant: u32,
        traits: RootTraits,
        chosen: bool,
        now: Steady,
        out: &mut Output,
    ) {
        let (trace, outcome) = (Key { id: RecordId(further.trace), tenant }, Outcome::Further { chosen });
        let memo = self.new_memo(trace, 0.0, further.root, Fate { app: None, outcome }, now);
        self.announce(Memo { traits, ..memo }, out);
    }

    /// Finds or opens one of a trace's records. They all have the trace's draw.
    pub(super) fn open_in(&mut self, trace: Key, home: Home, policy: &Policy, now: Steady, serial: u32) -> Place {
        let key = home.map_or(trace, |further| further.key(trace.tenant));
        if let Some(place) = self.open.find(key) {
            return place;
        }
        let open = self.open.find(trace).map(|place| &self.open[place].head);
        let of_open = open.filter(|head| head.basis == Basis::Conversation).map(|head| head.draw);
        let decided = self.remembered.record(trace).filter(|it| it.fate.verdict().is_some_and(|it| it.by_conversation));
        let drawn = match of_open.or(decided.map(|memo| memo.draw)) {
            Some(draw) => Drawn { draw, basis: Basis::Conversation, ceiling: 1.0 },
            None => Drawn::from(trace, &[], policy),
        };
        let mut head = Head::new(key, drawn.draw, drawn.basis, policy, now);
        if home.is_some() {
            head.rare().further = home;
        }
        self.open_after(head, self.remembered.record(key).cloned(), serial)
    }

    /// Another replica has the root of a further record, whose children may be here.
    pub(super) fn take_pointer(&mut self, memo: Memo, policy: &Policy, now: Steady, out: &mut Output) {
        let (mut requests, further) = (self.requests(memo.key), Further { trace: memo.key.id.0, root: memo.root });
        let is_new = requests.roots.iter().all(|root| root.id != memo.root);
        if is_new && !requests.open.is_empty() {
            requests.roots.push(Root { id: memo.root, traits: memo.traits, further: Some(further) });
            if self.remembered.record(requests.key(Some(further))).is_none() {
                let place = self.open_in(memo.key, Some(further), policy, now, 0);
                self.edit_open(place, policy, out, |_, _, _| {});
            }
            self.gather(&requests, Some(further), IdSet::from_iter([memo.root]), true, policy, out);
        }
        if is_new || memo.fate.is_chosen() {
            self.remember(memo);
        }
    }

    /// Another replica has decided the trace's first record. A root here may be that of a further one.
    pub(super) fn part_from_first(&mut self, first: &Memo, policy: &Policy, now: Steady, out: &mut Output) {
        let Some(open) = self.open.find(first.key).map(|place| &self.open[place]) else { return };
        let is_first = open.head.stated.is_none() && open.head.further().is_none() && first.traits.tops_a_request();
        let Some(top) = open.head.request_top().filter(|top| is_first && top.id != first.root) else { return };
        let (id, traits, start) = (top.id, open.traits_of(top), top.start());
        let known = [Root { id: first.root, traits: first.traits, further: None }];
        if (Newcomer { id, standing: traits.standing, start, is_marked: false }).is_further_than(&known) {
            let (requests, further) = (self.requests(first.key), Further { trace: first.key.id.0, root: id });
            self.point_to(further, first.key.tenant, traits, false, now, out);
            self.open_in(first.key, Some(further), policy, now, 0);
            self.gather(&requests, Some(further), IdSet::from_iter([id]), true, policy, out);
        }
    }
}
