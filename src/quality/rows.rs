//! The history's answers: means with their intervals, split as a query asks.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound::{Excluded, Included, Unbounded};

use serde::{Deserialize, Serialize};

use super::Quality;
use super::app::{AppHistory, Series};
use super::bucket::{Bucket, Window};
use super::compare::Comparison;
use super::interval::Scale;
use super::query::{Grain, Query};
use super::sums::{Sample, Sums, Traffic};
use super::zone::Zone;
use crate::name::{Labels, Name};
use crate::time::{self, Millis};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub app: String,
    pub metric: String,
    /// The start of its hour or day, when split by time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at_ms: Option<Millis>,
    pub count: u64,
    pub mean: f64,
    pub low: f64,
    pub high: f64,
    /// The share of the traffic that the mean speaks for: less than 1 where a hard limit cut records.
    pub coverage: f64,
    /// The share of the chosen records that got this score, among those that have had time to.
    #[serde(default)]
    pub answered: Option<f64>,
    /// When split by one label.
    #[serde(flatten)]
    pub comparison: Option<Comparison>,
    /// `hour`, `day` and the labels that were asked for. A record may lack a label, and an old day has no hours.
    #[serde(flatten)]
    pub by: BTreeMap<String, Option<String>>,
}

/// A period, and the number of a combination of the labels' values.
type Group = (Option<Bucket>, usize);

/// Sorts bins into the rows of one app.
struct Grouping<'a> {
    query: &'a Query,
    zone: &'a Zone,
    values: Vec<Vec<Option<Name>>>,
    numbers: HashMap<*const (Name, Name), usize, foldhash::fast::RandomState>,
    /// Bins come in time order, and the day of an hour is slow to work out.
    latest_day: (Bucket, Bucket),
}

impl Grouping<'_> {
    fn group(&mut self, period: Bucket, labels: &Labels) -> Group {
        let number = *self.numbers.entry(labels.pairs().as_ptr()).or_insert_with(|| {
            let values = Vec::from_iter(self.query.labels.iter().map(|label| labels.get(label).cloned()));
            self.values.iter().position(|known| *known == values).unwrap_or_else(|| {
                self.values.push(values);
                self.values.len() - 1
            })
        });
        if self.query.grain == Some(Grain::Day) && self.latest_day.0 != period {
            self.latest_day = (period, Bucket::Day(period.day(self.zone)));
        }
        (self.query.grain.map(|grain| if grain == Grain::Day { self.latest_day.1 } else { period }), number)
    }

    fn fields(&self, (period, number): Group) -> BTreeMap<String, Option<String>> {
        let values = self.values[number].iter().map(|value| value.as_deref().map(str::to_owned));
        let mut fields = BTreeMap::from_iter(self.query.labels.iter().map(|label| label.to_string()).zip(values));
        if let Some(period) = period {
            fields.insert("day".into(), Some(time::date(period.day(self.zone))));
            if self.query.grain == Some(Grain::Hour) {
                let start = matches!(period, Bucket::Hour(_)).then(|| time::timestamp(period.start(self.zone)));
                fields.insert("hour".into(), start.map(|start| start.to_string()));
            }
        }
        fields
    }
}

/// The weights of the records whose judge may still answer.
#[derive(Default)]
struct Young<'a> {
    traffic: Traffic,
    scored: BTreeMap<&'a Name, f64>,
}

/// `None` while all the records are young.
fn share(part: f64, whole: f64) -> Option<f64> {
    // Sums of weights miss by far less than this.
    (whole > 0.5).then(|| ((part / whole).clamp(0.0, 1.0) * 1e9).round() / 1e9)
}

