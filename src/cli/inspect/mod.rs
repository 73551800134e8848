//! `evalsieve inspect`.

mod survey;

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

use self::survey::{App, Fact, Survey};
use super::feed::{Feed, Seen};
use super::{Failure, print, printable};
use crate::config::{self, Offline, Settings};
use crate::engine::Engine;

/// What the shipped files have.
const WITHOUT_A_FILE: &str = "records: {match: {any: [{generation: true}, {llm: true, error: true}]}}";
const OTHER_KEYS_SHOWN: usize = 8;

#[derive(clap::Args)]
pub struct Arguments {
    /// The configuration to read it with. Without one, a record is a trace in which a model answered or failed
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    /// Files or folders of OTLP, such as what a `file` exporter with `records: all` wrote
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

#[derive(Serialize)]
struct Findings {
    app: String,
    conventions: Vec<&'static str>,
    records: u64,
    outside: u64,
    llm_traces: u64,
    #[serde(flatten)]
    facts: BTreeMap<Fact, Finding>,
    advice: Vec<String>,
}

#[derive(Serialize)]
struct Finding {
    /// Where most of the traces have it.
    key: Option<String>,
    in_logs: bool,
    traces: u64,
    advice: Option<String>,
}

pub fn run(arguments: &Arguments) -> Result<(), Failure> {
    let configured = match &arguments.config {
        Some(path) => Offline::load(path)?.settings,
        None => config::parse(WITHOUT_A_FILE, Path::new("the defaults"), &|_| None)?.settings,
    };
    let settings = Settings { exporters: Vec::new(), ..configured };
    let (engine, survey) = (Engine::offline(&settings, None), RefCell::new(Survey::new(&settings)));
    let mut feed = Feed::open(&engine, &arguments.paths)?;
    let watch = |seen: Seen<'_>| match seen {
        Seen::Spans(scanned) => survey.borrow_mut().take_spans(scanned),
        Seen::Logs(request) => survey.borrow_mut().take_logs(request),
    };
    feed.run_watched(watch, |_| {
        for (_, ruling) in engine.take_rulings().iter().filter(|(_, ruling)| ruling.fate.late().is_none()) {
            survey.borrow_mut().take_record(ruling.id, ruling.fate.app.as_deref().unwrap_or_default());
        }
        Ok(())
    })?;

    let mut survey = survey.into_inner();
    let all = survey.apps().into_iter().map(|(name, app)| Findings::of(&name, &app, &survey));
    let all: Vec<_> = all.filter(|app| app.records + app.outside + app.llm_traces > 0).collect();
    print(&match &all[..] {
        _ if arguments.json => format!("{:#}", json!({"apps": all})),
        [] => "The input holds no traces but a judge's own.".into(),
        _ => all.iter().map(Findings::text).collect::<Vec<_>>().join("\n\n"),
    })?;
    feed.finish()
}

impl Findings {
    fn of(name: &str, app: &App, survey: &Survey) -> Self {
        let mut advice = Vec::new();
        if name.is_empty() || name.starts_with("unknown_service") {
            advice
                .push("The app has no name of its own: set OTEL_SERVICE_NAME in it, or records.app_attributes.".into());
        }
        if app.traces == 0 {
            let mut keys = Vec::from_iter(&app.other_keys);
            keys.sort_by_key(|(_, spans)| Reverse(**spans));
            let keys: Vec<&str> = keys.iter().take(OTHER_KEYS_SHOWN).map(|(key, _)| key.as_str()).collect();
            advice.push(format!(
                "No span is in a known LLM convention. If the app calls a model, instrument its client, or have \
                 records.match ask for an attribute or span_name in place of `llm`. Its commonest attributes: {}.",
                if keys.is_empty() { "none".into() } else { keys.join(", ") }
            ));
        } else if app.records == 0 && app.outside > 0 {
            advice.push(
                "It has LLM spans, but records.match leaves all of its traces out. If that asks for `generation`, and the \
                 app's model calls are not traced as such, ask for `llm: true`."
                    .into(),
            );
        }
        Self {
            app: name.to_owned(),
            conventions: app.conventions().map(|row| row.name).collect(),
            records: app.records,
            outside: app.outside,
            llm_traces: app.traces,
            facts: Fact::ALL.map(|fact| (fact, Finding::of(fact, app, survey))).into(),
            advice,
        }
    }

    fn text(&self) -> String {
        let name = if self.app.is_empty() { "(no app)".into() } else { printable(&self.app) };
        let conventions = if self.conventions.is_empty() { "none".into() } else { self.conventions.join(", ") };
        let mut text = format!("{name}\n  convention    {conventions}\n  records       {}", self.records);
        let _ = write!(text, "\n  outside       {} trace{}", self.outside, if self.outside == 1 { "" } else { "s" });
        for (fact, finding) in self.facts.iter().filter(|_| self.llm_traces > 0) {
            let _ = write!(text, "\n  {:12}  ", format!("{fact:?}").to_lowercase());
            text += &finding.key.as_ref().map_or("missing".into(), |key| {
                let place = if finding.in_logs { ", in logs" } else { "" };
                format!("{}{place} ({} of {})", printable(key), finding.traces, self.llm_traces)
            });
            text.extend(finding.advice.iter().map(|advice| format!(": {advice}")));
        }
        text.extend(self.advice.iter().map(|advice| format!("\n  {}", printable(advice))));
        text
    }
}

impl Finding {
    fn of(fact: Fact, app: &App, survey: &Survey) -> Self {
        let sources = || app.found.iter().filter(|((found, _), _)| *found == fact);
        let commonest = sources().min_by_key(|(_, traces)| Reverse(**traces)).map(|((_, source), _)| *source);
        let (traces, in_logs) = (sources().map(|(_, traces)| traces).sum(), commonest.is_some_and(|it| it.in_logs));
        let mut switches = app.conventions().map(|row| row.to_get_content).filter(|switch| !switch.is_empty());
        let advice = match fact {
            Fact::Root if traces * 2 < app.traces => Some(
                "a record with no root waits for records.idle. Send the top span too, which an SDK may be filtering \
                 out, or lower records.idle",
            ),
            Fact::Prompt if in_logs => Some("give the evaluator `signals: [traces, logs]`, or `attach_logs: true`"),
            _ if traces > 0 => None,
            Fact::Root => None,
            Fact::Prompt | Fact::Answer => {
                switches.next().or(Some("turn on the capture of content in the app's instrumentation"))
            }
            Fact::Tokens => Some(
                "min_tokens needs them. Set gen_ai.usage.input_tokens and .output_tokens; a stream reports them only \
                 if asked, as by stream_options.include_usage",
            ),
            Fact::Model => Some("set gen_ai.request.model on the call, or name its attribute in scores.by.model"),
            Fact::Version => Some(
                "set OTEL_RESOURCE_ATTRIBUTES=service.version=… in the app, or name its attribute in scores.by.version",
            ),
            Fact::Conversation => Some(
                "`sample_by: conversation` needs it. Set session.id on the spans, or name its attribute in \
                 records.conversation_attributes",
            ),
        };
        Self { key: commonest.map(|source| survey.name_of(source)), in_logs, traces, advice: advice.map(Into::into) }
    }
}
