//! `evalsieve replay`.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use comfy_table::{CellAlignment, Table, presets};
use serde::Serialize;
use serde_json::json;

use super::feed::Feed;
use super::{Failure, print, printable};
use crate::config::{Offline, Settings};
use crate::engine::Engine;
use crate::engine::status::{Decided, Reasons, reasons};
use crate::sampling::book::{MAX_APPS, OTHER_APPS};
use crate::sampling::money::Money;
use crate::sampling::{Counters, EvalDecisionReason};
use crate::time::{self, HOUR, Millis};

#[derive(clap::Args)]
pub struct Arguments {
    /// The configuration to try. Its receivers, exporters, storage and ledger are not used
    #[arg(short, long, value_name = "FILE")]
    config: PathBuf,
    /// Print only a JSON line for each record
    #[arg(long, conflicts_with = "json")]
    decisions: bool,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
    /// Files or folders of OTLP, oldest first: JSON lines, JSON requests or a protobuf request, compressed or not
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

#[derive(Default)]
struct Summary {
    total: Counters,
    apps: BTreeMap<String, Counters>,
    hours: BTreeMap<Millis, Counters>,
}

#[derive(Serialize)]
struct Line {
    records: u64,
    decisions: Reasons,
    /// `None` with no `cost_estimate`.
    spent_usd: Option<f64>,
    #[serde(skip)]
    spent: Option<Money>,
}

pub fn run(arguments: &Arguments) -> Result<(), Failure> {
    let settings = Settings { exporters: Vec::new(), ..Offline::load(&arguments.config)?.settings };
    let (engine, price) = (Engine::offline(&settings, None), settings.sampling.cost_estimate);
    if price.is_none() && settings.sampling.has_budget() {
        eprintln!(
            "warning: replay prices records at sampling.cost_estimate, which is not set, so the budget limits nothing"
        );
    }
    let (mut summary, mut out) = (Summary::default(), BufWriter::new(std::io::stdout()));
    let mut feed = Feed::open(&engine, &arguments.paths)?;
    feed.run(|_| {
        for decided in engine.take_rulings().iter().filter_map(|(at, decision)| Decided::of(*at, decision)) {
            if arguments.decisions {
                writeln!(out, "{}", json!(decided))?;
            } else {
                summary.add(decided);
            }
        }
        Ok(())
    })?;
    out.flush()?;
    if !arguments.decisions {
        print(&if arguments.json { summary.json(price) } else { summary.tables(price) })?;
    }
    feed.finish()
}

impl Line {
    fn of(counters: &Counters, price: Option<Money>) -> Self {
        let decisions = reasons([counters].into_iter());
        let chosen: u64 = decisions.iter().filter(|(reason, _)| reason.is_chosen()).map(|(_, count)| count).sum();
        let spent = price.map(|price| Money(price.0.saturating_mul(chosen)));
        Self { records: decisions.values().sum(), decisions, spent_usd: spent.map(Money::usd), spent }
    }

    fn cells(&self, label: String) -> Vec<String> {
        let counts = [&self.records].into_iter().chain(self.decisions.values()).map(u64::to_string);
        [label].into_iter().chain(counts).chain([self.spent.map_or("-".into(), |spent| spent.to_string())]).collect()
    }
}

impl Summary {
    fn add(&mut self, Decided { app, at_ms, eval_decision_reason: reason, .. }: Decided) {
        let app = Some(app.unwrap_or_default()).filter(|app| self.apps.len() < MAX_APPS || self.apps.contains_key(app));
        self.total.add(reason, 1);
        self.apps.entry(app.unwrap_or_else(|| OTHER_APPS.into())).or_default().add(reason, 1);
        self.hours.entry(at_ms - at_ms % HOUR).or_default().add(reason, 1);
    }

    fn json(&self, price: Option<Money>) -> String {
        let labelled = |key: &str, label: String, counters| {
            let mut line = json!(Line::of(counters, price));
            line[key] = label.into();
            line
        };
        let mut summary = json!(Line::of(&self.total, price));
        summary["apps"] = self.apps.iter().map(|(app, counters)| labelled("app", app.clone(), counters)).collect();
        summary["hours"] = self
            .hours
            .iter()
            .map(|(hour, counters)| labelled("hour", time::timestamp(*hour).to_string(), counters))
            .collect();
        format!("{summary:#}")
    }

    fn tables(&self, price: Option<Money>) -> String {
        if self.apps.is_empty() {
            return "The input holds no records.".into();
        }
        let table = |title: &str, rows: Vec<(String, &Counters)>| {
            let mut table = Table::new();
            table.load_style(presets::NOTHING);
            table.set_header(
                [title, "records"]
                    .into_iter()
                    .chain(EvalDecisionReason::ALL.map(EvalDecisionReason::as_str))
                    .chain(["spend"]),
            );
            table.add_rows(rows.into_iter().map(|(label, counters)| Line::of(counters, price).cells(label)));
            table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
            table.trim_fmt()
        };
        let apps = self
            .apps
            .iter()
            .map(|(app, counters)| (if app.is_empty() { "(no app)".into() } else { printable(app) }, counters));
        let hours = self
            .hours
            .iter()
            .map(|(hour, counters)| (time::timestamp(*hour).strftime("%Y-%m-%d %H:00").to_string(), counters));
        let pricing = price.map_or("Set sampling.cost_estimate to see the spend.".into(), |price| {
            format!("Each chosen record is priced at {price}, the cost_estimate.")
        });
        let by_app = table("app", apps.chain([("(all)".into(), &self.total)]).collect());
        format!("{by_app}\n\n{}\n\n{pricing}", table("hour (UTC)", hours.collect()))
    }
}
