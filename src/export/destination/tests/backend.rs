//! Real servers on loopback.

use std::convert::Infallible;
use std::future::ready;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_rustls::TlsAcceptor;
use tonic::Status;
use tonic::body::Body;
use tonic::codec::CompressionEncoding::Gzip;
use tonic::codegen::Service;

use crate::config::{ClientTls, Destination, Otlp, Protocol};
use crate::export::destination::Sender;
use crate::export::destination::grpc::RawCodec;

#[derive(Clone)]
pub enum Answer {
    Http(Response<Bytes>),
    /// Given by tonic's server, which also unframes and inflates the request.
    Grpc(Result<Bytes, Status>),
    Never,
}

impl Answer {
    pub fn http(status: u16, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Self {
        let builder = headers.iter().fold(Response::builder(), |builder, (name, value)| builder.header(*name, *value));
        Self::Http(builder.status(status).body(body.into()).unwrap())
    }

    pub fn success(is_grpc: bool) -> Self {
        if is_grpc { Self::Grpc(Ok(Bytes::new())) } else { Self::http(200, &[], "") }
    }
}

pub struct Backend {
    pub address: SocketAddr,
    pub seen: mpsc::UnboundedReceiver<(Parts, Bytes)>,
}

#[derive(Clone)]
struct Handler {
    answer: Answer,
    seen: mpsc::UnboundedSender<(Parts, Bytes)>,
}

/// The largest gRPC message that a backend takes.
pub const GRPC_LIMIT: usize = 200_000;

impl Backend {
    pub async fn start(answer: Answer, tls: Option<Arc<rustls::ServerConfig>>) -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").await.unwrap(), answer, tls)
    }

    pub fn on(listener: TcpListener, answer: Answer, tls: Option<Arc<rustls::ServerConfig>>) -> Self {
        let address = listener.local_addr().unwrap();
        let (sender, seen) = mpsc::unbounded_channel();
        let handler = Handler { answer, seen: sender };
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (handler, tls) = (handler.clone(), tls.clone());
                tokio::spawn(async move {
                    let service = service_fn(|request| handler.clone().handle(request));
                    let server = auto::Builder::new(TokioExecutor::new());
                    match tls {
                        None => server.serve_connection(TokioIo::new(stream), service).await,
                        Some(tls) => {
                            let stream = TlsAcceptor::from(tls).accept(stream).await?;
                            server.serve_connection(TokioIo::new(stream), service).await
                        }
                    }
                });
            }
        });
        Self { address, seen }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

impl Handler {
    async fn handle(self, request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.unwrap().to_bytes();
        match self.answer {
            Answer::Http(response) => {
                let _ = self.seen.send((head, body));
                Ok(response.map(|body| Body::new(Full::new(body))))
            }
            Answer::Grpc(reply) => {
                let request = Request::from_parts(head.clone(), Full::new(body));
                let method = Method(move |message| {
                    let _ = self.seen.send((head.clone(), message));
                    reply.clone()
                });
                let server = tonic::server::Grpc::new(RawCodec).accept_compressed(Gzip).send_compressed(Gzip);
                Ok(server.max_decoding_message_size(GRPC_LIMIT).unary(method, request).await)
            }
            Answer::Never => std::future::pending().await,
        }
    }
}

struct Method<F>(F);

impl<F: Fn(Bytes) -> Result<Bytes, Status>> Service<tonic::Request<Bytes>> for Method<F> {
    type Response = tonic::Response<Bytes>;
    type Error = Status;
    type Future = std::future::Ready<Result<Self::Response, Status>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: tonic::Request<Bytes>) -> Self::Future {
        ready(self.0(request.into_inner()).map(tonic::Response::new))
    }
}

pub fn settings(url: &str, is_grpc: bool) -> Otlp {
    let at = |signal| Some(format!("{url}/v1/{signal}?key=SECRET").parse().unwrap());
    Otlp {
        protocol: if is_grpc {
            Protocol::Grpc { endpoint: url.parse().unwrap() }
        } else {
            Protocol::Http { traces: at("traces"), metrics: at("metrics"), logs: None, json: false }
        },
        headers: Vec::new(),
        gzip: false,
        timeout: Duration::from_secs(60),
        tls: ClientTls::default(),
        retry: None,
        max_request_size: usize::MAX,
    }
}

pub fn sender(otlp: Otlp) -> Sender {
    Sender::new(&Destination::Otlp(Box::new(otlp))).unwrap()
}
