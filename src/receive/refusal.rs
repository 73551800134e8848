//! Every way a request is refused, and the codes that OTLP gives each.

use std::time::Duration;

use http::StatusCode;
use tonic::Code;
use tonic_types::{ErrorDetails, StatusExt};

use crate::clock;
use crate::config::Signal;
use crate::engine::{Count, Intake, NotTaken};
use crate::logging::warn_seldom;
use crate::otlp::json::JsonError;
use crate::otlp::scan::ScanError;
use crate::store::NotStored;

pub const RETRY_AFTER: Duration = Duration::from_secs(1);

/// No message holds text from the request, so each is safe to log.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("send `authorization: Bearer TOKEN`, with one of receivers.otlp.bearer_tokens")]
    Unauthenticated,
    #[error("{0}")]
    NoSuchRoute(&'static str),
    #[error("this route takes only POST")]
    NotPost,
    #[error("the content type must be application/x-protobuf or application/json")]
    ContentType,
    #[error("the compression must be gzip, zstd, deflate or none")]
    Compression,
    #[error("the request is larger than {limit} bytes, uncompressed; send smaller batches, or raise {key}")]
    TooLarge { limit: usize, key: &'static str },
    #[error("the body came too slowly")]
    Slow,
    #[error("the body was cut off before its end")]
    CutOff,
    #[error("the body cannot be inflated: {0}")]
    Inflate(std::io::Error),
    #[error(
        "the body looks like OTLP {signal}, which belong at /v1/{signal}. An exporter that is given a full URL may post every \
         signal to it: give it the base URL instead, as in OTEL_EXPORTER_OTLP_ENDPOINT=http://HOST:4318",
        signal = .0.as_str()
    )]
    WrongSignal(Signal),
    #[error(transparent)]
    Protobuf(ScanError),
    #[error(transparent)]
    Json(JsonError),
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    NotTaken(#[from] NotTaken),
}

impl From<ScanError> for Refusal {
    fn from(error: ScanError) -> Self {
        if let ScanError::WrongSignal(signal) = error { Self::WrongSignal(signal) } else { Self::Protobuf(error) }
    }
}

impl From<JsonError> for Refusal {
    fn from(error: JsonError) -> Self {
        if let JsonError::WrongSignal(signal) = error { Self::WrongSignal(signal) } else { Self::Json(error) }
    }
}

impl From<NotStored> for Refusal {
    fn from(_: NotStored) -> Self {
        NotTaken::Storage.into()
    }
}

impl Refusal {
    /// Being full is 503, and not 429, which some SDKs do not retry.
    pub fn codes(&self) -> (StatusCode, Code) {
        match self {
            Self::Unauthenticated => (StatusCode::UNAUTHORIZED, Code::Unauthenticated),
            Self::NoSuchRoute(_) => (StatusCode::NOT_FOUND, Code::Unimplemented),
            Self::NotPost => (StatusCode::METHOD_NOT_ALLOWED, Code::Unimplemented),
            Self::ContentType | Self::Compression => (StatusCode::UNSUPPORTED_MEDIA_TYPE, Code::Unimplemented),
            Self::Slow => (StatusCode::REQUEST_TIMEOUT, Code::DeadlineExceeded),
            Self::NotTaken(NotTaken::Full | NotTaken::DiskFull | NotTaken::Storage) => {
                (StatusCode::SERVICE_UNAVAILABLE, Code::Unavailable)
            }
            Self::TooLarge { .. }
            | Self::NotTaken(NotTaken::TooLarge)
            | Self::Protobuf(ScanError::TooManySpans)
            | Self::Json(JsonError::TooLarge { .. }) => (StatusCode::PAYLOAD_TOO_LARGE, Code::ResourceExhausted),
            Self::CutOff
            | Self::Inflate(_)
            | Self::WrongSignal(_)
            | Self::Protobuf(_)
            | Self::Json(_)
            | Self::Invalid(_) => (StatusCode::BAD_REQUEST, Code::InvalidArgument),
        }
    }

    pub fn grpc_status(&self) -> tonic::Status {
        match self.codes().1 {
            Code::Unavailable => {
                let details = ErrorDetails::with_retry_info(Some(RETRY_AFTER));
                tonic::Status::with_error_details(Code::Unavailable, self.to_string(), details)
            }
            code => tonic::Status::new(code, self.to_string()),
        }
    }

    /// Refusals that are mended in the same way have the same word.
    fn cause(&self) -> &'static str {
        match self.codes().0 {
            _ if matches!(self, Self::NotTaken(NotTaken::Storage)) => "storage",
            StatusCode::UNAUTHORIZED => "token",
            StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED => "route",
            StatusCode::REQUEST_TIMEOUT => "slow",
            StatusCode::SERVICE_UNAVAILABLE => "full",
            StatusCode::PAYLOAD_TOO_LARGE => "too_large",
            _ => "invalid",
        }
    }

    /// Senders seldom show what they are told, so the log has it too.
    pub fn note(&self, intake: &Intake) {
        intake.count(Count::RequestsRefused);
        intake.note_refusal(self.cause(), &self.to_string(), clock::now());
        // Each call has a timer of its own, so a stream of bad requests cannot hide that the service is full.
        match self {
            Self::NotTaken(_) => warn_seldom!("a request was refused: {self}"),
            _ => warn_seldom!("a bad request was refused: {self}"),
        }
    }
}
