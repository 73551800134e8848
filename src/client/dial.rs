//! Making one connection: straight to the server, or through a proxy.

use std::future::{Ready, ready};
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderValue, Request, StatusCode, Uri};
use http_body_util::Empty;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tonic::codegen::{BoxFuture, Service, StdError};

use super::{ClientError, Options, host_and_port, is_tls, sensitive};
use crate::tls::{self, Renewed};

/// After this much silence the kernel probes a connection, which keeps it open in a NAT during a long call. HTTP/2's
/// own pings would not do: a stock gRPC server hangs up on more than one in five minutes.
const KEEP_ALIVE: Duration = Duration::from_secs(20);
/// It is divided among a name's addresses, so that a dead one leaves time for the next.
const LONGEST_CONNECT: Duration = Duration::from_secs(10);

/// How one server is reached.
pub struct Way {
    pub endpoint: Uri,
    pub proxy: Option<Uri>,
    pub proxy_credentials: Option<HeaderValue>,
    pub is_grpc: bool,
    pub tls: Renewed<ClientConfig>,
    server_name: Option<ServerName<'static>>,
    proxy_tls: Arc<ClientConfig>,
    connect_timeout: Duration,
}

#[derive(Debug, thiserror::Error)]
#[error("the proxy answered {0}")]
pub struct TunnelRefused(pub StatusCode);

impl Way {
    pub fn new(endpoint: &Uri, options: &Options<'_>) -> Result<Self, ClientError> {
        let (proxy, settings) = (options.proxy, options.tls.clone());
        let tls = if is_tls(endpoint) {
            Renewed::new(settings.files(), move || tls::client_config(&settings).map(Arc::new))
        } else {
            Renewed::new(Vec::new(), || tls::unused_client_config().map(Arc::new))
        };
        let proxy_tls = match proxy {
            Some(proxy) if is_tls(&proxy.url) => tls::proxy_config(options.tls),
            _ => tls::unused_client_config(),
        };
        let credentials = proxy.and_then(|proxy| proxy.credentials.as_ref());
        let server_name = options.tls.server_name_override.clone().map(ServerName::try_from).transpose();
        Ok(Self {
            endpoint: endpoint.clone(),
            proxy: proxy.map(|proxy| proxy.url.clone()),
            proxy_credentials: credentials
                .and_then(|pair| sensitive(format!("Basic {}", STANDARD.encode(pair.expose())).as_bytes())),
            is_grpc: options.is_grpc,
            tls: tls?,
            server_name: server_name.map_err(|_| ClientError::ServerName)?,
            proxy_tls: Arc::new(proxy_tls?),
            connect_timeout: options.timeout.min(LONGEST_CONNECT),
        })
    }

    /// Whom connections go to.
    pub fn first_hop(&self) -> &Uri {
        self.proxy.as_ref().unwrap_or(&self.endpoint)
    }

    /// Whether a proxy reads each request and passes it on. Many allow a tunnel only to port 443.
    pub fn is_relayed(&self) -> bool {
        self.proxy.is_some() && !is_tls(&self.endpoint) && !self.is_grpc
    }

    /// Connects to the first of the first hop's `addresses` that answers.
    pub fn connector(self: &Arc<Self>, addresses: Vec<SocketAddr>, tls: &ClientConfig) -> HttpsConnector<Dialer> {
        let mut tcp = HttpConnector::new_with_resolver(Resolved(addresses));
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(self.connect_timeout));
        tcp.set_keepalive(Some(KEEP_ALIVE));
        tcp.set_keepalive_interval(Some(KEEP_ALIVE));
        let dialer = Dialer { way: self.clone(), tcp };

        let mut https = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
        if let Some(name) = &self.server_name {
            https = https.with_server_name_resolver(FixedServerNameResolver::new(name.clone()));
        }
        if self.is_grpc {
            https.enable_http2().wrap_connector(dialer)
        } else {
            https.enable_all_versions().wrap_connector(dialer)
        }
    }

    async fn tunnel(&self, to_proxy: Box<dyn Duplex>) -> Result<Box<dyn Duplex>, StdError> {
        let target = host_and_port(&self.endpoint);
        let mut request = Request::connect(&target).header(HOST, &target).body(Empty::<Bytes>::new())?;
        request.headers_mut().extend(self.proxy_credentials.clone().map(|value| (PROXY_AUTHORIZATION, value)));
        // Some proxies know `Proxy-Authorization` only as it is usually spelt.
        let handshake = hyper::client::conn::http1::Builder::new().title_case_headers(true).handshake(to_proxy);
        let (mut sender, connection) = handshake.await?;
        tokio::spawn(connection.with_upgrades());
        let response = sender.send_request(request).await?;
        if !response.status().is_success() {
            return Err(TunnelRefused(response.status()).into());
        }
        Ok(Box::new(hyper::upgrade::on(response).await?))
    }
}

/// Stands in for a resolver, with addresses that have been looked up already.
#[derive(Clone)]
struct Resolved(Vec<SocketAddr>);

impl Service<Name> for Resolved {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = io::Error;
    type Future = Ready<io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Name) -> Self::Future {
        ready(Ok(self.0.clone().into_iter()))
    }
}

/// Gives a stream of bytes to the server, on which TLS may then be spoken.
#[derive(Clone)]
pub struct Dialer {
    way: Arc<Way>,
    tcp: HttpConnector<Resolved>,
}

impl Service<Uri> for Dialer {
    type Response = Stream;
    type Error = StdError;
    type Future = BoxFuture<Stream, StdError>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), StdError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        let Self { way, mut tcp } = self.clone();
        Box::pin(async move {
            let bytes: Box<dyn Duplex> = match way.proxy.clone() {
                None => Box::new(tcp.call(way.endpoint.clone()).await?),
                Some(proxy) => {
                    let to_proxy = Box::new(HttpsConnector::from((tcp, way.proxy_tls.clone())).call(proxy).await?);
                    if way.is_relayed() { to_proxy } else { way.tunnel(to_proxy).await? }
                }
            };
            Ok(Stream { bytes, is_relayed: way.is_relayed() })
        })
    }
}

trait Duplex: Read + Write + Send + Unpin {}

impl<T: Read + Write + Send + Unpin> Duplex for T {}

pub struct Stream {
    bytes: Box<dyn Duplex>,
    is_relayed: bool,
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.is_relayed)
    }
}

impl Read for Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.bytes).poll_read(cx, buffer)
    }
}

impl Write for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.bytes).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.bytes).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.bytes.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.bytes).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.bytes).poll_shutdown(cx)
    }
}
