//! Whether a server is fit to be the ledger.

use redis::aio::MultiplexedConnection;
use redis::{ErrorKind, InfoDict};

use super::LedgerError;
use super::client::connect;
use crate::config::Ledger;

/// A warning, unless the server never evicts or will not say.
pub async fn eviction(connection: &mut MultiplexedConnection) -> Option<String> {
    // Hosted servers mostly forbid CONFIG, but not INFO.
    let memory: InfoDict = redis::cmd("INFO").arg("memory").query_async(connection).await.ok()?;
    let policy = memory.get::<String>("maxmemory_policy").filter(|policy| policy != "noeviction")?;
    Some(format!(
        "the ledger may evict keys, since its maxmemory-policy is {}; it could then forget today's spend or a \
         decision, so set that to noeviction",
        policy.escape_debug()
    ))
}

/// Tries what a replica needs, and leaves no key behind. Gives any warning, or what to mend.
pub async fn probe(settings: &Ledger) -> Result<Option<String>, String> {
    let attempt = async {
        let mut connection = connect(settings).await?;
        // A replica refuses even a write that changes nothing, and a cluster keys that lie apart.
        let mut script = redis::cmd("EVAL");
        script.arg("return redis.call('PEXPIRE', KEYS[1], 1)").arg(2);
        script.arg(["a", "b"].map(|key| format!("{}:probe:{key}", settings.prefix)).as_slice());
        script.exec_async(&mut connection).await?;
        Ok(eviction(&mut connection).await)
    };
    attempt.await.map_err(|error| match error {
        LedgerError::Server(error) => {
            format!("{error}{}", remedy(&error).map(|it| format!("; {it}")).unwrap_or_default())
        }
        other => other.to_string(),
    })
}

fn remedy(error: &redis::RedisError) -> Option<&'static str> {
    Some(match error.code() {
        Some("NOAUTH" | "WRONGPASS") => "check ledger.password, and the user in ledger.url",
        Some("NOPERM") => "its user must be allowed scripts, and every key under ledger.prefix",
        Some("READONLY") => "give the address of the primary",
        Some("CROSSSLOT" | "MOVED" | "CLUSTERDOWN") => "cluster mode is not supported; use a single primary",
        _ if error.kind() == ErrorKind::AuthenticationFailed => "check ledger.password, and the user in ledger.url",
        _ if error.is_io_error() => "check the host and port in ledger.url, and whether it needs rediss:// for TLS",
        _ => return None,
    })
}
