//! `evalsieve scores`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::figures::{count, percent};
use super::remote::Remote;
use super::tables::{app_name, name, table};
use super::{Failure, print};
use crate::quality::{Alarm, Comparison, DEFAULT_SINCE, Difference, Overlap, Row};
use crate::time::{self, DAY, Millis};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// A longer history is drawn with several periods to a bar.
const MOST_BARS: u64 = 24;
const NO_VALUE: &str = "(none)";

#[derive(clap::Args)]
pub struct Arguments {
    /// From when: a time ago such as 7d or 12h, today, a date, or a time such as 2026-12-25T14:00:00Z
    #[arg(long, value_name = "TIME", default_value = DEFAULT_SINCE)]
    since: String,
    /// Until when, written in the same way [default: now]
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Only this app
    #[arg(long, value_name = "NAME")]
    app: Option<String>,
    /// Only this metric
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    /// Split by hour, day, version, model or another label of scores.by
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    by: Vec<String>,
    /// Print the service's answer as JSON
    #[arg(long, conflicts_with = "csv")]
    json: bool,
    /// Print CSV, for a spreadsheet
    #[arg(long)]
    csv: bool,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Answer {
    Rows { scores: Vec<Row> },
    Refusal { message: String },
}

#[derive(Deserialize)]
struct Alarms {
    alarms: Vec<Alarm>,
}

impl Arguments {
    fn splits(&self) -> Vec<&str> {
        let mut splits = Vec::new();
        for by in self.by.iter().map(|by| by.trim()).filter(|by| !by.is_empty()) {
            splits.extend(Some(by).filter(|by| !splits.contains(by)));
        }
        splits
    }

    async fn rows(&self, by: &[&str]) -> Result<(String, Vec<Row>), Failure> {
        let optional = [("until", &self.until), ("app", &self.app), ("metric", &self.metric)];
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("since", &self.since), ("by", &by.join(","))])
            .extend_pairs(optional.into_iter().filter_map(|(key, value)| Some((key, value.as_ref()?))))
            .finish();
        match self.remote.get(&format!("/v1/scores?{query}")).await? {
            (json, Answer::Rows { scores }) => Ok((json, scores)),
            (_, Answer::Refusal { message }) => Err(Failure::Usage(super::printable(&message))),
        }
    }

    /// The same rows by the day, or over a short stretch by the hour.
    async fn course(&self, by: &[&str]) -> Result<Vec<Row>, Failure> {
        let (_, days) = self.rows(&[by, &["day"]].concat()).await?;
        let starts = || days.iter().filter_map(|row| row.at_ms);
        let is_short = starts().max().zip(starts().min()).is_some_and(|(last, first)| last - first < 3 * DAY);
        if is_short { Ok(self.rows(&[by, &["hour"]].concat()).await?.1) } else { Ok(days) }
    }
}

pub async fn run(arguments: Arguments) -> Result<(), Failure> {
    let by = arguments.splits();
    let (json, rows) = arguments.rows(&by).await?;
    if arguments.json {
        return print(&json);
    } else if arguments.csv {
        return print(&csv(&rows, &by));
    } else if rows.is_empty() {
        return print("No scores match. They come from the judge's spans or events, a source, or POST /v1/scores.");
    }
    let is_by_time = rows[0].at_ms.is_some();
    let course = if is_by_time { Vec::new() } else { arguments.course(&by).await? };
    let (_, Alarms { mut alarms }) = arguments.remote.get("/v1/status").await?;
    alarms.retain(|alarm| rows.iter().any(|row| row.app == alarm.app && row.metric == alarm.metric));
    let sections = [score_table(&rows, &by, &course), alarm_lines(&alarms)];
    print(&Vec::from_iter(sections.into_iter().filter(|section| !section.is_empty())).join("\n\n"))
}

/// Three decimals, and for a small score as many more as show two digits.
pub(super) fn figure(score: f64) -> String {
    let decimals = if score == 0.0 { 3.0 } else { (1.0 - score.abs().log10().floor()).clamp(3.0, 9.0) };
    format!("{score:.*}", decimals as usize)
}

pub(super) fn alarm_lines(alarms: &[Alarm]) -> String {
    let line = |alarm: &Alarm| {
        format!(
            "ALARM  {} {} went from {} to {} since {} UTC{}",
            app_name(&alarm.app),
            name(&alarm.metric),
            figure(alarm.baseline),
            figure(alarm.mean),
            time::timestamp(alarm.since_ms).strftime("%Y-%m-%d %H:%M"),
            alarm.suspect.as_ref().map(|suspect| format!("; the suspect is {}", name(suspect))).unwrap_or_default(),
        )
    };
    Vec::from_iter(alarms.iter().map(line)).join("\n")
}

