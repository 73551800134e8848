//! The commands that end by themselves.

mod backfill;
mod connect;
mod explain;
mod inspect;
mod replay;
mod validate;

use crate::support::*;

/// OTLP JSON lines, with a request for each list of spans.
fn json_lines(requests: impl IntoIterator<Item = Vec<Span>>) -> String {
    requests.into_iter().map(|spans| format!("{}\n", json!(request(spans)))).collect()
}

impl Ended {
    /// Its output, if it ended with this code.
    #[track_caller]
    pub fn with_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:?}");
        self
    }
}
