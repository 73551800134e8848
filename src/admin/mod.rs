//! The admin port: probes, metrics, the status, explanations and the page.

pub mod metrics;
mod page;
mod scores;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use http::header::{ALLOW, CACHE_CONTROL, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Method, StatusCode, Uri};
use serde_json::json;

use self::metrics::Metrics;
use crate::clock;
use crate::engine::Observer;
use crate::engine::explain::State;
use crate::engine::status::Status;
use crate::server::{Request, Response, Tokens, json_reply, reply};
use crate::store::Commits;

const TEXT: &str = "text/plain; charset=utf-8";

pub struct Admin {
    observer: Observer,
    commits: Commits,
    receivers: BTreeMap<String, String>,
    pub metrics: Metrics,
    pub tokens: Tokens,
    pub senders_need_token: AtomicBool,
    pub ready: AtomicBool,
}

fn error(status: StatusCode, message: &str) -> Response {
    json_reply(status, &json!({"message": message}))
}

impl Admin {
    pub fn new(observer: Observer, commits: Commits, receivers: BTreeMap<String, String>, metrics: Metrics) -> Self {
        let (tokens, senders_need_token, ready) = Default::default();
        Self { observer, commits, receivers, metrics, tokens, senders_need_token, ready }
    }

    pub async fn answer(self: Arc<Self>, request: Request) -> Response {
        let mut response = self.route(&request).await;
        let extra = match response.status() {
            StatusCode::UNAUTHORIZED => {
                &[(WWW_AUTHENTICATE, "Bearer"), (WWW_AUTHENTICATE, "Basic realm=\"evalsieve\"")][..]
            }
            StatusCode::METHOD_NOT_ALLOWED => &[(ALLOW, "GET, HEAD")],
            _ => &[(CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")],
        };
        for (name, value) in extra {
            response.headers_mut().append(name, HeaderValue::from_static(value));
        }
        response
    }

    async fn route(&self, request: &Request) -> Response {
        let (path, headers) = (request.uri().path(), request.headers());
        match path {
            _ if ![Method::GET, Method::HEAD].contains(request.method()) => error(
                StatusCode::METHOD_NOT_ALLOWED,
                "the admin port takes only GET; spans, costs and scores go to the HTTP receiver, by default on port 4318",
            ),
            "/healthz" => reply(StatusCode::OK, TEXT, "ok\n"),
            "/readyz" if self.ready.load(Relaxed) => reply(StatusCode::OK, TEXT, "ready\n"),
            "/readyz" => reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, "not taking requests\n"),
            _ if !self.tokens.allow(headers) && !self.tokens.allow_as_password(headers) => match path {
"/" => page::login(),
_ => error(StatusCode::UNAUTHORIZED, "send `authorization: Bearer TOKEN`, with one of admin.bearer_tokens"),
},
            "/metrics" => reply(StatusCode::OK, prometheus::TEXT_FORMAT, self.metrics.text()),
            "/v1/status" => self.once_stored(json_reply(StatusCode::OK, &self.status())).await,
            "/v1/scores" => self.once_stored(self.scores(request.uri()).await).await,
            _ => match path.strip_prefix("/v1/decisions/").filter(|id| !id.is_empty()) {
                Some(id) => self.once_stored(self.explain(id, request.uri())).await,
                None => page::serve(path).unwrap_or_else(|| {
                    error(
                        StatusCode::NOT_FOUND,
                        "the routes here are /, /v1/status, /v1/scores, /v1/decisions/ID, /metrics, /healthz and /readyz",
                    )
                }),
            },
        }
    }

    fn status(&self) -> Status {
        let (receivers, senders_need_token) = (self.receivers.clone(), self.senders_need_token.load(Relaxed));
        Status { receivers, senders_need_token, ..self.observer.status(clock::now()) }
    }

    /// What has been shown must not be taken back by a crash. A failing disk is itself shown, at once.
    async fn once_stored(&self, response: Response) -> Response {
        let _ = self.commits.barrier().await;
        response
    }

    async fn scores(&self, uri: &Uri) -> Response {
        match scores::answer(&self.observer.historian(), uri.query().unwrap_or_default(), clock::now()).await {
            Ok(json) => reply(StatusCode::OK, "application/json", json),
            Err(mistake) => error(StatusCode::BAD_REQUEST, &mistake.to_string()),
        }
    }

    fn explain(&self, id: &str, uri: &Uri) -> Response {
        let id = percent_encoding::percent_decode_str(id).decode_utf8_lossy();
        let mut query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        let app = query.find(|(key, app)| key == "app" && !app.is_empty()).map(|(_, app)| app);
        let about = self.observer.explain(&id, app.as_deref(), clock::now());
        json_reply(if about.state == State::Unknown { StatusCode::NOT_FOUND } else { StatusCode::OK }, &about)
    }
}