fn remarks(row: &Row) -> String {
    let comparison = row.comparison.as_ref().filter(|_| row.at_ms.is_none()).and_then(comparison);
    let cut =
        (row.coverage < 1.0).then(|| format!("a hard limit cut records: covers {} of traffic", percent(row.coverage)));
    Vec::from_iter([comparison, cut].into_iter().flatten()).join("; ")
}

pub(super) fn comparison(Comparison { differs, against, compared_over }: &Comparison) -> Option<String> {
    let verdict = match differs {
        Some(Difference::Worse) => "WORSE than",
        Some(Difference::Better) => "better than",
        None => "no clear difference from",
    };
    let basis = match (*compared_over)? {
        Overlap::SameHours => "in the same hours",
        Overlap::SevenDays => "over its nearest seven days",
    };
    Some(format!("{verdict} {} {basis}", against.as_deref().map_or(NO_VALUE.into(), name)))
}

/// `course` holds the same rows split by time too, from which each gets its trend.
pub(super) fn score_table(rows: &[Row], by: &[&str], course: &[Row]) -> String {
    let values = |row: &Row| Vec::from_iter(by.iter().map(|by| row.by.get(*by).cloned().flatten()));
    let (mut courses, mut scales) = (BTreeMap::<_, Vec<&Row>>::new(), BTreeMap::<_, Vec<&Row>>::new());
    let is_by_time = rows.iter().any(|row| row.at_ms.is_some());
    for row in if is_by_time { rows } else { course } {
        courses.entry((&row.app, &row.metric, values(row))).or_default().push(row);
        scales.entry((&row.app, &row.metric)).or_default().push(row);
    }
    let scales = BTreeMap::from_iter(scales.into_iter().map(|(series, rows)| (series, Height::of(&rows))));
    let slots = Slots::of(course);
    let line = |row: &Row| {
        let trend = scales.get(&(&row.app, &row.metric)).map(|height| {
            match courses.get(&(&row.app, &row.metric, values(row))) {
                _ if is_by_time => "█".repeat(1 + height.level(row.mean, 2 * BARS.len())),
                course => slots.draw(course.map_or(&[], Vec::as_slice), height),
            }
        });
        let splits = by.iter().zip(values(row)).map(|(by, value)| match value {
            None if *by == "hour" => row.by.get("day").cloned().flatten().unwrap_or_default(),
            value => value.as_deref().map_or(NO_VALUE.into(), name),
        });
        let figures = [
            count(row.count),
            figure(row.mean),
            format!("{} to {}", figure(row.low), figure(row.high)),
            row.answered.map_or("-".into(), percent),
            trend.unwrap_or_default(),
            remarks(row),
        ];
        [app_name(&row.app), name(&row.metric)].into_iter().chain(splits).chain(figures).collect()
    };
    let trend = if scales.is_empty() { "" } else { "trend" };
    let header = [&["app", "metric"], by, &["scores", "weighted mean", "95% interval", "answered", trend, ""]].concat();
    table(&header, by.len() + 2..by.len() + 6, rows.iter().map(line))
}

/// The means that the lowest and the highest bar stand for.
struct Height {
    low: f64,
    span: f64,
}

impl Height {
    /// It spans at least two typical intervals, so that chance alone draws nearly flat.
    fn of(rows: &[&Row]) -> Self {
        let (low, high) =
            rows.iter().fold((f64::MAX, f64::MIN), |(low, high), row| (low.min(row.mean), high.max(row.mean)));
        let mut widths = Vec::from_iter(rows.iter().map(|row| row.high - row.low));
        widths.sort_by(f64::total_cmp);
        let span = (high - low).max(2.0 * widths[widths.len() / 2]);
        Self { low: (low + high - span) / 2.0, span }
    }

    fn level(&self, mean: f64, levels: usize) -> usize {
        (((mean - self.low) / self.span * levels as f64) as usize).min(levels - 1)
    }
}

/// The stretches of time that the bars stand for, the same in every row.
struct Slots {
    first: Millis,
    period: Millis,
    periods_a_bar: u64,
    bars: u64,
}

