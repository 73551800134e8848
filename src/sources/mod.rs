//! Reads back from a platform what its judge made of the chosen records.
//!
//! `schedule` says which records to ask about, `poller` asks, and each platform's file turns its replies into judgments.

mod api;
mod langfuse;
mod mlflow;
mod phoenix;
mod poller;
mod schedule;

use serde_json::Value;

use self::api::{Api, Failure};
use crate::clock;
use crate::config::{MIB, Platform, Source};
use crate::engine::sourcing::Judgment;
use crate::name::Name;
use crate::quality::{Awaited, Reading};
use crate::sampling::account::RecordId;

pub use poller::Poller;

/// Ids travel in query strings, which servers and proxies keep to 8 KiB.
const IDS_A_REQUEST: usize = 100;

/// The one interface to the platforms.
enum Reader {
    Mlflow,
    Phoenix(phoenix::Projects),
    Langfuse,
}

impl Reader {
    fn new(platform: Platform) -> Self {
        match platform {
            Platform::Mlflow => Self::Mlflow,
            Platform::Phoenix => Self::Phoenix(phoenix::Projects::default()),
            Platform::Langfuse => Self::Langfuse,
        }
    }

    fn platform(&self) -> &'static str {
        match self {
            Self::Mlflow => "mlflow",
            Self::Phoenix(_) => "phoenix",
            Self::Langfuse => "langfuse",
        }
    }

    /// All that the platform holds about these records' traces, the oldest first.
    async fn judgments(&mut self, api: &Api, records: &[Awaited]) -> Result<Vec<Judgment>, Failure> {
        match self {
            Self::Mlflow => mlflow::judgments(api, records).await,
            Self::Phoenix(projects) => projects.judgments(api, records).await,
            Self::Langfuse => langfuse::judgments(api, records).await,
        }
    }

    /// Asks about a record that does not exist, which tries the address, the credentials and the routes.
    async fn probe(&mut self, api: &Api) -> Result<(), Failure> {
        let (trace, app, at) = ([0xff; 16], Name::new("default"), clock::now().wall.0);
        let record = Awaited { id: RecordId(trace), tenant: 0, trace, root: [0xff; 8], app, at, is_answered: false };
        self.judgments(api, &[record]).await.map(drop)
    }
}

/// For `validate --connect`: what is wrong, and how to mend it.
pub async fn probe(source: &Source) -> Result<(), String> {
    let api = Api::new(source, MIB).map_err(|error| error.to_string())?;
    Reader::new(source.platform).probe(&api).await.map_err(|failure| failure.to_string())
}

fn id_from_hex<const N: usize>(text: &str) -> Option<[u8; N]> {
    let mut id = [0; N];
    hex::decode_to_slice(text, &mut id).ok().map(|()| id)
}

fn reading_of(value: &Value) -> Reading {
    match value {
        Value::Bool(flag) => Reading::Number(f64::from(*flag)),
        Value::Number(number) => number.as_f64().map_or(Reading::Unreadable, Reading::Number),
        Value::String(word) => Reading::Label(Name::new(word)),
        Value::Null => Reading::Failed,
        Value::Array(_) | Value::Object(_) => Reading::Unreadable,
    }
}
