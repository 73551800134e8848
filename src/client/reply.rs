//! What a server answered.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// False if the body was longer than `max_reply`, was cut off, or did not end in time.
    pub is_whole: bool,
    pub trailers: HeaderMap,
}

impl Reply {
    /// The status stands even if the body then fails: sending again what was accepted would duplicate it.
    pub(super) async fn read(response: Response<Incoming>, max_reply: usize, time_left: Duration) -> Self {
        let (head, mut frames) = response.into_parts();
        let (mut body, mut trailers) = (Vec::new(), HeaderMap::new());
        let read_to_end = async {
            let mut length = 0;
            // A long body is still read through, since gRPC's status comes after it.
            while let Some(frame) = frames.frame().await {
                match frame.ok()?.into_data() {
                    Ok(data) => {
                        length += data.len();
                        body.extend_from_slice(&data[..data.len().min(max_reply - body.len())]);
                    }
                    Err(frame) => trailers = frame.into_trailers().unwrap_or_default(),
                }
            }
            Some(length)
        };
        let is_whole = tokio::time::timeout(time_left, read_to_end).await == Ok(Some(body.len()));
        Self { status: head.status, headers: head.headers, body: body.into(), is_whole, trailers }
    }

    /// Such as `HTTP 401 Unauthorized`.
    pub fn status_line(&self) -> String {
        let words = self.status.canonical_reason().map(|words| format!(" {words}"));
        format!("HTTP {}{}", self.status.as_u16(), words.unwrap_or_default())
    }

    pub fn has_type(&self, media_type: &str) -> bool {
        let stated = self.headers.get(CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes).trim_ascii_start();
        stated.get(..media_type.len()).is_some_and(|start| start.eq_ignore_ascii_case(media_type.as_bytes()))
    }

    pub fn retry_after(&self) -> Option<Duration> {
        retry_after(self.headers.get(RETRY_AFTER)?.to_str().ok()?, SystemTime::now())
    }
}

pub(super) fn retry_after(value: &str, now: SystemTime) -> Option<Duration> {
    requested_delay(match value.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
        Err(_) => httpdate::parse_http_date(value.trim()).ok()?.duration_since(now).ok()?,
    })
}

/// A delay that a server asked for, cut to an hour so that one wrong reply cannot stop its client for good.
/// Zero leaves the choice to the back-off.
pub fn requested_delay(delay: Duration) -> Option<Duration> {
    (!delay.is_zero()).then(|| delay.min(Duration::from_secs(3600)))
}
