//! What `replay` would have decided, spent and learned, by app, by day and by hour.

use std::collections::BTreeMap;

use comfy_table::{CellAlignment, Table, presets};
use serde_json::{Value, json};

use crate::cli::printable;
use crate::engine::status::{Decided, reasons};
use crate::sampling::book::{MAX_APPS, OTHER_APPS};
use crate::sampling::money::Money;
use crate::sampling::worth::Sample;
use crate::sampling::{Counters, EvalDecisionReason, SamplingConfig};
use crate::time::{self, Day, Wall};

pub struct Summary<'a> {
    config: &'a SamplingConfig,
    total: Line,
    apps: BTreeMap<String, Line>,
    days: BTreeMap<Day, Line>,
    hours: BTreeMap<Wall, Line>,
}

#[derive(Default)]
struct Line {
    counters: Counters,
    sample: Sample,
    /// They cost as much as others, and tell nothing of the mean.
    chosen_late: u64,
}

impl Line {
    fn spent(&self, price: Option<Money>) -> Option<Money> {
        price.map(|price| Money(price.0.saturating_mul(self.sample.chosen + self.chosen_late)))
    }

    fn json(&self, price: Option<Money>) -> Value {
        json!({
            "records": self.sample.records,
            "decisions": reasons([&self.counters].into_iter()),
            "chosen_late": self.chosen_late,
            "spent_usd": self.spent(price).map(Money::usd),
            "effective_samples": self.sample.effective(),
        })
    }

    fn cells(&self, label: String, price: Option<Money>) -> Vec<String> {
        let counts = EvalDecisionReason::ALL.map(|reason| self.counters.get(reason));
        let counts = [self.sample.records].into_iter().chain(counts).map(|count| count.to_string());
        let spent = self.spent(price).map_or("-".into(), |spent| spent.to_string());
        [label].into_iter().chain(counts).chain([spent]).collect()
    }
}

fn table(title: &str, more: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    let reasons = EvalDecisionReason::ALL.map(EvalDecisionReason::as_str);
    table.set_header([&[title, "records"][..], &reasons, &["spend"], more].concat());
    table.add_rows(rows);
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table.trim_fmt()
}

impl<'a> Summary<'a> {
    pub fn new(config: &'a SamplingConfig) -> Self {
        let (total, apps, days, hours) = Default::default();
        Self { config, total, apps, days, hours }
    }

    pub fn add(&mut self, Decided { app, at_ms, sample_rate, eval_decision_reason: reason, late, .. }: Decided) {
        let app = Some(app.unwrap_or_default()).filter(|app| self.apps.len() < MAX_APPS || self.apps.contains_key(app));
        let (calendar, at) = (&self.config.calendar, Wall(at_ms));
        for line in [
            &mut self.total,
            self.apps.entry(app.unwrap_or_else(|| OTHER_APPS.into())).or_default(),
            self.days.entry(calendar.day_of(at)).or_default(),
            self.hours.entry(calendar.start_of_hour(at)).or_default(),
        ] {
            if late {
                line.chosen_late += u64::from(reason.is_chosen());
            } else {
                line.counters.add(reason, 1);
                line.sample.add(reason, sample_rate);
            }
        }
    }

    /// Over the given days: the effective samples, as a part of the most that the same money could have bought.
    fn worth<'b>(&self, days: impl IntoIterator<Item = (&'b Day, &'b Line)>) -> Option<f64> {
        let (mut effective, mut best) = (0.0, 0.0);
        for (day, line) in days {
            let budget = self.config.limits.even_day(*day).zip(self.config.cost_estimate);
            effective += line.sample.effective();
            best += line.sample.best(budget.map(|(budget, price)| (budget.0 / price.0) as f64));
        }
        (best > 0.0).then(|| effective / best)
    }

    pub fn json(&self) -> Value {
        let price = self.config.cost_estimate;
        let labelled = |key: &str, label: String, line: &Line| {
            let mut line = line.json(price);
            line[key] = label.into();
            line
        };
        let day = |(day, line)| {
            let mut row = labelled("day", time::date(Day::clone(day)), line);
            row["worth"] = self.worth([(day, line)]).into();
            row
        };
        let hour = |(hour, line): (&Wall, _)| labelled("hour", time::timestamp(hour.0).to_string(), line);
        let mut summary = self.total.json(price);
        summary["worth"] = self.worth(&self.days).into();
        summary["apps"] = self.apps.iter().map(|(app, line)| labelled("app", app.clone(), line)).collect();
        summary["days"] = self.days.iter().map(day).collect();
        summary["hours"] = self.hours.iter().map(hour).collect();
        summary
    }

    pub fn tables(&self) -> String {
        if self.apps.is_empty() {
            return "The input holds no records.".into();
        }
        let (price, calendar) = (self.config.cost_estimate, &self.config.calendar);
        let row =
            |label, line: &Line| [line.cells(label, price), vec![format!("{:.0}", line.sample.effective())]].concat();
        let shown = |worth: Option<f64>| worth.map_or("-".into(), |worth| format!("{worth:.2}"));

        let apps = self
            .apps
            .iter()
            .map(|(app, line)| row(if app.is_empty() { "(no app)".into() } else { printable(app) }, line));
        let days = self
            .days
            .iter()
            .map(|(day, line)| [row(time::date(*day), line), vec![shown(self.worth([(day, line)]))]].concat());
        let hours = self
            .hours
            .iter()
            .map(|(hour, line)| line.cells(calendar.local(*hour).strftime("%Y-%m-%d %H:00").to_string(), price));
        let pricing = price.map_or("Set sampling.cost_estimate to see the spend.".into(), |price| {
            format!("Each chosen record is priced at {price}, the cost_estimate.")
        });
        let late = match self.total.chosen_late {
            0 => String::new(),
            count => {
                format!("Skipped at first and chosen late: {count}. They are in the spend, and in no other column.\n")
            }
        };
        let worth = format!(
            "Worth {}: at 1, the scores would tell as much as this money can buy. Effective is how many records, drawn \
             at one rate, would tell as much as those chosen.",
            shown(self.worth(&self.days))
        );
        [
            table("app", &["effective"], apps.chain([row("(all)".into(), &self.total)])),
            table(&format!("hour ({})", calendar.name()), &[], hours),
            table(&format!("day ({})", calendar.name()), &["effective", "worth"], days),
            format!("{worth}\n{late}{pricing}"),
        ]
        .join("\n\n")
    }
}
