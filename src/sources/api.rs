//! Calls to a platform's JSON API: rate limits, pages, and what a refusal means.

use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::form_urlencoded::Serializer;

use crate::client::{Client, ClientError, Options, Reply};
use crate::clock;
use crate::config::Source;
use crate::engine::sourcing::{Inquirer, SourceStatus};

/// How often one request waits out a rate limit, and for how long, before the source counts as failing.
const RATE_LIMITS_WAITED_OUT: u32 = 6;
const LONGEST_QUIET_WAIT: Duration = Duration::from_secs(90);
/// The most that Langfuse allows.
const PAGE: usize = 100;
/// So that a cursor which never ends cannot fill the memory.
const MAX_ITEMS: usize = 20_000;

/// Each is one line that is safe to log: it never quotes a reply.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// No other request would fare better. `after` is the delay that the platform asked for.
    #[error("{cause}")]
    Endpoint { cause: String, after: Option<Duration> },
    #[error("HTTP 404 Not Found for {0}; check that the endpoint is the platform's base URL, and its version")]
    NotFound(String),
    /// A request about fewer records may pass.
    #[error("{0}")]
    Request(String),
    #[error("a reply was cut off, or too large; raise `timeout` or memory_limit_mib")]
    TooLarge,
}

pub struct Api {
    client: Client,
    base: String,
    /// `None` for a single probe, which counts nothing and waits for nothing.
    inquirer: Option<Inquirer>,
}

/// Phoenix has the cursor beside the data, and Langfuse under `meta`.
#[derive(Deserialize)]
struct Page<T> {
    data: Vec<T>,
    next_cursor: Option<String>,
    meta: Option<Meta>,
}

#[derive(Deserialize)]
struct Meta {
    cursor: Option<String>,
}

impl Api {
    pub fn new(source: &Source, max_reply: usize) -> Result<Self, ClientError> {
        let Source { endpoint, headers, tls, proxy, timeout, .. } = source;
        let options = Options { headers, tls, proxy: proxy.as_ref(), timeout: *timeout, max_reply, is_grpc: false };
        let base = endpoint.to_string().trim_end_matches('/').to_owned();
        Ok(Self { client: Client::new(endpoint, options)?, base, inquirer: None })
    }

    pub fn reporting_to(self, inquirer: Inquirer) -> Self {
        inquirer.status(|status| status.waiting_since_ms = None);
        Self { inquirer: Some(inquirer), ..self }
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &Value) -> Result<T, Failure> {
        self.call(Method::POST, path, "", body.to_string().into()).await
    }

    /// The items of every page.
    pub async fn list<T: DeserializeOwned>(&self, path: &str, query: &[(&str, String)]) -> Result<Vec<T>, Failure> {
        let (mut items, mut limit, mut cursor) = (Vec::new(), PAGE, None::<String>);
        for _ in 0..MAX_ITEMS {
            let query = Serializer::new(String::new())
                .extend_pairs(query)
                .append_pair("limit", &limit.to_string())
                .extend_pairs(cursor.iter().map(|cursor| ("cursor", cursor)))
                .finish();
            let page: Page<T> = match self.call(Method::GET, path, &query, Bytes::new()).await {
                Err(Failure::TooLarge) if limit > 1 => {
                    limit = limit.div_ceil(8);
                    continue;
                }
                page => page?,
            };
            items.extend(page.data);
            let next = page.next_cursor.or(page.meta.and_then(|meta| meta.cursor)).filter(|next| !next.is_empty());
            if next.is_none() {
                return Ok(items);
            }
            if next == cursor || items.len() > MAX_ITEMS {
                break;
            }
            cursor = next;
        }
        Err(Failure::Request(format!("the pages of {path} do not end; check the platform's version")))
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        query: &str,
        body: Bytes,
    ) -> Result<T, Failure> {
        let uri = format!("{}{path}{}{query}", self.base, if query.is_empty() { "" } else { "?" });
        let request = Request::builder().method(method).uri(uri).header(ACCEPT, "application/json");
        let request = if body.is_empty() { request } else { request.header(CONTENT_TYPE, "application/json") };
        let request =
            request.body(body).map_err(|error| Failure::Request(format!("cannot ask for {path}: {error}")))?;
        let reply = self.exchange(&request).await?;
        if !reply.status.is_success() {
            return Err(refusal(&reply, path));
        }
        if !reply.is_whole {
            return Err(Failure::TooLarge);
        }
        serde_json::from_slice(&reply.body).map_err(|error| match error.is_data() {
            true => Failure::Request(format!("the reply to {path} has an unknown form; check the platform's version")),
            false => Failure::Endpoint {
                cause: format!("the reply to {path} is not JSON; check that the endpoint is the platform's base URL"),
                after: None,
            },
        })
    }

    async fn exchange(&self, request: &Request<Bytes>) -> Result<Reply, Failure> {
        let mut waits = 0..if self.inquirer.is_some() { RATE_LIMITS_WAITED_OUT } else { 0 };
        loop {
            self.note(|status| status.waiting_since_ms = Some(clock::now().wall.0));
            let reply = match self.client.exchange(request.clone()).await {
                // A server may close an idle connection just as it is used again, as MLflow's does after five seconds.
                Err(unanswered) if !unanswered.is_timeout => self.client.exchange(request.clone()).await,
                reply => reply,
            };
            let is_limited = reply.as_ref().is_ok_and(|reply| reply.status == StatusCode::TOO_MANY_REQUESTS);
            self.note(|status| {
                status.waiting_since_ms = None;
                status.requests += 1;
                status.rate_limited += u64::from(is_limited);
            });
            let reply = reply.map_err(|error| Failure::Endpoint { cause: error.to_string(), after: None })?;
            let wait = waits.next().map(|waited| reply.retry_after().unwrap_or(Duration::from_secs(1 << waited)));
            match wait.filter(|wait| is_limited && *wait <= LONGEST_QUIET_WAIT) {
                Some(wait) => tokio::time::sleep(wait).await,
                None => return Ok(reply),
            }
        }
    }

    fn note(&self, edit: impl FnOnce(&mut SourceStatus)) {
        if let Some(inquirer) = &self.inquirer {
            inquirer.status(edit);
        }
    }
}

fn refusal(reply: &Reply, path: &str) -> Failure {
    let status = reply.status_line();
    let hint = match reply.status.as_u16() {
        404 => return Failure::NotFound(path.to_owned()),
        400 | 413 | 414 | 422 | 431 | 500 => {
            return Failure::Request(format!("{status} for {path}; see the platform's own log"));
        }
        300..=399 => "redirects are not followed, so set the endpoint to the final URL",
        401 => "check the credentials in `headers`",
        403 => "check the credentials in `headers`, and that the platform and any proxy allow this host name",
        407 => "check the user and password in proxy_url",
        429 => "the platform limits the rate; if this lasts, raise `interval`",
        501.. => "the platform is down or overloaded",
        _ => "check that the endpoint is the platform's base URL, and its version",
    };
    Failure::Endpoint { cause: format!("{status}; {hint}"), after: reply.retry_after() }
}
