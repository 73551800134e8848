//! Asks a running service, on its admin port.

use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http::header::AUTHORIZATION;
use http_body_util::{BodyExt, Empty, Limited};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde::de::DeserializeOwned;

use crate::config::{ClientTls, MIB};
use crate::tls::{self, TlsError};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY: usize = 256 * MIB;

#[derive(clap::Args)]
pub struct Remote {
    /// The service's admin address
    #[arg(long, value_name = "URL", default_value = "http://localhost:8888", env = "EVALSIEVE_ADMIN")]
    admin: String,
    /// One of admin.bearer_tokens, if the service has any
    #[arg(long, env = "EVALSIEVE_ADMIN_TOKEN", hide_env_values = true)]
    token: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum RemoteError {
    #[error("--admin is not a URL, or --token holds a character that a header cannot: {0}")]
    Request(#[from] http::Error),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("cannot reach {admin}: {cause}; is evalsieve running there? Give its admin address with --admin")]
    Unreachable { admin: String, cause: String },
    #[error("the service wants one of its admin.bearer_tokens; give it in EVALSIEVE_ADMIN_TOKEN or with --token")]
    Unauthorized,
    #[error("{admin} answered {status}, but not as evalsieve's admin port does; that is 8888 by default")]
    Stranger { admin: String, status: StatusCode },
}

impl Remote {
    /// The reply as it came, and decoded. A 404 can be an answer too.
    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<(String, T), RemoteError> {
        let base = if self.admin.contains("://") { self.admin.clone() } else { format!("http://{}", self.admin) };
        let mut request = http::Request::get(format!("{}{path}", base.trim_end_matches('/')));
        if let Some(token) = &self.token {
            request = request.header(AUTHORIZATION, format!("Bearer {}", token.trim()));
        }
        let request = request.body(Empty::<Bytes>::new())?;
        let tls = if base.starts_with("https:") {
            tls::client_config(&ClientTls::default())
        } else {
            tls::unused_client_config()
        }?;
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().build();
        let exchange = async {
            let (head, body) =
                Client::builder(TokioExecutor::new()).build(connector).request(request).await?.into_parts();
            Ok::<_, Box<dyn std::error::Error + Send + Sync>>((
                head.status,
                Limited::new(body, MAX_REPLY).collect().await?.to_bytes(),
            ))
        };
        let (status, body) =
            tokio::time::timeout(TIMEOUT, exchange).await.unwrap_or_else(|late| Err(late.into())).map_err(|error| {
                let deepest =
                    std::iter::successors(Some(&*error as &dyn std::error::Error), |error| error.source()).last();
                RemoteError::Unreachable {
                    admin: base.clone(),
                    cause: deepest.map(ToString::to_string).unwrap_or_default(),
                }
            })?;
        match serde_json::from_slice(&body) {
            _ if status == StatusCode::UNAUTHORIZED => Err(RemoteError::Unauthorized),
            Ok(decoded) => Ok((String::from_utf8_lossy(&body).into_owned(), decoded)),
            Err(_) => Err(RemoteError::Stranger { admin: base, status }),
        }
    }
}
