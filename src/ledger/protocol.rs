//! The bytes that pass between a replica and `round.lua`. They are the ledger's format.

use std::sync::Arc;

use bytes::{Buf, BufMut};
use redis::ScriptInvocation;

use crate::engine::fleet::Answer;
use crate::name::Name;
use crate::record::Claim;
use crate::record::fate::{Fate, Memo, Outcome};
use crate::sampling::figures::Share;
use crate::sampling::money::Money;
use crate::sampling::pacing::Demand;
use crate::sampling::tally::Spend;
use crate::sampling::verdict::Cause;
use crate::time::Millis;

/// Part of every key, so that replicas of different formats never read each other's.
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

pub fn encode(value: &impl serde::Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("the ledger's types encode")
}

/// No limit is 0.
pub fn put_share(call: &mut ScriptInvocation<'_>, share: &Share, unbudgeted: Money) {
    call.arg(scope_name(share.scope.as_ref()))
        .arg(share.limits.throttle.unwrap_or(0))
        .arg(share.limits.budget.map_or(0, amount))
        .arg(amount(share.spend.spent))
        .arg(amount(share.spend.reserved))
        .arg(encode(&(unbudgeted, share.demand)))
        .arg(encode(&share.pace));
}

pub fn record_name(claim: &Claim) -> Vec<u8> {
    [&claim.memo.key.id.0[..], &claim.memo.key.tenant.to_be_bytes()].concat()
}

/// `app` is the place of its app's share, or 0 if the app has no limits of its own.
pub fn put_claim(call: &mut ScriptInvocation<'_>, claim: &Claim, app: usize) {
    let ticket = claim.ticket.as_ref();
    let conversation = ticket.and_then(|ticket| ticket.conversation);
    let flags = [ticket.is_some(), ticket.is_some_and(|ticket| ticket.needs_slot), conversation.is_some()];
    let mut bytes = flags.map(u8::from).to_vec();
    bytes.put_u16(app as u16);
    bytes.put_f64(ticket.map_or(0, |ticket| amount(ticket.reservation)) as f64);
    bytes.put_u64(conversation.unwrap_or(0));
    bytes.extend(encode(&claim.memo));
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
    let memo: Memo = postcard::from_bytes(bytes).ok()?;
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
    pub at: Millis,
    pub spend: Spend,
    pub unbudgeted: Money,
    pub demand: Demand,
}

pub fn read_row(mut bytes: &[u8]) -> Option<Row> {
    let at = bytes.try_get_f64().ok()? as Millis;
    let spend = Spend { spent: money(&mut bytes)?, reserved: money(&mut bytes)? };
    let (unbudgeted, demand) = postcard::from_bytes(bytes).ok()?;
    Some(Row { at, spend, unbudgeted, demand })
}
