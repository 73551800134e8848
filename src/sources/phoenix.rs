//! Phoenix: the annotations of each trace and of its spans.
//!
//! Its routes want a project and the spans' ids, and a record has neither. So this looks for the trace, first in the
//! project that is named as its app is.

use std::collections::{BTreeSet, HashMap};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::api::{Api, Failure};
use super::{IDS_A_REQUEST, id_from_hex, reading_of};
use crate::clock;
use crate::engine::sourcing::Judgment;
use crate::name::Name;
use crate::otlp::scan::{SpanId, TraceId};
use crate::quality::{Awaited, Reading};
use crate::time::{MINUTE, Millis};

const IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// How many projects are searched at a time for traces that are in none of the likely ones.
const SEARCHED_AT_A_TIME: usize = 10;
/// By this age a trace is taken to have all its spans, so that their prompts need not be fetched again.
const WHOLE_AFTER: Millis = 2 * MINUTE;
/// Each of these is forgotten whole when it passes this many entries.
const REMEMBERED: usize = 100_000;
const HOMES_REMEMBERED: usize = 1000;

#[derive(Default)]
pub struct Projects {
    /// The projects in which each app's traces have been found.
    homes: BTreeSet<(Name, String)>,
    spans: HashMap<TraceId, (String, Vec<SpanId>)>,
    spans_remembered: usize,
    /// Where the last search of the list of projects ended.
    searched: usize,
}

#[derive(Deserialize)]
struct Project {
    id: String,
    name: String,
}

#[derive(Deserialize)]
struct Span {
    context: Context,
}

#[derive(Deserialize)]
struct Context {
    trace_id: String,
    span_id: String,
}

impl Projects {
    pub async fn judgments(&mut self, api: &Api, records: &[Awaited]) -> Result<Vec<Judgment>, Failure> {
        let (mut sought, mut found, mut tried) = (records.to_vec(), Vec::new(), BTreeSet::new());
        let apps = BTreeSet::from_iter(records.iter().map(|record| &record.app));
        let homes = self.homes.iter().filter(|(app, _)| apps.contains(app)).map(|(_, project)| project.clone());
        let named = apps.iter().filter(|app| is_addressable(app)).map(|app| app.to_string());
        let mut is_answered = false;
        for project in Vec::from_iter(homes.chain(named).chain(["default".into()])) {
            if !sought.is_empty() && tried.insert(project.clone()) {
                is_answered |= self.read(api, &project, &mut sought, &mut found).await?;
            }
        }
        if sought.is_empty() {
            return Ok(found);
        }
        // A 404 above may only mean that the traces have yet to arrive. Here it means a wrong endpoint.
        let listed = match api.list::<Project>("/v1/projects", &[]).await {
            Err(Failure::NotFound(_)) if is_answered => Vec::new(),
            listed => listed?,
        };
        let identifiers = listed.into_iter().map(|Project { id, name }| if is_addressable(&name) { name } else { id });
        let others = Vec::from_iter(identifiers.filter(|project| !tried.contains(project)));
        for _ in 0..others.len().min(SEARCHED_AT_A_TIME) {
            if !sought.is_empty() {
                self.searched = (self.searched + 1) % others.len();
                self.read(api, &others[self.searched], &mut sought, &mut found).await?;
            }
        }
        Ok(found)
    }