impl Slots {
    fn of(course: &[Row]) -> Self {
        let starts = || course.iter().filter_map(|row| row.at_ms);
        let first = starts().min().unwrap_or_default();
        let period = if course.iter().any(|row| row.by.contains_key("hour")) { time::HOUR } else { DAY };
        let periods = (starts().max().unwrap_or_default() - first + period / 2) / period + 1;
        let periods_a_bar = periods.div_ceil(MOST_BARS);
        Self { first, period, periods_a_bar, bars: periods.div_ceil(periods_a_bar) }
    }

    fn draw(&self, course: &[&Row], height: &Height) -> String {
        let mut sums = vec![(0.0, 0.0); self.bars as usize];
        for row in course {
            // A day may be an hour short.
            let period = (row.at_ms.unwrap_or(self.first) - self.first + self.period / 2) / self.period;
            let (total, count) = &mut sums[(period / self.periods_a_bar) as usize];
            (*total, *count) = (*total + row.mean * row.count as f64, *count + row.count as f64);
        }
        let bar =
            |(total, count): (f64, f64)| if count > 0.0 { BARS[height.level(total / count, BARS.len())] } else { '·' };
        sums.into_iter().map(bar).collect()
    }
}

fn csv(rows: &[Row], by: &[&str]) -> String {
    let day = if by.contains(&"hour") && !by.contains(&"day") { &["day"][..] } else { &[] };
    let is_compared = rows.iter().any(|row| json!(row)["compared_over"].is_string());
    let compared = if is_compared { &["differs", "against", "compared_over"][..] } else { &[] };
    let columns =
        [&["app", "metric"], day, by, &["count", "mean", "low", "high", "coverage", "answered"], compared].concat();
    let lines = rows.iter().map(|row| {
        let row = json!(row);
        let cell = |column: &&str| match &row[*column] {
            Value::Null => String::new(),
            Value::String(text) if ["day", "hour"].contains(column) => text.clone(),
            Value::String(text) => text_cell(text),
            number => number.to_string(),
        };
        Vec::from_iter(columns.iter().map(cell)).join(",")
    });
    let header = Vec::from_iter(columns.iter().map(|column| text_cell(column))).join(",");
    Vec::from_iter([header].into_iter().chain(lines)).join("\n")
}

/// A spreadsheet runs a cell that starts as a formula does, even in quotes, unless an apostrophe comes first.
fn text_cell(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let text = text.replace(|letter: char| letter.is_control(), " ").replace('"', "\"\"");
    format!("\"{}{text}\"", if is_formula { "'" } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(version: &str, day: Option<u64>, mean: f64) -> Row {
        let row = json!({
            "app": "shop", "metric": "tone", "at_ms": day.map(|day| day * DAY), "count": 100, "mean": mean,
            "low": mean - 0.01, "high": mean + 0.01, "coverage": 1, "version": version,
        });
        serde_json::from_value(row).unwrap()
    }

    #[test]
    fn a_trend_shows_a_fall_and_when_each_version_ran() {
        let course =
            [row("v1", Some(0), 0.9), row("v1", Some(1), 0.9), row("v2", Some(2), 0.8), row("v2", Some(3), 0.7)];
        let table = score_table(&[row("v1", None, 0.9), row("v2", None, 0.75)], &["version"], &course);
        assert_eq!(
            Vec::from_iter(table.lines().filter_map(|line| line.split_whitespace().last())),
            ["trend", "██··", "··▅▁"]
        );
    }

    #[test]
    fn chance_alone_draws_nearly_flat() {
        let course = [row("v1", Some(0), 0.901), row("v1", Some(1), 0.899), row("v1", Some(2), 0.902)];
        assert!(score_table(&[row("v1", None, 0.9)], &[], &course).ends_with("▅▄▅"));
    }

    #[test]
    fn users_text_stays_text_in_a_spreadsheet() {
        let cells = ["=1+1", " @cmd", "-2", "a,\"b\"\r\n=c", "v1"].map(text_cell);
        assert_eq!(cells, [r#""'=1+1""#, r#""' @cmd""#, r#""'-2""#, r#""a,""b""  =c""#, r#""v1""#]);
        assert!(
            csv(&[row("+v", None, -0.5)], &["version"])
                .ends_with("\n\"shop\",\"tone\",\"'+v\",100,-0.5,-0.51,-0.49,1.0,")
        );
    }

    #[test]
    fn a_small_score_keeps_its_digits() {
        assert_eq!([0.0, 0.000_25, 0.85, -7.0].map(figure), ["0.000", "0.00025", "0.850", "-7.000"]);
    }
}