impl Quality {
    fn young<'a>(
        &self,
        app: &'a AppHistory,
        now: Millis,
        window: &'a Window,
    ) -> impl Iterator<Item = &'a super::Chosen> {
        let young = app.records.range((now.saturating_sub(self.settle) + 1, 0)..).map(|(_, record)| record);
        young.filter(|record| window.contains(Bucket::Hour(record.hour)))
    }

    fn window(&self, query: &Query, now: Millis) -> Window {
        let first_day = self.zone.day_of(now).saturating_sub(self.config.keep_days);
        Window::of(query.times.start.max(self.zone.start_of(first_day))..query.times.end, &self.zone)
    }

    /// The rows of the first app after `after` that the query asks about, with its name.
    pub fn next_rows(&self, query: &Query, after: Option<&Name>, now: Millis) -> Option<(Name, Vec<Row>)> {
        let from = after.map(Excluded).or(query.app.as_ref().map(Included)).unwrap_or(Unbounded);
        let (name, app) = self.apps.range::<Name, _>((from, Unbounded)).find(|(_, app)| !app.series.is_empty())?;
        query
            .app
            .as_ref()
            .is_none_or(|asked| asked == name)
            .then(|| (name.clone(), self.rows_of(name, app, query, now)))
    }

    fn rows_of(&self, name: &str, app: &AppHistory, query: &Query, now: Millis) -> Vec<Row> {
        let (window, zone, latest_day) = (self.window(query, now), &self.zone, (Bucket::Day(0), Bucket::Day(0)));
        let mut grouping = Grouping { query, zone, values: Vec::new(), numbers: HashMap::default(), latest_day };
        let (mut traffic, mut young) = (BTreeMap::<Group, Traffic>::new(), BTreeMap::<Group, Young<'_>>::new());
        for (period, labels, each) in app.traffic_within(&window) {
            *traffic.entry(grouping.group(period, labels)).or_default() += each;
        }
        for record in self.young(app, now, &window) {
            let young = young.entry(grouping.group(Bucket::Hour(record.hour), &record.labels)).or_default();
            young.traffic += record.traffic();
            record.grades.iter().for_each(|grade| *young.scored.entry(&grade.metric).or_default() += record.weight);
        }
        let mut rows = Vec::new();
        let is_asked = |(metric, _): &(&Name, &Series)| query.metric.as_ref().is_none_or(|asked| asked == *metric);
        for (metric, series) in app.series.iter().filter(is_asked) {
            let mut groups = BTreeMap::<Group, Sums>::new();
            for bin in series.within(&window) {
                *groups.entry(grouping.group(bin.period, &bin.labels)).or_default() += bin.value;
            }
            let scale = Scale::of(self.config.metric(metric), series.seen);
            let comparisons = match &query.labels[..] {
                [label] => self.compare(app, series, scale, label, &window),
                _ => BTreeMap::new(),
            };
            let mut groups = Vec::from_iter(groups);
            groups.sort_by_key(|((period, number), _)| (&grouping.values[*number], *period));
            rows.extend(groups.into_iter().map(|(group, sums)| {
                let (traffic, young) = (traffic.get(&group).copied().unwrap_or_default(), young.get(&group));
                let (low, high) = scale.interval(Sample { sums, traffic });
                let young_scored = young.and_then(|young| young.scored.get(metric)).unwrap_or(&0.0);
                let young_chosen = young.map_or(0.0, |young| young.traffic.chosen);
                Row {
                    app: name.to_owned(),
                    metric: metric.to_string(),
                    at_ms: group.0.map(|period| period.start(zone)),
                    count: sums.count as u64,
                    mean: sums.mean(),
                    low,
                    high,
                    coverage: traffic.coverage(),
                    answered: share(sums.weight - young_scored, traffic.chosen - young_chosen),
                    comparison: grouping.values[group.1].first().and_then(|value| comparisons.get(value)).cloned(),
                    by: grouping.fields(group),
                }
            }));
        }
        rows
    }

    /// For each app that is being scored, the share of the chosen records in `times` that got any score.
    pub(super) fn answered_at_all(&self, query: &Query, now: Millis) -> impl Iterator<Item = (&Name, f64)> {
        let lately = Window::of(now.saturating_sub(super::alarm::WEEK)..now + 1, &self.zone);
        let window = self.window(query, now);
        self.apps.iter().filter_map(move |(name, app)| {
            app.series.values().find(|series| series.within(&lately).next().is_some())?;
            let young = self.young(app, now, &window).map(|record| -record.traffic());
            let old: Sample = app.traffic_within(&window).map(|(.., each)| each).chain(young).map(Sample::from).sum();
            Some((name, share(old.traffic.scored, old.traffic.chosen)?))
        })
    }
}
