//! The HTTP client under exporters and sources, so that TLS, proxies, timeouts and limits work alike.

mod dial;
mod pools;
mod reason;
mod reply;
#[cfg(test)]
mod tests;
mod unanswered;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{PROXY_AUTHORIZATION, USER_AGENT};
use http::uri::Scheme;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Uri};
use http_body_util::Full;
use tokio::time::{Instant, timeout};

pub use reply::{Reply, requested_delay};
pub use unanswered::Unanswered;

use self::dial::Way;
use self::pools::Pools;
use self::reason::Secrets;
use crate::config::{ClientTls, Headers, Proxy};
use crate::tls::TlsError;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("tls.server_name_override is neither a host name nor an IP address")]
    ServerName,
    #[error("the value of the header {0} holds a character that a header cannot carry")]
    Header(HeaderName),
}

pub struct Options<'a> {
    /// Sent with every request that has none of the same name.
    pub headers: &'a Headers,
    pub tls: &'a ClientTls,
    pub proxy: Option<&'a Proxy>,
    /// For a whole exchange, connecting included.
    pub timeout: Duration,
    /// How many bytes of a reply's body are kept.
    pub max_reply: usize,
    /// HTTP/2 alone, also without TLS.
    pub is_grpc: bool,
}

/// Talks to one scheme, host and port. Clones share their connections.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    way: Arc<Way>,
    pools: Pools,
    headers: HeaderMap,
    secrets: Secrets,
    timeout: Duration,
    max_reply: usize,
}

impl Client {
    /// Reads the TLS files. Connections are made when they are first needed.
    pub fn new(endpoint: &Uri, options: Options<'_>) -> Result<Self, ClientError> {
        let way = Arc::new(Way::new(endpoint, &options)?);
        let mut headers = HeaderMap::new();
        headers.insert(USER_AGENT, HeaderValue::from_static(concat!("evalsieve/", env!("CARGO_PKG_VERSION"))));
        for (name, value) in options.headers {
            let value = sensitive(value.expose().as_bytes()).ok_or_else(|| ClientError::Header(name.clone()))?;
            headers.insert(name, value);
        }
        // In a tunnel the backend would be shown them.
        if let Some(credentials) = way.proxy_credentials.clone().filter(|_| way.is_relayed()) {
            headers.insert(PROXY_AUTHORIZATION, credentials);
        }
        let (secrets, Options { timeout, max_reply, .. }) = (Secrets::of(endpoint, &options), options);
        Ok(Self(Arc::new(Shared { pools: Pools::new(way.clone()), way, headers, secrets, timeout, max_reply })))
    }

    pub fn timeout(&self) -> Duration {
        self.0.timeout
    }

    /// Sends a request and reads its reply, within the timeout. Redirects are not followed.
    pub async fn exchange(&self, mut request: Request<Bytes>) -> Result<Reply, Unanswered> {
        let Shared { way, pools, headers, .. } = &*self.0;
        for (name, value) in headers {
            request.headers_mut().entry(name).or_insert_with(|| value.clone());
        }
        let (began, limit) = (Instant::now(), self.0.timeout);
        let pool = timeout(limit, pools.next(began)).await.unwrap_or_else(|late| Err(late.into()));
        let pool = pool.map_err(|error| Unanswered::unresolved(way, &error))?;
        let response = match timeout(limit.saturating_sub(began.elapsed()), pool.request(request.map(Full::new))).await
        {
            Ok(response) => response.map_err(|error| Unanswered::broken(way, &error)),
            Err(_) => Err(Unanswered::timed_out(way, limit)),
        };
        match response {
            Ok(response) => Ok(Reply::read(response, self.0.max_reply, limit.saturating_sub(began.elapsed())).await),
            Err(unanswered) => {
                pools.shun(&pool, Instant::now()).await;
                Err(unanswered)
            }
        }
    }

    /// Why the server says that it refused, fit for a log. The server may repeat anything that it was sent, so this
    /// is only for a request that held no prompt. `forwarded` are its headers besides the configured ones.
    pub fn reason(&self, reply: &Reply, forwarded: &[(String, Vec<u8>)]) -> Option<String> {
        self.0.secrets.masked(&reason::stated_in(reply)?, forwarded)
    }
}

pub fn sensitive(value: &[u8]) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_bytes(value).ok()?;
    value.set_sensitive(true);
    Some(value)
}

fn is_tls(uri: &Uri) -> bool {
    uri.scheme() == Some(&Scheme::HTTPS)
}

/// The host and port alone: the rest of a URL may hold credentials.
fn host_and_port(uri: &Uri) -> String {
    let port = uri.port_u16().unwrap_or(if is_tls(uri) { 443 } else { 80 });
    format!("{}:{port}", uri.host().unwrap_or_default())
}
