//! The connection to Valkey or Redis.

use std::path::{Path, PathBuf};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, ClientTlsConfig, RedisError, TlsCertificates};

use crate::config::Ledger;

/// A call that takes longer counts as the ledger being away.
pub const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error("ledger.tls: cannot read {path}: {cause}")]
    Read { path: PathBuf, cause: std::io::Error },
    #[error("ledger: {0}")]
    Server(#[from] RedisError),
    #[error("ledger: a reply cannot be read; does another program use keys under ledger.prefix?")]
    Unreadable,
    #[error(transparent)]
    NotStored(#[from] crate::store::NotStored),
}

fn read(path: &Path) -> Result<Vec<u8>, LedgerError> {
    std::fs::read(path).map_err(|cause| LedgerError::Read { path: path.into(), cause })
}

/// Reads the TLS files, so each new connection has the current ones.
pub fn client(settings: &Ledger) -> Result<Client, LedgerError> {
    let (url, tls) = (settings.url.expose(), &settings.tls);
    crate::tls::install_provider();
    if *tls == Default::default() {
        return Ok(Client::open(url)?);
    }
    let identity = |(cert, key): &(PathBuf, PathBuf)| {
        Ok::<_, LedgerError>(ClientTlsConfig { client_cert: read(cert)?, client_key: read(key)? })
    };
    let certificates = TlsCertificates {
        client_tls: tls.identity.as_ref().map(identity).transpose()?,
        root_cert: tls.ca_file.as_deref().map(read).transpose()?,
    };
    Ok(Client::build_with_tls(url, certificates)?)
}

pub async fn connect(settings: &Ledger) -> Result<MultiplexedConnection, LedgerError> {
    let config = AsyncConnectionConfig::new().set_connection_timeout(Some(TIMEOUT)).set_response_timeout(Some(TIMEOUT));
    Ok(client(settings)?.get_multiplexed_async_connection_with_config(&config).await?)
}
