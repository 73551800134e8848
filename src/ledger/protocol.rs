//! The bytes that pass between a replica and `round.lua`. They are the ledger's format.

use std::sync::Arc;

use bytes::{Buf, BufMut};
use redis::ScriptInvocation;

use crate::engine::member::Answer;
use crate::format::ledger::RowTail;
use crate::format::{self, v1};
use crate::name::Name;
use crate::record::fleet::Claim;
use crate::record::memo::Memo;
use crate::route::fate::{Fate, Outcome};
use crate::sampling::money::Money;
use crate::sampling::sharing::Contribution;
use crate::sampling::usage::Spend;
use crate::sampling::verdict::Cause;
use crate::time::{DAY, Day, Millis, SECOND, Wall};

/// Part of every key. Releases that share it share one budget, so the bytes under it may only grow at their ends.
pub const FORMAT_VERSION: u32 = 1;

/// Lua's numbers are doubles. Sums of amounts up to this, about a million dollars, stay exact.
const LARGEST_AMOUNT: u64 = 1 << 50;

/// As in the script: how long a new epoch grants nothing, and how long a day's rows last.
pub const GRACE: Millis = 2 * SECOND;
pub const ROWS_LAST: Millis = 2 * DAY;

const STANDS: u8 = 0;
const THROTTLE: u8 = 1;
const CONVERSATION: u8 = 2;
const BUDGET: u8 = 3;
const NOT_SAMPLED: u8 = 4;

/// The epoch, its count of rounds, the server's time, each scope's pace and other rows, and the claims' answers.
/// Rows alternate with their owners. With no answers, the claims must be made again.
pub type Reply = (u64, u64, Millis, Vec<(Vec<u8>, Vec<Vec<u8>>)>, Vec<Vec<u8>>);

/// What the latest reply has shown of the server.
#[derive(Debug, Clone, Copy)]
pub struct Server {
    pub time: Millis,
    /// When it was last found empty or set back, in microseconds.
    pub epoch: u64,
}

impl Server {
    pub fn epoch_began(self) -> Millis {
        self.epoch / 1000
    }
}

pub fn spend_key(prefix: &str, day: Day, scope: Option<&Name>) -> String {
    format!("{prefix}spend:{day}:{}", scope_name(scope))
}

pub fn scope_name(scope: Option<&Name>) -> String {
    scope.map_or_else(|| "all".to_owned(), |app| format!("app:{}", &**app))
}

fn amount(money: Money) -> u64 {
    money.0.min(LARGEST_AMOUNT)
}

/// No throttle is 0, and no budget -1. A row has what its scope's budget counts; its tail has the overrun.
pub fn put_contribution(call: &mut ScriptInvocation<'_>, contribution: &Contribution, unbudgeted: Money) {
    let Contribution { scope, throttle, budget, spend, demand, pace, asked, mix } = contribution.clone();
    let tail = RowTail { unbudgeted, demand, reads_tagged_notes: true, overrun: spend.overrun, asked, mix };
    call.arg(scope_name(scope.as_ref()))
        .arg(throttle.unwrap_or(0))
        .arg(budget.map_or(-1, |budget| amount(budget) as i64))
        .arg(amount(spend.counted(scope.as_ref()).spent))
        .arg(amount(spend.reserved))
        .arg(tail.encode())
        .arg(v1::ledger::pace(pace));
}

/// A row as the script would write it, for a day that is over.
pub fn closed_row(scope: Option<&Name>, spend: Spend, at: Millis) -> Vec<u8> {
    let figures =
        [at, amount(spend.counted(scope).spent), amount(spend.reserved)].map(|figure| (figure as f64).to_be_bytes());
    [figures.concat(), RowTail { reads_tagged_notes: true, overrun: spend.overrun, ..RowTail::default() }.encode()]
        .concat()
}

pub fn record_name(claim: &Claim) -> Vec<u8> {
    [&claim.memo.key.id.0[..], &claim.memo.key.tenant.to_be_bytes()].concat()
}

/// `app` is the place of its app's contribution, or 0 if it asks for no limit.
pub fn put_claim(call: &mut ScriptInvocation<'_>, claim: &Claim, app: usize) {
    let ticket = claim.ticket.as_ref();
    let conversation = ticket.and_then(|ticket| ticket.conversation);
    let flags = [ticket.is_some(), ticket.is_some_and(|ticket| ticket.needs_slot), conversation.is_some()];
    let mut bytes = flags.map(u8::from).to_vec();
    bytes.put_u16(app as u16);
    bytes.put_f64(ticket.map_or(0, |ticket| amount(ticket.reservation)) as f64);
    bytes.put_u64(conversation.unwrap_or(0));
    format::ledger::put_memo(&claim.memo, &mut bytes);
    call.arg(record_name(claim)).arg(bytes);
}

/// An answer is the deciding replica, a code, for a limit its figures, and if it is another replica's, the memo.
pub fn read_answer(mut bytes: &[u8], replica: u64, claim: &Claim) -> Option<Answer> {
    let (decider, code) = (bytes.try_get_u64().ok()?, bytes.try_get_u8().ok()?);
    let cause = match code {
        STANDS | NOT_SAMPLED => None,
        CONVERSATION => Some(Cause::ConversationThrottled),
        THROTTLE | BUDGET => {
            let of_app = bytes.try_get_u8().ok()? == 1;
            let (limit, spent, reserved) = (money(&mut bytes)?, money(&mut bytes)?, money(&mut bytes)?);
            let needed = claim.ticket.as_ref().map_or(Money::ZERO, |ticket| ticket.reservation);
            Some(match code {
                THROTTLE => Cause::Throttle { of_app, limit: limit.0 as u32 },
                _ => Cause::Budget { of_app, spent, reserved, needed, limit },
            })
        }
        _ => return None,
    };
    if decider == replica {
        return Some(cause.map_or(Answer::Stands, Answer::Refused));
    }
    let memo = format::ledger::read_memo(bytes).ok()?;
    let mut fate = Fate::clone(&memo.fate);
    if let (Outcome::Decided { verdict, .. }, Some(cause)) = (&mut fate.outcome, cause) {
        *verdict = verdict.clone().skipped_for(cause);
    }
    Some(Answer::Theirs(Memo { fate: Arc::new(fate), ..memo }))
}

fn money(bytes: &mut &[u8]) -> Option<Money> {
    bytes.try_get_f64().ok().map(|nanos| Money(nanos as u64))
}

/// One replica's part in one scope on one day.
pub struct Row {
    /// When the server wrote it.
    pub at: Wall,
    pub spend: Spend,
    pub tail: RowTail,
}

pub fn read_row(mut bytes: &[u8], scope: Option<&Name>) -> Option<Row> {
    let at = Wall(bytes.try_get_f64().ok()? as Millis);
    let (counted, reserved, tail) = (money(&mut bytes)?, money(&mut bytes)?, RowTail::decode(bytes).ok()?);
    let spent = if scope.is_some() { counted - tail.overrun } else { counted };
    Some(Row { at, spend: Spend { spent, reserved, overrun: tail.overrun }, tail })
}
