//! Feedback: facts about a record that come by no span. The record may be open, kept, or still to come.

use super::fleet::{Note, Part};
use super::kept::KeptKind;
use super::key::Key;
use super::open::{Basis, Head, Open};
use super::output::Output;
use super::policy::Policy;
use super::shard::Shard;
use crate::name::Names;
use crate::otlp::feedback::Feedback;
use crate::otlp::scan::SpanId;
use crate::sampling::EvalDecisionReason;
use crate::sampling::account::RecordId;
use crate::sampling::rules::Facts;
use crate::time::Steady;

/// Of all the feedback on one record, since it is held in memory.
const MAX_FEEDBACK: usize = 64 * 1024;

#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum BadFeedback {
    #[error("attributes is nested too deeply")]
    TooDeep,
    #[error("a record's feedback may take {MAX_FEEDBACK} bytes in all; send less, or use its earlier keys again")]
    TooMuch,
}

/// What some feedback tells the rules. Nothing else of it reaches other replicas.
#[derive(Debug, Clone, Default)]
pub struct News {
    error: bool,
    passed_tests: Vec<u32>,
}

/// Where a record stands, as far as feedback is concerned.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Prospect {
    Unknown,
    Open,
    Chosen {
        is_late: bool,
    },
    /// The ledger, or the replica that decided it, has yet to answer.
    Pending,
    /// With the reason of its latest second look, if it has had one.
    Kept(Option<EvalDecisionReason>),
    NotKept,
}

impl Head {
    pub fn feedback(&self) -> Option<&Feedback> {
        self.rare.as_ref()?.feedback.as_ref()
    }
}

impl Shard {
    /// Feedback with no forwarded headers may be for any tenant's record. A tenant's own is for no other's.
    fn meant_by(&self, key: Key) -> Key {
        if key.tenant != 0 {
            return key;
        }
        let decided = self.remembered.find(key.id).filter(|memo| memo.fate.verdict().is_some()).map(|memo| memo.key);
        let open = self.open.find(key).or_else(|| self.open.find_id(key.id)).map(|place| self.open[place].head.key);
        decided.chain(open).max_by_key(|known| *known == key).unwrap_or(key)
    }

    pub fn has_root(&self, record: RecordId, root: SpanId) -> bool {
        let top = self.open.find_id(record).and_then(|place| self.open[place].head.top());
        top.is_some_and(|top| top.id == root)
            || self.remembered.find(record).any(|memo| memo.fate.is_of_record() && memo.root == root)
    }

    pub fn take_feedback(
        &mut self,
        key: Key,
        feedback: &Feedback,
        policy: &Policy,
        now: Steady,
        out: &mut Output,
    ) -> Result<News, BadFeedback> {
        let (key, said) = (self.meant_by(key), feedback.read(&policy.keys).map_err(|_| BadFeedback::TooDeep)?);
        let open = self.open.find(key).map(|place| &self.open[place]);
        let earlier = open.or_else(|| Some(&self.kept.table[self.kept.table.find(key)?].open));
        let all = match earlier.and_then(|open| open.head.feedback()) {
            Some(earlier) => Feedback(feedback.on(&earlier.0).into()),
            None => feedback.clone(),
        };
        if all.0.len() > MAX_FEEDBACK {
            return Err(BadFeedback::TooMuch);
        }
        let news = News { error: said.error, passed_tests: policy.keys.passed(said.tests).collect() };
        let blank = Part::of(&Head::new(key, 0.0, Basis::Unsalted, policy, now));
        let part = Part { ceiling: 1.0, error: news.error, passed_tests: news.passed_tests.clone(), ..blank };
        if part.has_news() {
            out.notes.add(|| Note::Late(Box::new(part.clone())));
        }
        self.add_part(part, Some(all).filter(|all| !all.0.is_empty()), policy, now, out);
        Ok(news)
    }

    /// Takes in facts from another replica. They open no record, and make none wait longer.
    pub fn take_late_part(&mut self, part: Part, policy: &Policy, now: Steady, out: &mut Output) {
        self.add_part(Part { key: self.meant_by(part.key), ..part }, None, policy, now, out);
    }

    fn add_part(&mut self, part: Part, feedback: Option<Feedback>, policy: &Policy, now: Steady, out: &mut Output) {
        let (key, is_worth_keeping) = (part.key, policy.keep_skipped > 0 && (part.has_news() || feedback.is_some()));
        let add = |open: &mut Open, names: &mut Names, _: &mut Output| {
            part.merge_into(open, policy, names);
            if feedback.is_some() {
                open.head.rare().feedback = feedback;
            }
        };
        if let Some(place) = self.open.find(key) {
            self.edit_open(place, policy, out, add);
        } else if let Some(memo) = self.remembered.record(key).cloned() {
            self.add_facts(&memo, policy, now, out, add);
        } else if is_worth_keeping && self.remembered.find(key.id).next().is_none() {
            let place = self.kept.find(key, KeptKind::Feedback).unwrap_or_else(|| {
                let blank = Open::new(Head::new(key, 0.0, Basis::Unsalted, policy, now));
                self.begin_keeping(blank, KeptKind::Feedback, now)
            });
            self.edit_kept(place, |kept, names| add(&mut kept.open, names, out));
        }
    }

    /// Gives a record that is being opened the feedback that came before it.
    #[inline]
    pub(super) fn add_early_feedback(&mut self, head: &mut Head) {
        if self.kept.is_empty() {
            return;
        }
        let keys = [head.key, Key { tenant: 0, ..head.key }];
        let Some(early) = keys.into_iter().find_map(|key| self.take_kept(key, KeptKind::Feedback)) else { return };
        head.error |= early.head.error;
        if let Some(rare) = early.head.rare {
            head.pass_tests(rare.passed_tests.into_iter());
            head.rare().feedback = rare.feedback;
        }
    }

    /// `news` is what the replica that decided it has just been told.
    pub fn prospect(&self, key: Key, news: &News, policy: &Policy, now: Steady) -> Prospect {
        let key = self.meant_by(key);
        let Some((memo, verdict)) = self.remembered.record(key).and_then(|memo| Some((memo, memo.fate.verdict()?)))
        else {
            return self.open.find(key).map_or(Prospect::Unknown, |_| Prospect::Open);
        };
        let News { error, ref passed_tests } = *news;
        let news = Facts { app: memo.fate.app.as_deref(), error, passed_tests, ..Facts::default() };
        let may_be_heeded = |earlier| !memo.fate.is_ours() && policy.sampling.may_heed(&news, memo.draw, earlier);
        if verdict.is_chosen() {
            Prospect::Chosen { is_late: verdict.late.is_some() }
        } else if self.kept_until(memo, policy, now).is_none() {
            Prospect::NotKept
        } else if self.is_wanted(key) || memo.to_outbid(now).is_some_and(may_be_heeded) {
            Prospect::Pending
        } else {
            Prospect::Kept(verdict.late.as_ref().map(|_| verdict.reason))
        }
    }
}

impl Part {
    fn has_news(&self) -> bool {
        self.error || !self.passed_tests.is_empty()
    }
}