    /// Reads what one project has, and takes its traces out of `sought`. False if it has none of them.
    async fn read(
        &mut self,
        api: &Api,
        project: &str,
        sought: &mut Vec<Awaited>,
        found: &mut Vec<Judgment>,
    ) -> Result<bool, Failure> {
        let traces = Vec::from_iter(sought.iter().map(|record| record.trace));
        let Some(mut notes) = list::<Value>(api, project, "trace_annotations", "trace_ids", &traces).await? else {
            return Ok(false);
        };
        let mut trace_of = self.spans_in(api, project, sought).await?;
        let here = BTreeSet::from_iter(trace_of.values().copied());
        trace_of.extend(sought.iter().map(|record| (record.root, record.trace)));
        for spans in Vec::from_iter(trace_of.keys().copied()).chunks(2 * IDS_A_REQUEST) {
            notes.extend(list(api, project, "span_annotations", "span_ids", spans).await?.unwrap_or_default());
        }
        notes.sort_by_cached_key(|note| note["created_at"].as_str()?.parse::<jiff::Timestamp>().ok());
        found.extend(notes.iter().filter_map(|note| judgment(note, &trace_of)));

        if self.homes.len() > HOMES_REMEMBERED {
            self.homes.clear();
        }
        let located = sought.extract_if(.., |record| here.contains(&record.trace));
        self.homes.extend(located.map(|record| (record.app, project.to_owned())));
        Ok(true)
    }

    /// The spans that a project has of these records' traces, each with its trace.
    async fn spans_in(
        &mut self,
        api: &Api,
        project: &str,
        records: &[Awaited],
    ) -> Result<HashMap<SpanId, TraceId>, Failure> {
        let traces = || records.iter().map(|record| record.trace);
        let unknown = Vec::from_iter(traces().filter(|trace| !self.spans.contains_key(trace)));
        let mut fetched = HashMap::<TraceId, Vec<SpanId>>::new();
        for Span { context } in list(api, project, "spans", "trace_id", &unknown).await?.unwrap_or_default() {
            if let Some((trace, span)) = id_from_hex(&context.trace_id).zip(id_from_hex(&context.span_id)) {
                fetched.entry(trace).or_default().push(span);
            }
        }
        let known = |trace| self.spans.get(&trace).filter(|(home, _)| home == project).map(|(_, spans)| spans);
        let spans = |trace| fetched.get(&trace).or(known(trace)).into_iter().flatten().map(move |span| (*span, trace));
        let trace_of = traces().flat_map(spans).collect();

        if self.spans_remembered > REMEMBERED {
            (self.spans, self.spans_remembered) = Default::default();
        }
        for record in records.iter().filter(|record| record.at + WHOLE_AFTER < clock::now().wall.0) {
            if let Some(spans) = fetched.remove(&record.trace).filter(|spans| spans.contains(&record.root)) {
                // An entry itself takes as much as a dozen ids.
                self.spans_remembered += 12 + spans.len();
                self.spans.insert(record.trace, (project.to_owned(), spans));
            }
        }
        Ok(trace_of)
    }
}

/// Phoenix takes any other project only by its id.
fn is_addressable(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '?', '#'])
}

/// `None` if there is no such project, or it has none of these ids.
async fn list<T: DeserializeOwned>(
    api: &Api,
    project: &str,
    route: &str,
    key: &str,
    ids: &[impl AsRef<[u8]>],
) -> Result<Option<Vec<T>>, Failure> {
    if ids.is_empty() {
        return Ok(None);
    }
    let path = format!("/v1/projects/{}/{route}", utf8_percent_encode(project, IN_A_PATH));
    let query = Vec::from_iter(ids.iter().map(|id| (key, hex::encode(id))));
    match api.list(&path, &query).await {
        Err(Failure::NotFound(_)) => Ok(None),
        items => items.map(Some),
    }
}

fn judgment(note: &Value, trace_of: &HashMap<SpanId, TraceId>) -> Option<Judgment> {
    let span = note["span_id"].as_str().and_then(id_from_hex);
    let trace = match span {
        Some(span) => *trace_of.get(&span)?,
        None => id_from_hex(note["trace_id"].as_str()?)?,
    };
    // With neither, it is only a remark.
    let value = [&note["result"]["score"], &note["result"]["label"]].into_iter().find(|value| !value.is_null())?;
    Some(Judgment {
        id: note["id"].as_str()?.to_owned(),
        trace,
        span,
        metric: Name::new(note["name"].as_str()?),
        reading: Some(if note["annotator_kind"] == "HUMAN" { Reading::ByAPerson } else { reading_of(value) }),
        usd: None,
    })
}
