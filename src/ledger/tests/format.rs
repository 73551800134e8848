//! What the script lays out, and under which keys. In a rollout, two releases read each other's.

use super::desk::{Desk, key};
use super::valkey::Valkey;
use crate::clock;
use crate::engine::member::Answer;
use crate::format::ledger::{RowTail, put_memo};
use crate::format::v1::{
    self,
    tests::{DEMAND, chosen, decided},
};
use crate::ledger::protocol::{read_answer, read_row, record_name};
use crate::record::fleet::Claim;
use crate::sampling::money::Money;
use crate::sampling::verdict::Cause;

fn claim() -> Claim {
    Claim { memo: decided(chosen()), ticket: None, give_up: Default::default(), asked_as: None }
}

fn doubles(values: [f64; 3]) -> Vec<u8> {
    values.map(f64::to_be_bytes).concat()
}

#[test]
fn rows_and_answers_are_read_as_the_script_lays_them_out() {
    let row = read_row(&[doubles([9.0, 8.0, 7.0]), v1::ledger::row_tail(Money(5), DEMAND)].concat(), None).unwrap();
    assert_eq!((row.at.0, row.spend.spent.0, row.spend.reserved.0), (9, 8, 7));
    assert_eq!(row.tail, RowTail { unbudgeted: Money(5), demand: DEMAND, ..RowTail::default() });

    let over = Cause::Budget { of_app: true, spent: Money(2), reserved: Money(3), needed: Money(0), limit: Money(4) };
    let answers = [
        (vec![0], chosen()),
        ([vec![1, 0], doubles([4.0; 3])].concat(), chosen().skipped_for(Cause::Throttle { of_app: false, limit: 4 })),
        (vec![2], chosen().skipped_for(Cause::ConversationThrottled)),
        ([vec![3, 1], doubles([4.0, 2.0, 3.0])].concat(), chosen().skipped_for(over)),
    ];
    for (outcome, verdict) in answers {
        let [first, current] = [v1::ledger::put_memo, put_memo].map(|put| {
            let mut bytes = [&2_u64.to_be_bytes()[..], &outcome].concat();
            put(&claim().memo, &mut bytes);
            let answer = read_answer(&bytes, 1, &claim());
            assert!(matches!(answer, Some(Answer::Theirs(memo)) if memo == decided(verdict.clone())));
            bytes
        });
        assert!(current.starts_with(&first));
        assert!((0..first.len()).all(|length| read_answer(&first[..length], 1, &claim()).is_none()));
    }
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn the_script_keeps_a_row_and_an_answer_under_this_versions_keys() {
    let mut desk = Desk::new(Some(Valkey::start()), "{cost_estimate: 3}").await;
    desk.decide("record", "shop").await;
    let (replica, day) = (desk.replicas[1].engine.observer().replica().to_be_bytes(), clock::now().wall.day());
    assert_eq!(hex::encode(record_name(&claim())), v1::tests::pinned("name of a record"));
    let connection = &mut desk.valkey().connection();
    let row =
        redis::cmd("HGET").arg(format!("evalsieve:v1:spend:{day}:all")).arg(&replica).query::<Vec<u8>>(connection);
    assert_eq!(row.unwrap()[8..24], doubles([0.0, 3e9, 0.0])[..16]);
    let answer = redis::cmd("GET")
        .arg([b"evalsieve:v1:record:", &record_name(&claim())[..]].concat())
        .query::<Vec<u8>>(connection);
    assert!(answer.unwrap().starts_with(&[&replica[..], &[0], &key("record").id.0].concat()));
}
