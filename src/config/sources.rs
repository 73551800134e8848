//! The platforms from which scores are read back.

use std::time::Duration;

use super::{ClientTls, Headers, Proxy};

#[derive(Debug, Clone, PartialEq)]
pub struct Source {
    /// As written in the file: `TYPE` or `TYPE/name`.
    pub name: String,
    pub platform: Platform,
    /// The base of the platform's routes.
    pub endpoint: http::Uri,
    pub headers: Headers,
    pub tls: ClientTls,
    pub proxy: Option<Proxy>,
    pub interval: Duration,
    pub timeout: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Platform {
    Mlflow,
    Phoenix,
    Langfuse,
}
