//! Raises and ends each metric's alarm.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Quality;
use super::alarm::{Fall, Point, Timeline, WEEK};
use super::app::{AppHistory, Series, Watch};
use super::bucket::{Bucket, Window};
use super::entry::HistoryEntry;
use super::interval::Scale;
use super::sums::{Sample, Sums, Traffic};
use super::suspect::suspect;
use crate::name::Name;
use crate::time::{DAY, Millis};

/// A slight fall in a small sample can take weeks to show.
const LOOKS_BACK: Millis = 30 * DAY;

/// An app's metric has become worse than its previous seven days.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Alarm {
    pub app: String,
    pub metric: String,
    /// When it rose.
    pub at_ms: Millis,
    /// When the fall seems to have begun.
    pub since_ms: Millis,
    pub baseline: f64,
    /// Of the scores since then.
    pub mean: f64,
    /// As `version=v2`: the label and value that account for the fall, if any does.
    pub suspect: Option<String>,
}

impl Quality {
    fn timeline(
        &self,
        series: &Series,
        traffic: &BTreeMap<Bucket, Traffic>,
        scale: Scale,
        window: &Window,
    ) -> Timeline {
        let mut periods = BTreeMap::<Bucket, Sums>::new();
        series.within(window).for_each(|bin| *periods.entry(bin.period).or_default() += bin.value);
        let point = |(period, sums): (Bucket, Sums)| Point {
            start: period.start(&self.zone),
            end: period.end(&self.zone),
            sample: scale.apply(Sample { sums, traffic: traffic.get(&period).copied().unwrap_or_default() }),
        };
        let mut points = Vec::from_iter(periods.into_iter().map(point));
        points.sort_by_key(|point| point.end);
        Timeline::new(points)
    }

    fn next_watch(&self, metric: &str, series: &Series, traffic: &BTreeMap<Bucket, Traffic>, now: Millis) -> Watch {
        let (config, window) = (self.config.metric(metric), self.watched(now));
        let scale = Scale::of(config, series.seen);
        let timeline = self.timeline(series, traffic, scale, &window);
        let Watch { fall, quiet_from } = series.watch;
        if let Some(fall) = fall {
            let end = timeline.end_of(&Fall { baseline: scale.share(fall.baseline), ..fall }, config.tolerance, now);
            return end.map_or(series.watch, |end| Watch { fall: None, quiet_from: end.max(fall.at) });
        }
        let found = timeline.current_fall(quiet_from.max(now.saturating_sub(LOOKS_BACK)), config.tolerance, now);
        let fall = found.filter(|_| now > quiet_from);
        Watch { fall: fall.map(|fall| Fall { at: now, baseline: scale.score(fall.baseline), ..fall }), quiet_from }
    }

    fn watched(&self, now: Millis) -> Window {
        Window::of(now.saturating_sub(LOOKS_BACK + WEEK)..now + 1, &self.zone)
    }

    /// The alarms that have risen here since the last call, as they were then.
    pub fn take_risen(&mut self) -> Vec<Alarm> {
        std::mem::take(&mut self.risen)
    }

    pub(super) fn watch(&mut self, name: &Name, now: Millis) {
        let Some(app) = self.apps.get(name) else { return };
        let due =
            Vec::from_iter(app.series.iter().filter(|(_, series)| series.is_stale || series.watch.fall.is_some()));
        let mut traffic = BTreeMap::<Bucket, Traffic>::new();
        if !due.is_empty() {
            app.traffic_within(&self.watched(now))
                .for_each(|(period, _, each)| *traffic.entry(period).or_default() += each);
        }
        let watches =
            due.into_iter().map(|(metric, series)| (metric.clone(), self.next_watch(metric, series, &traffic, now)));
        for (metric, watch) in Vec::from_iter(watches) {
            let Some(series) = self.apps.get_mut(name).and_then(|app| app.series.get_mut(&metric)) else { continue };
            series.is_stale = false;
            if std::mem::replace(&mut series.watch, watch) != watch {
                let alarm = self.alarm(name, &self.apps[name], &metric, now);
                self.risen.extend(alarm);
                self.news.add(|| HistoryEntry::Watch { app: name.clone(), metric, watch });
            }
        }
    }

    fn alarm(&self, name: &str, app: &AppHistory, metric: &str, now: Millis) -> Option<Alarm> {
        let series = app.series.get(metric)?;
        let (fall, scale) = (series.watch.fall?, Scale::of(self.config.metric(metric), series.seen));
        let around = Window::of(fall.since.saturating_sub(WEEK)..now + 1, &self.zone);
        let since = Window::of(fall.since..now + 1, &self.zone);
        let after: Sample = series.within(&since).map(|bin| Sample::from(bin.value)).sum();
        let bins = series.within(&around);
        let scores = bins.map(|bin| (&bin.labels, since.contains(bin.period), scale.apply(bin.value.into()).sums));
        Some(Alarm {
            app: name.to_owned(),
            metric: metric.to_owned(),
            at_ms: fall.at,
            since_ms: fall.since,
            baseline: fall.baseline,
            mean: Some(after.sums.mean()).filter(|mean| mean.is_finite())?,
            suspect: suspect(scores).map(|(label, value)| format!("{}={}", &*label, &*value)),
        })
    }

    /// The alarms that are up.
    pub fn alarms(&self, now: Millis) -> Vec<Alarm> {
        let series = self.apps.iter().flat_map(|(name, app)| app.series.keys().map(move |metric| (name, app, metric)));
        series.filter_map(|(name, app, metric)| self.alarm(name, app, metric, now)).collect()
    }
}
