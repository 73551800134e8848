//! The receivers: OTLP over gRPC and HTTP, and the routes for costs, decisions and scores.

mod api;
mod body;
mod feedback;
mod grpc;
mod gzip;
mod health;
mod http;
mod refusal;

use std::sync::Arc;

use ::http::{HeaderMap, HeaderName};
use bytes::Bytes;
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTracePartialSuccess, ExportTraceServiceResponse};

use self::refusal::Refusal;
use crate::clock;
use crate::config::{Receivers, Signal};
use crate::engine::Intake;
use crate::logging::warn_seldom;
use crate::otlp::had::HadBy;
use crate::otlp::json::LeftOut;
use crate::otlp::origin::Forwarded;
use crate::otlp::scan::{self, ScanError};
use crate::server::Tokens;
use crate::store::Commits;

pub struct Receiver {
    intake: Intake,
    commits: Commits,
    pub tokens: Tokens,
    forward_headers: Vec<HeaderName>,
}

impl Receiver {
    pub fn new(intake: Intake, commits: Commits, settings: &Receivers) -> Self {
        let receiver =
            Self { intake, commits, tokens: Tokens::default(), forward_headers: settings.forward_headers.clone() };
        receiver.tokens.set(&settings.bearer_tokens);
        receiver
    }

    fn authorize(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        if self.tokens.allow(headers) { Ok(()) } else { Err(Refusal::Unauthenticated) }
    }

    fn forwarded(&self, headers: &HeaderMap) -> Forwarded {
        let values =
            |name| headers.get_all(name).iter().map(move |value| (format!("{name}"), value.as_bytes().to_vec()));
        Arc::new(self.forward_headers.iter().flat_map(values).collect())
    }

    /// Hands a protobuf request to the engine. The reply has the same fields for every signal.
    fn take(
        &self,
        signal: Signal,
        request: &Bytes,
        headers: &HeaderMap,
    ) -> Result<ExportTraceServiceResponse, Refusal> {
        self.take_rest(signal, request, None, headers)
    }

    /// The same, for what remains of a JSON request.
    fn take_rest(
        &self,
        signal: Signal,
        request: &Bytes,
        left_out: Option<LeftOut>,
        headers: &HeaderMap,
    ) -> Result<ExportTraceServiceResponse, Refusal> {
        let (unread, unread_cause) = left_out.map_or((0, None), |it| (it.count, Some(it.first_cause.to_string())));
        let handed_over = headers.get(HadBy::HEADER).and_then(|name| HadBy::named(name.as_bytes()));
        let headers = self.forwarded(headers);
        if signal != Signal::Traces {
            scan::check_outer_layers(request).map_err(ScanError::from)?;
            if let Some(other) = scan::apparent_signal(request).filter(|apparent| *apparent != signal) {
                return Err(Refusal::WrongSignal(other));
            }
            if let Some(had) = handed_over.filter(|_| signal == Signal::Logs) {
                self.intake.take_over_logs(request, &headers, had, clock::now())?;
            } else if self.intake.pass_through(signal, request, &headers, clock::now())?.is_first_dropped {
                let signal = signal.as_str();
                tracing::info!("{signal} are acknowledged and dropped: no exporter has `{signal}` in its `signals`");
            }
            return Ok(self.response(signal, unread, unread_cause));
        }
        let policy = self.intake.policy();
        let mut scanned = scan::scan(request, &headers, &policy.keys)?;
        scanned.request = Some(request);
        scanned.rejected += unread;
        if let Some(had) = handed_over {
            scanned.spans.iter_mut().for_each(|span| span.had = had);
        }
        if let Some(fault) = self.intake.ingest(&scanned, &policy, clock::now())?.bad_report {
            warn_seldom!("a cost on an evaluation span is not counted: {fault}");
        }
        let cause = unread_cause.or(scanned.first_rejection.map(|cause| cause.to_string()));
        Ok(self.response(signal, scanned.rejected, cause))
    }

    fn response(&self, signal: Signal, rejected: u64, first_cause: Option<String>) -> ExportTraceServiceResponse {
        let item = match signal {
            Signal::Traces => "span",
            Signal::Metrics => "metric",
            Signal::Logs => "log record",
        };
        let partial_success = first_cause.map(|cause| {
            self.intake.note_rejected(item, rejected, &cause, clock::now());
            let error_message = match rejected {
                1 => format!("1 {item} was rejected: {cause}"),
                count => format!("{count} {item}s were rejected; of the first, {cause}"),
            };
            warn_seldom!("{error_message}");
            ExportTracePartialSuccess { rejected_spans: rejected as i64, error_message }
        });
        ExportTraceServiceResponse { partial_success }
    }
}
