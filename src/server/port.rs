//! One configured endpoint, on every address that its host name stands for.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rustls::ServerConfig;
use tokio::net::{TcpListener, lookup_host};
use tokio_rustls::TlsAcceptor;

use super::{Connections, Request, Response};
use crate::config::ServerTls;
use crate::logging::warn_seldom;
use crate::tls::{self, Renewed, TlsError};

#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    #[error("{key}.endpoint: cannot listen on {endpoint}: {cause}{}", hint(cause))]
    Bind { key: &'static str, endpoint: String, cause: io::Error },
    #[error("{key}.tls: {cause}")]
    Tls { key: &'static str, cause: TlsError },
}

fn hint(cause: &io::Error) -> &'static str {
    if cause.kind() == ErrorKind::AddrInUse { "; stop what is using that port, or set another" } else { "" }
}

pub struct Port {
    key: &'static str,
    pub address: SocketAddr,
    listeners: Vec<TcpListener>,
    tls: Option<Arc<Renewed<ServerConfig>>>,
}

impl Port {
    /// `key` is the section of the configuration, for errors.
    pub async fn bind(key: &'static str, endpoint: &str, tls: Option<&ServerTls>) -> Result<Self, ListenError> {
        let renewed = |settings: ServerTls| Renewed::new(settings.files(), move || tls::server_config(&settings));
        let tls = tls.cloned().map(renewed).transpose().map_err(|cause| ListenError::Tls { key, cause })?.map(Arc::new);
        let (address, listeners) =
            listen(endpoint).await.map_err(|cause| ListenError::Bind { key, endpoint: endpoint.to_owned(), cause })?;
        Ok(Self { key, address, listeners, tls })
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Reads the certificate files again, for new connections.
    pub fn renew_certificate(&self) -> Result<(), ListenError> {
        self.tls.as_ref().map_or(Ok(()), |tls| tls.renew()).map_err(|cause| ListenError::Tls { key: self.key, cause })
    }

    pub fn serve<F>(&mut self, connections: &Connections, handle: impl Fn(Request) -> F + Clone + Send + Sync + 'static)
    where
        F: Future<Output = Response> + Send + 'static,
    {
        for listener in self.listeners.drain(..) {
            let (connections, handle) = (connections.clone(), handle.clone());
            let tls = self.tls.clone();
            tokio::spawn(async move {
                while let Some(accepted) = connections.closing.run_until_cancelled(listener.accept()).await {
                    match accepted {
                        Ok((stream, _)) => {
                            let acceptor = tls.as_ref().map(|tls| TlsAcceptor::from(tls.current()));
                            connections.spawn(stream, acceptor, handle.clone()).await;
                        }
                        Err(error) => {
                            warn_seldom!("cannot accept a connection: {error}");
                            tokio::time::sleep(Duration::from_millis(100)).await;
                        }
                    }
                }
            });
        }
    }
}

/// Clients differ in which of `localhost`'s addresses they try, so all are bound, on one port.
async fn listen(endpoint: &str) -> io::Result<(SocketAddr, Vec<TcpListener>)> {
    let mut addresses: Vec<SocketAddr> = lookup_host(endpoint).await?.collect();
    addresses.sort();
    addresses.dedup();
    let (mut first, mut listeners, mut fault) = (None::<SocketAddr>, Vec::new(), ErrorKind::AddrNotAvailable.into());
    for address in addresses {
        match TcpListener::bind((address.ip(), first.unwrap_or(address).port())).await {
            Ok(listener) => {
                first.get_or_insert(listener.local_addr()?);
                listeners.push(listener);
            }
            Err(error) if error.kind() == ErrorKind::AddrInUse && address.port() != 0 => return Err(error),
            // A machine may lack one family of addresses.
            Err(error) => fault = error,
        }
    }
    Ok((first.ok_or(fault)?, listeners))
}
