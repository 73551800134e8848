//! The frozen codec, held against the bytes that the first release wrote: `tests/data/ledger-v1.txt`.

use std::sync::Arc;

use super::ledger;
use super::shared::{CLOSINGS, CauseV1, MemoV1, number};
use crate::engine::tests::rig::{Rig, span};
use crate::name::Name;
use crate::record::Key;
use crate::record::fleet::Note;
use crate::record::memo::{Memo, Second};
use crate::route::fate::{ClosedBy, Fate, Outcome};
use crate::sampling::EvalDecisionReason;
use crate::sampling::account::{CostSource, RecordId};
use crate::sampling::conversation::Conversation;
use crate::sampling::money::Money;
use crate::sampling::pacing::{Demand, Pace};
use crate::sampling::report::{Content, Report};
use crate::sampling::verdict::{Cause, Verdict};

pub const DEMAND: Demand = Demand { slots: [1.0, 2.0], nanos: [3.0, 4.0] };

pub fn memo(outcome: Outcome) -> Memo {
    let fate = Arc::new(Fate { app: Some(Name::new("shop")), outcome });
    Memo {
        key: Key { id: RecordId::of("record"), tenant: 0 },
        at: Second(1_700_000_000),
        draw: 0.125,
        root: [7; 8],
        traits: Default::default(),
        fate,
    }
}

pub fn decided(verdict: Verdict) -> Memo {
    memo(Outcome::Decided { verdict, closed_by: Some(ClosedBy::Idle), ours: true, requests: 1.0 })
}

pub fn chosen() -> Verdict {
    let (reason, rule) = (EvalDecisionReason::Evaluated, Some(Name::new("errors")));
    Verdict {
        reason,
        rate: 0.25,
        configured_rate: Some(0.5),
        rule,
        by_conversation: true,
        cause: None,
        day: 20_000,
        late: None,
    }
}

/// What a replica tells of a record whose every fact is set.
fn part() -> Note {
    let rig = Rig::new(
        "ledger: {url: 'redis://localhost'}
sampling: {sample_rate: 0.5, rules: [{name: r, match: {min_tokens: 5, attributes: {a: b}}, sample_rate: 0.75}]}",
    );
    let stated = span(1, 2, 3).of_record("record", "shop").under_remote_parent().during(4, 9);
    // With no model, which that release did not tell of.
    rig.send([stated.with("gen_ai.operation.name", "chat").with("a", "b").with("gen_ai.usage.input_tokens", 6)]);
    rig.engine.member().unwrap().take_notes().0.pop().unwrap()
}

pub fn pinned(name: &str) -> &'static str {
    let mut lines = include_str!("../../../tests/data/ledger-v1.txt").lines();
    lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap()
}

pub const CAUSES: [Cause; 6] = [
    Cause::Paced,
    Cause::Throttle { of_app: false, limit: 5 },
    Cause::ConversationThrottled,
    Cause::Budget { of_app: true, spent: Money(1), reserved: Money(2), needed: Money(3), limit: Money(4) },
    Cause::ExporterBacklog,
    Cause::LedgerUnavailable,
];
pub const OTHER_OUTCOMES: [Outcome; 3] =
    [Outcome::Outside { awaits_llm: true }, Outcome::Context { chosen: true }, Outcome::Evaluation];
const STATE: Conversation = Conversation { pace: Pace([0.25, 0.5]), highest: [0.75, 1.0], admitted: Some(true) };

pub fn notes() -> Vec<(&'static str, Note)> {
    let report = |content| Note::Report(Report::new(1, Some(RecordId::of("record")), content));
    let cost = |source| report(Content::Cost { amount: Money(2), source });
    vec![
        ("part", part()),
        ("decision", Note::Memo(decided(chosen()))),
        ("posted cost", cost(CostSource::Posted)),
        ("cost on a root", cost(CostSource::EvaluationRoot(3))),
        ("cost on a part", cost(CostSource::EvaluationPart(3))),
        ("score", report(Content::Score { metric: Name::new("tone"), value: 0.5 })),
        ("conversation", Note::Conversation { id: 1, state: STATE }),
    ]
}

#[test]
fn notes_are_written_and_read_as_the_first_release_did() {
    for (name, note) in notes() {
        let (mut bytes, mut read) = (Vec::new(), Vec::new());
        ledger::put_note(&note, &mut bytes);
        assert_eq!(hex::encode(&bytes), pinned(name), "{name}");
        ledger::read_notes(&bytes, &mut read).unwrap();
        assert_eq!(format!("{read:?}"), format!("{:?}", [note]));
    }
}

#[test]
fn so_is_every_variant_and_what_a_row_holds() {
    use ClosedBy::*;
    let closings = [Root, RemoteRoot, Idle, MaxAge, MaxSize, Memory, Shutdown];
    let encodings = [
        ("other outcomes", postcard::to_stdvec(&OTHER_OUTCOMES.map(|outcome| MemoV1::from(&memo(outcome)).outcome))),
        ("reasons", postcard::to_stdvec(&EvalDecisionReason::ALL.map(|reason| reason as u8))),
        ("causes", postcard::to_stdvec(&CAUSES.map(CauseV1::from))),
        ("closings", postcard::to_stdvec(&closings.map(|closed_by| number(&CLOSINGS, closed_by)))),
        ("pace", Ok(ledger::pace(STATE.pace))),
        ("end of a row", Ok(ledger::row_tail(Money(5), DEMAND))),
    ];
    for (name, bytes) in encodings {
        assert_eq!(hex::encode(bytes.unwrap()), pinned(name), "{name}");
    }
}

#[test]
fn a_pace_or_a_demand_that_is_no_number_is_not_taken_over() {
    assert_eq!(ledger::read_pace(&ledger::pace(Pace([f64::NEG_INFINITY, f64::NAN]))), Ok(Pace::FULL));
    let tail = ledger::row_tail(Money(5), Demand { slots: [f64::NAN; 2], nanos: [f64::INFINITY, -1.0] });
    assert_eq!(ledger::take_row_tail(&tail), Ok((Money(5), Demand::default(), &[][..])));
}
