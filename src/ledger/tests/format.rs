//! The ledger's bytes, held against those in `tests/data/ledger-vN.txt`: in a rollout, two releases read each other's.
//!
//! A change that fails here needs a new `FORMAT_VERSION`. Then `WRITE_LEDGER_FIXTURE=1 cargo test --lib
//! ledger::tests::format` writes that version's file.

use std::path::PathBuf;
use std::sync::Arc;

use super::desk::{Desk, key};
use super::valkey::Valkey;
use crate::engine::fleet::Answer;
use crate::engine::tests::rig::{Rig, span};
use crate::ledger::protocol::{FORMAT_VERSION, encode, read_answer, read_row, record_name};
use crate::name::Name;
use crate::record::Claim;
use crate::record::fate::{ClosedBy, Fate, Memo, Outcome};
use crate::record::note::Note;
use crate::sampling::EvalDecisionReason;
use crate::sampling::account::CostSource;
use crate::sampling::conversation::Conversation;
use crate::sampling::money::Money;
use crate::sampling::pacing::{Demand, Pace};
use crate::sampling::report::{Content, Report};
use crate::sampling::verdict::{Cause, Verdict};

const DEMAND: Demand = Demand { slots: [1.0, 2.0], nanos: [3.0, 4.0] };

fn memo(outcome: Outcome) -> Memo {
    let fate = Arc::new(Fate { app: Some(Name::new("shop")), outcome });
    Memo { key: key("record"), at: 1_700_000_000, draw: 0.125, root: [7; 8], fate }
}

fn decided(verdict: Verdict) -> Memo {
    memo(Outcome::Decided { verdict, closed_by: Some(ClosedBy::Idle), ours: true })
}

fn chosen() -> Verdict {
    let (reason, rule) = (EvalDecisionReason::Evaluated, Some(Name::new("errors")));
    Verdict { reason, rate: 0.25, configured_rate: Some(0.5), rule, by_conversation: true, cause: None, day: 20_000 }
}

fn claim() -> Claim {
    Claim { memo: decided(chosen()), ticket: None, give_up: 0, asked_as: None }
}

/// What a replica tells of a record whose every fact is set.
fn part() -> Note {
    let rig = Rig::new(
        "ledger: {url: 'redis://localhost'}
sampling: {sample_rate: 0.5, rules: [{name: r, match: {min_tokens: 5, attributes: {a: b}}, sample_rate: 0.75}]}",
    );
    let stated = span(1, 2, 3).of_record("record", "shop").under_remote_parent().during(4, 9);
    rig.send([stated.llm().with("a", "b").with("gen_ai.usage.input_tokens", 6)]);
    rig.engine.fleet.take_notes().0.pop().unwrap()
}

fn encodings() -> Vec<(&'static str, Vec<u8>)> {
    use {Cause::*, ClosedBy::*};
    let report = |content| encode(&Note::Report(Report { id: 1, record: Some(key("record").id), content }));
    let cost = |source| report(Content::Cost { amount: Money(2), source });
    let budget = Budget { of_app: true, spent: Money(1), reserved: Money(2), needed: Money(3), limit: Money(4) };
    let throttle = Throttle { of_app: false, limit: 5 };
    let state = Conversation { pace: Pace([0.25, 0.5]), highest: [0.75, 1.0], admitted: Some(true) };
    let others = [Outcome::Outside { awaits_llm: true }, Outcome::Context { chosen: true }, Outcome::Evaluation];
    vec![
        ("part", encode(&part())),
        ("decision", encode(&Note::Memo(decided(chosen())))),
        ("other outcomes", encode(&others)),
        ("reasons", encode(&EvalDecisionReason::ALL)),
        ("causes", encode(&[Paced, throttle, ConversationThrottled, budget, ExporterBacklog, LedgerUnavailable])),
        ("closings", encode(&[Root, RemoteRoot, Idle, MaxAge, MaxSize, Memory, Shutdown])),
        ("posted cost", cost(CostSource::Posted)),
        ("cost on a root", cost(CostSource::EvaluationRoot(3))),
        ("cost on a part", cost(CostSource::EvaluationPart(3))),
        ("score", report(Content::Score { metric: Name::new("tone"), value: 0.5 })),
        ("conversation", encode(&Note::Conversation { id: 1, state })),
        ("pace", encode(&state.pace)),
        ("end of a row", encode(&(Money(5), DEMAND))),
        ("name of a record", record_name(&claim())),
    ]
}

#[test]
fn notes_and_rows_are_encoded_as_this_version_always_has() {
    let path = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(format!("tests/data/ledger-v{FORMAT_VERSION}.txt"));
    let lines = Vec::from_iter(encodings().iter().map(|(name, bytes)| format!("{name}: {}", hex::encode(bytes))));
    if std::env::var_os("WRITE_LEDGER_FIXTURE").is_some() && !path.exists() {
        std::fs::write(&path, lines.join("\n") + "\n").unwrap();
    }
    assert_eq!(lines, Vec::from_iter(std::fs::read_to_string(path).unwrap().lines()));
}

fn doubles(values: [f64; 3]) -> Vec<u8> {
    values.map(f64::to_be_bytes).concat()
}

#[test]
fn rows_and_answers_are_read_as_the_script_lays_them_out() {
    let row = read_row(&[doubles([9.0, 8.0, 7.0]), encode(&(Money(5), DEMAND))].concat()).unwrap();
    assert_eq!((row.at, row.spend.spent.0, row.spend.reserved.0, row.unbudgeted.0, row.demand), (9, 8, 7, 5, DEMAND));

    let over = Cause::Budget { of_app: true, spent: Money(2), reserved: Money(3), needed: Money(0), limit: Money(4) };
    let answers = [
        (vec![0], chosen()),
        ([vec![1, 0], doubles([4.0; 3])].concat(), chosen().skipped_for(Cause::Throttle { of_app: false, limit: 4 })),
        (vec![2], chosen().skipped_for(Cause::ConversationThrottled)),
        ([vec![3, 1], doubles([4.0, 2.0, 3.0])].concat(), chosen().skipped_for(over)),
    ];
    for (outcome, verdict) in answers {
        let bytes = [&2_u64.to_be_bytes()[..], &outcome, &encode(&claim().memo)].concat();
        assert!(matches!(read_answer(&bytes, 1, &claim()), Some(Answer::Theirs(memo)) if memo == decided(verdict)));
        assert!((0..bytes.len()).all(|length| read_answer(&bytes[..length], 1, &claim()).is_none()));
    }
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn the_script_keeps_a_row_and_an_answer_under_this_versions_keys() {
    let mut desk = Desk::new(Some(Valkey::start()), "{cost_estimate: 3}").await;
    desk.decide("record", "shop").await;
    let (replica, day) = (desk.replicas[1].engine.fleet.replica.to_be_bytes(), crate::time::day_of(crate::time::now()));
    let connection = &mut desk.valkey().connection();
    let row =
        redis::cmd("HGET").arg(format!("evalsieve:v1:spend:{day}:all")).arg(&replica).query::<Vec<u8>>(connection);
    assert_eq!(row.unwrap()[8..24], doubles([0.0, 3e9, 0.0])[..16]);
    let answer = redis::cmd("GET")
        .arg([b"evalsieve:v1:record:", &record_name(&claim())[..]].concat())
        .query::<Vec<u8>>(connection);
    assert!(answer.unwrap().starts_with(&[&replica[..], &[0], &key("record").id.0].concat()));
}
