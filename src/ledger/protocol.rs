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
use crate::sampling::figures::Contribution;
use crate::sampling::money::Money;
use crate::sampling::usage::Spend;
use crate::sampling::verdict::Cause;
use crate::time::{Millis, Wall};

/// Part of every key. Releases that share it share one budget, so the bytes under it may only grow at their ends.
pub const FORMAT_VERSION: u32 = 1;

/// Lua's numbers are doubles. Sums of amounts up to this, about a million dollars, stay exact.
const LARGEST_AMOUNT: u64 = 1 << 50;

const STANDS: u8 = 0;
const THROTTLE: u8 = 1;
const CONVERSATION: u8 = 2;
const BUDGET: u8 = 3;
const NOT_SAMPLED: u8 = 4;

/// The epoch, its count of rounds, the server's time, each scope's pace and other rows, and the claims' answers.
/// Rows alternate with their owners. With no answers, the claims must be made again.
pub type Reply = (u64, u64, Millis, Vec<(Vec<u8>, Vec<Vec<u8>>)>, Vec<Vec<u8>>);

pub fn scope_name(scope: Option<&Name>) -> String {
    scope.map_or_else(|| "all".to_owned(), |app| format!("app:{}", &**app))
}

fn amount(money: Money) -> u64 {
    money.0.min(LARGEST_AMOUNT)
}

/// No limit is 0.
pub fn put_contribution(call: &mut ScriptInvocation<'_>, contribution: &Contribution, unbudgeted: Money) {
    call.arg(scope_name(contribution.scope.as_ref()))
        .arg(contribution.limits.throttle.unwrap_or(0))
        .arg(contribution.limits.budget.map_or(0, amount))
        .arg(amount(contribution.spend.spent))
        .arg(amount(contribution.spend.reserved))
        .arg(RowTail { unbudgeted, demand: contribution.demand, reads_tagged_notes: true }.encode())
        .arg(v1::ledger::pace(contribution.pace));
}

pub fn record_name(claim: &Claim) -> Vec<u8> {
    [&claim.memo.key.id.0[..], &claim.memo.key.tenant.to_be_bytes()].concat()
}

/// `app` is the place of its app's contribution, or 0 if the app has no limits of its own.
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

/// One replica's part in one scope today.
pub struct Row {
    /// When the server wrote it.
    pub at: Wall,
    pub spend: Spend,
    pub tail: RowTail,
}

pub fn read_row(mut bytes: &[u8]) -> Option<Row> {
    let at = Wall(bytes.try_get_f64().ok()? as Millis);
    let spend = Spend { spent: money(&mut bytes)?, reserved: money(&mut bytes)? };
    Some(Row { at, spend, tail: RowTail::decode(bytes).ok()? })
}
