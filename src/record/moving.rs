//! Moves spans among the records of one trace: children come before the root that shows whose they are.

use super::evaluation::descendants;
use super::fleet::Note;
use super::key::Key;
use super::memo::Memo;
use super::open::{Head, LlmWait, Open};
use super::output::Output;
use super::policy::Policy;
use super::requests::{Home, Requests};
use super::root::Further;
use super::shard::Shard;
use super::spans::{IdSet, Mark};
use super::table::Place;
use super::tops::TopKind;
use crate::name::Names;
use crate::otlp::scan::{NO_PARENT, SpanId};
use crate::route::held::Held;
use crate::sampling::account::RecordId;
use crate::time::Steady;

struct Moved {
    /// That of the record which they were in, while they were.
    head: Head,
    marks: Vec<Mark>,
    held: Vec<Held>,
}

impl Open {
    /// These ids, and the spans and log events here that are beneath them.
    fn beneath(&self, ids: IdSet) -> IdSet {
        match self.spans.first_mention(&ids) {
            Some(_) => descendants(ids, self.spans.marks().iter().map(|mark| (mark.parent, mark.id)).collect()),
            None => IdSet::default(),
        }
    }

    /// The trees with no known parent, and the log events, that began after this time.
    fn begun_after(&self, time: u64) -> IdSet {
        let parents = self.head.tops.iter().filter(|top| top.start() > time && top.kind == TopKind::Orphan);
        let logs = self.spans.held().iter().filter(|held| held.is_log && held.end > time).map(|held| held.id);
        let ids = IdSet::from_iter(parents.map(|top| top.parent).chain(logs));
        if ids.is_empty() { ids } else { self.beneath(ids) }
    }

    /// For a root that comes after spans and log events which began once it had ended.
    pub(super) fn mark_later_than(&mut self, end: u64) {
        let ids = self.begun_after(end);
        if !ids.is_empty() {
            self.spans.mark_later(&ids);
        }
    }

    /// What began after the root had ended, and is not known to be beneath it.
    fn strays(&self, root: SpanId) -> IdSet {
        let marks = self.spans.marks();
        if !marks.iter().any(Mark::is_later) {
            return IdSet::default();
        }
        let own = self.beneath(marks.iter().filter(|it| !it.is_later()).map(|it| it.id).chain([root]).collect());
        self.beneath(marks.iter().filter(|mark| mark.is_later() && !own.contains(&mark.id)).map(|it| it.id).collect())
    }

    fn all_ids(&self) -> IdSet {
        self.spans.marks().iter().map(|mark| mark.id).collect()
    }

    /// Which test a span passed is not kept, so spans that passed any bring all that such spans of their record had.
    fn absorb(&mut self, Moved { head: source, marks, held }: Moved, policy: &Policy, names: &mut Names) {
        let (head, any) = (&mut self.head, |fact: fn(&Mark) -> bool| marks.iter().any(fact));
        head.touched = head.touched.max(source.touched);
        head.size = head.size.saturating_add(size_of_all(&held));
        head.error |= any(Mark::is_error);
        head.llm |= any(Mark::is_llm);
        // Payload that was dropped there cannot come back.
        head.ceiling = head.ceiling.min(source.ceiling);
        if any(Mark::is_llm) {
            head.labelling.merge(&source.labelling, &policy.labels, names);
        }
        if any(Mark::is_llm) && head.llm_app.is_none() {
            head.llm_app.clone_from(&source.llm_app);
        }
        let is_moved = |id| marks.iter().any(|mark| mark.id == id);
        if let Some(rare) = source.rare.as_ref().filter(|_| any(Mark::passed_a_test)) {
            let top_stays = source.request_top().is_some_and(|top| !is_moved(top.id));
            let is_the_tops = |id: &u32| top_stays && rare.passed_by_top_alone.contains(id);
            head.pass_tests(rare.passed_tests.iter().copied().filter(|id| !is_the_tops(id)));
        }
        if let Some(top) = source.request_top().filter(|top| head.tops.is_empty() && is_moved(top.id)) {
            head.longest = head.longest.max(top.duration);
            head.set_upstream(source.upstream());
            head.tops.push(top.clone());
        }
        self.spans.reserve(marks.len());
        marks.into_iter().for_each(|mark| self.spans.mark(mark.placed()));
        self.spans.hold_all(held);
        self.drop_hopeless_payload(policy);
    }
}

fn size_of_all(held: &[Held]) -> u32 {
    held.iter().fold(0, |sum, held| sum.saturating_add(held.payload.len() as u32))
}

impl Shard {
    /// Brings to a record what waits beneath these spans: in the lobby, among other records' strays, and for a new
    /// root anywhere.
    pub(super) fn gather(
        &mut self,
        requests: &Requests,
        home: Home,
        ids: IdSet,
        is_new: bool,
        policy: &Policy,
        out: &mut Output,
    ) {
        for &source in requests.open.iter().filter(|it| **it != home) {
            let Some(place) = self.open.find(requests.key(source)) else { continue };
            let (open, is_lobby) = (&self.open[place], source == requests.lobby());
            let mut ids = open.beneath(ids.clone());
            ids.retain(|id| is_new || is_lobby || open.spans.is_later(*id));
            if is_new && is_lobby && policy.company.may_lack_links() {
                let root = requests.roots.iter().find(|root| root.further == home);
                ids.extend(&open.all_ids() - &open.begun_after(root.map_or(u64::MAX, |root| root.traits.end)));
            }
            if let Some(moved) = self.take_out(place, &ids, policy, out) {
                self.put_in(requests.trace, home, moved, policy, out);
            }
        }
    }

