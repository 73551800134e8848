//! A destination that is ready for use, with the rules by which it is sent to.

use std::sync::Arc;
use std::time::Duration;

use super::destination::{Sender, SetupError};
use crate::config::{Destination, Exporter, MIB, Retry, Selection};
use crate::redact::Redactor;
use crate::route::schedule::Rules;
use crate::time::{self, DAY};

const LOCAL_RETRY: Retry = Retry {
    initial_interval: Duration::from_secs(1),
    max_interval: Duration::from_secs(10),
    max_elapsed_time: None,
    hold_refused: Duration::ZERO,
};

pub struct Link {
    pub(super) sender: Sender,
    pub(super) redactor: Option<Arc<Redactor>>,
    pub(super) rules: Rules,
    pub(super) max_request_size: usize,
    /// A request with one span may be this large.
    pub(super) max_span_size: usize,
    /// A record is of no use here without every one of its spans.
    pub(super) wants_whole_records: bool,
}

impl Link {
    pub fn new(exporter: &Exporter) -> Result<Self, SetupError> {
        let (rules, max_request_size, sends_any_span) = match &exporter.destination {
            Destination::Otlp(otlp) => {
                // An item's size is an estimate until it is encoded.
                let (timeout, batch_size) = (time::millis(otlp.timeout), otlp.max_request_size / 16 * 15);
                let rules = Rules { retry: otlp.retry.clone(), timeout, batch_size, in_order: false };
                (rules, otlp.max_request_size, otlp.sends_any_span)
            }
            Destination::Debug | Destination::File { .. } => (
                Rules { retry: Some(LOCAL_RETRY), timeout: DAY, batch_size: MIB / 4, in_order: true },
                usize::MAX,
                true,
            ),
        };
        Ok(Self {
            sender: Sender::new(&exporter.destination)?,
            redactor: Redactor::of(exporter).map(Arc::new),
            rules,
            max_request_size,
            max_span_size: if sends_any_span { usize::MAX } else { max_request_size },
            wants_whole_records: exporter.route.records == Selection::Chosen,
        })
    }

    /// Puts an end to retries that would have none.
    pub fn giving_up_after(mut self, patience: Duration) -> Self {
        if let Some(retry) = &mut self.rules.retry {
            retry.max_elapsed_time.get_or_insert(patience);
        }
        self
    }
}
