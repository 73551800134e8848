//! Made-up users, who press thumbs-down as an app would report it.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use serde_json::json;

use super::apps::Request;
use crate::client::{Client, Options};
use crate::config::ClientTls;

pub const FEEDBACK: &str = "user.feedback";

type Fault = Box<dyn std::error::Error + Send + Sync>;

pub async fn complain(receiver: SocketAddr, requests: &[&Request]) -> Result<(), Fault> {
    let url: http::Uri = format!("http://{receiver}/v1/feedback").parse()?;
    let (headers, tls, timeout) = (&Vec::new(), &ClientTls::default(), Duration::from_secs(30));
    let client = Client::new(&url, Options { headers, tls, proxy: None, timeout, max_reply: 1024, is_grpc: false })?;
    for request in requests {
        let body = json!({"record_id": request.id, "attributes": {FEEDBACK: "down"}}).to_string();
        let reply = client.exchange(http::Request::post(&url).body(Bytes::from(body))?).await?;
        if !reply.status.is_success() {
            return Err(format!("the answer was {}", reply.status).into());
        }
    }
    Ok(())
}