    /// Spans that began after the root ended, and are not known to be beneath it, wait for a root of their own.
    pub(super) fn send_strays_to_lobby(&mut self, place: Place, policy: &Policy, now: Steady, out: &mut Output) {
        let open = &self.open[place];
        let strays = open.strays(open.head.top().map_or(NO_PARENT, |top| top.id));
        let has_llm = |stray| open.spans.marks().iter().any(|mark| mark.is_llm() && strays.contains(&mark.id) == stray);
        // A record's only model call is more likely its own, and a judge could do nothing without it.
        let may_have_another = policy.company.may_lack_links() && open.head.llm_wait == LlmWait::NotBegun;
        if !strays.is_empty() && (has_llm(false) || !has_llm(true) || may_have_another) {
            self.send_to_lobby(place, &strays, policy, now, out);
        }
    }

    /// The same for a record whose root is at another replica, which has just decided it.
    pub(super) fn send_strays_of_peer_to_lobby(&mut self, memo: &Memo, policy: &Policy, now: Steady, out: &mut Output) {
        let may_have_strays = |place: &Place| memo.traits.tops_a_request() && self.open[*place].head.stated.is_none();
        let Some(place) = self.open.find(memo.key).filter(may_have_strays) else { return };
        self.edit_open(place, policy, out, |open, _, _| open.mark_later_than(memo.traits.end));
        self.send_to_lobby(place, &self.open[place].strays(memo.root), policy, now, out);
    }

    fn send_to_lobby(&mut self, place: Place, ids: &IdSet, policy: &Policy, now: Steady, out: &mut Output) {
        let Head { error, llm, .. } = self.open[place].head;
        let trace = self.open[place].head.trace();
        if let Some(moved) = self.take_out_leaving_record(place, ids, policy, out) {
            // They may be its own after all, and it is decided only once.
            let head = &mut self.open[place].head;
            (head.error, head.llm, head.llm_app) = (error, llm, moved.head.llm_app.clone());
            let lobby = Some(Further::lobby(trace.id.0));
            self.open_in(trace, lobby, policy, now, 0);
            self.put_in(trace, lobby, moved, policy, out);
        }
    }

    /// No root came for them, so they follow the trace's latest record.
    pub(super) fn empty_lobby(&mut self, place: Place, policy: &Policy, out: &mut Output) {
        let (trace, ids) = (self.open[place].head.trace(), self.open[place].all_ids());
        let home = self.requests(trace).latest().and_then(|root| root.further);
        match self.take_out(place, &ids, policy, out) {
            Some(moved) => self.put_in(trace, home, moved, policy, out),
            None => drop(self.dissolve(place, out)),
        }
    }

    /// A record that this leaves empty is dissolved.
    fn take_out(&mut self, place: Place, ids: &IdSet, policy: &Policy, out: &mut Output) -> Option<Moved> {
        let moved = self.take_out_leaving_record(place, ids, policy, out)?;
        let Open { head, spans } = &self.open[place];
        if spans.marks().is_empty() && !head.defers() {
            self.dissolve(place, out);
        }
        Some(moved)
    }

    fn take_out_leaving_record(
        &mut self,
        place: Place,
        ids: &IdSet,
        policy: &Policy,
        out: &mut Output,
    ) -> Option<Moved> {
        let open = &self.open[place];
        let later = &open.spans.marks()[open.spans.first_mention(ids)?..];
        let marks = Vec::from_iter(later.iter().filter(|mark| ids.contains(&mark.id)).copied());
        let head = (!marks.is_empty()).then(|| open.head.clone())?;
        let held = self.edit_open(place, policy, out, |open, _, _| {
            let held = open.unlearn(ids, policy);
            open.head.size = open.head.size.saturating_sub(size_of_all(&held));
            held
        });
        Some(Moved { head, marks, held })
    }

    fn put_in(&mut self, trace: Key, home: Home, moved: Moved, policy: &Policy, out: &mut Output) {
        let key = home.map_or(trace, |further| further.key(trace.tenant));
        match (self.open.find(key), self.remembered.record(key).cloned()) {
            (Some(place), _) => self.edit_open(place, policy, out, |open, names, out| {
                let first_new = open.spans.marks().len();
                open.absorb(moved, policy, names);
                if !open.head.is_lobby() {
                    out.notes.add(|| Note::part(open, first_new, policy));
                }
            }),
            (None, Some(memo)) => {
                let id = home.map(Further::record_id);
                policy.routes.release(memo.late(id.as_deref(), &moved.held), &mut out.items);
                self.add_late(&memo, policy, moved.head.touched, out, |open, names, _| {
                    open.absorb(moved, policy, names)
                });
            }
            (None, None) => policy.routes.unjudged(moved.head.app().cloned(), &moved.held, &mut out.items),
        }
    }
}

impl Head {
    pub fn further(&self) -> Option<Further> {
        self.rare.as_ref()?.further
    }

    pub fn is_lobby(&self) -> bool {
        self.further().is_some_and(Further::is_lobby)
    }

    /// The key of its trace, unless it states its id.
    pub fn trace(&self) -> Key {
        self.further().map_or(self.key, |further| Key { id: RecordId(further.trace), ..self.key })
    }
}
