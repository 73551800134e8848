// One app's metric: its mean through time, what may have moved it, and how its versions or models compare.

import { Chart, clockTicks, dayTicks, through } from "./chart.js";
import { appName, byId, el, fill, key, name, notice, svg, table } from "./dom.js";
import {
  HOUR, clock, counted, dayAndClock, dayName, daysAfter, interval, percent, score, shortCount, startOf,
} from "./format.js";
import { stepsOf } from "./history.js";
import { addressWith } from "./view.js";

/** As many as there are colours for. */
const MOST_LINES = 5;
/** With more points than this, a line needs no dots. */
const MOST_DOTS = 32;
/** The room that a release's label needs, in pixels, and the characters that fit in it. */
const [LABEL_WIDTH, LABEL_LENGTH] = [64, 9];
const STEP_NAMES = { hour: "Hourly", day: "Daily" };

const chart = new Chart(byId("trend-chart"));

/** Links to other views, from triples of a label, the changes that it makes, and whether it is on show. */
export const choices = (options) =>
  options.map(([label, changes, isShown]) => el("a", { href: addressWith(changes), "aria-current": isShown }, label));

const valueName = (value) => value ?? "(none)";

function title({ period }, { app, metric, total, lowerIsBetter }) {
  return [
    el("h3", appName(app), " ", el("span.quiet", name(metric), lowerIsBetter && ", lower is better")),
    total && el(
      "p.figure",
      el("strong", score(total.mean)),
      el("span", `${interval(total)}, from ${counted(total.count, "score")} ${period.words}`),
    ),
  ];
}

function controls({ score_settings: { labels } }, { period }, { app, metric, by, step }) {
  const group = (label, options) => el("nav.choices", { "aria-label": label }, choices(options));
  const split = (label) => [label ? ["By ", name(label)] : "All", { app, metric, by: label }, label === by];
  const steps = stepsOf(period).map((each) => [STEP_NAMES[each], { app, metric, step: each }, each === step]);
  return [steps.length > 1 && group("Step", steps), group("Split", [null, ...labels].map(split))];
}

function alarmNotice({ app, metric, by, alarm: { since_ms: since, baseline, mean, suspect } }) {
  const [, label, value] = /^([^=]*)=(.*)$/s.exec(suspect ?? "") ?? [];
  return notice(
    "bad",
    `Worse since ${dayAndClock(since)}.`,
    `It went from ${score(baseline)} to ${score(mean)}. `,
    label ? ["Most of that is in ", name(`${label} ${value}`), ". "] : "No one version or model accounts for it.",
    label && label !== by && el("a", { href: addressWith({ app, metric, by: label }) }, "Compare by ", name(label)),
  );
}

/** The values of the split, with those that differ and the busiest first, so that they get the lines. */
function linesOf({ by, course, parts }) {
  if (!by) return [{ tone: "accent", rows: course }];
  const standsOut = (part) => Number(part.differs === "worse" || part.compared_over === null);
  return parts.toSorted((a, b) => standsOut(b) - standsOut(a) || b.count - a.count).map((part, place) => ({
    part,
    label: valueName(part[by]),
    tone: place < MOST_LINES ? `line-${place}` : "muted",
    rows: place < MOST_LINES ? course.filter((row) => row[by] === part[by]) : [],
  }));
}

/** A day that is too old to have hours is one row, even among hours. */
const endOf = (row) => (row.hour ? row.at_ms + HOUR : startOf(daysAfter(row.day, 1)));

/** Runs of points with no gap between them. A point stands in the middle of as much of its time as has passed. */
function runsOf(rows, { from, to }) {
  const runs = [];
  for (const row of rows.toSorted((a, b) => a.at_ms - b.at_ms)) {
    const [begins, ends] = [Math.max(row.at_ms, from), Math.min(endOf(row), to)];
    if (runs.at(-1)?.at(-1).ends !== begins) runs.push([]);
    runs.at(-1).push({ ...row, begins, ends, time: (begins + ends) / 2 });
  }
  return runs;
}

function drawLine({ tone, runs }, x, y) {
  const edge = (run, end) => [
    [x(run[0].begins), y(run[0][end])],
    ...run.map((point) => [x(point.time), y(point[end])]),
    [x(run.at(-1).ends), y(run.at(-1)[end])],
  ];
  const band = (run) => through([...edge(run, "high"), ...edge(run, "low").reverse()]);
  const line = (run) => through(run.map((point) => [x(point.time), y(point.mean)]));
  const dotted = runs.flat().length <= MOST_DOTS ? runs : runs.filter((run) => run.length === 1);
  return svg(
    "g",
    { class: tone },
    svg("path", { class: "band", d: runs.map(band).join("") }),
    svg("path", { class: "line", d: runs.map(line).join("") }),
    dotted.flat().map((point) => svg("circle", { cx: x(point.time), cy: y(point.mean), r: 3.5 })),
  );
}

function drawAlarm({ since_ms: since, baseline }, { from, to }, [x, y, top, bottom]) {
  const left = x(Math.min(Math.max(since, from), to));
  return [
    svg("rect", { class: "fall", x: left, y: y(top), width: x(to) - left, height: y(bottom) - y(top) }),
    svg("path", { class: "dashed bad", d: through([[left, y(baseline)], [x(to), y(baseline)]]) }),
  ];
}

/** Where releases crowd, the later ones get the labels. The cursor reads them all. */
function drawReleases(releases, { from }, [x, y, top, bottom]) {
  let labelled = Infinity;
  return releases.toReversed().map(({ at_ms: at, version }) => {
    const place = x(Math.max(at, from));
    const hasRoom = labelled - place >= LABEL_WIDTH;
    if (hasRoom) labelled = place;
    const label = version.length > LABEL_LENGTH ? `…${version.slice(1 - LABEL_LENGTH)}` : version;
    const [offset, anchor] = place - x(from) < LABEL_WIDTH ? [5, "start"] : [-5, "end"];
    return [
      svg("path", { class: "release", d: through([[place, y(top)], [place, y(bottom)]]) }),
      hasRoom && svg("text", { class: "release", x: place + offset, y: y(bottom) - 6, "text-anchor": anchor }, label),
    ];
  });
}

function readingsOf(lines, releases) {
  const points = lines.flatMap(({ label, runs }) => runs.flat().map((point) => ({ ...point, label })));
  const words = ({ label, ...row }) =>
    `${label ? `${label}: ` : ""}${score(row.mean)} (${interval(row)}), ${counted(row.count, "score")}`;
  const readings = [...Map.groupBy(points, (point) => point.time)].map(([time, [first, ...rest]]) => {
    const when = first.hour ? `${dayAndClock(first.at_ms)} to ${clock(endOf(first))}` : dayName(first.day);
    const isWithin = ({ at_ms: at }) => at >= first.at_ms && at < endOf(first);
    const news = releases.filter(isWithin).map(({ version }) => `New: ${version}`);
    return { time, text: [when, ...[first, ...rest].map(words), ...news].join("\n") };
  });
  return readings.sort((a, b) => a.time - b.time);
}

function showChart({ budget, now_ms: now }, { period }, { from, alarm, releases }, lines) {
  const range = { from, to: Math.max(now, from + 1), midnight: budget.day_ends_ms };
  const drawn = lines.map((line) => ({ ...line, runs: runsOf(line.rows, range) })).filter(({ runs }) => runs.length);
  if (!drawn.length) {
    fill(byId("trend-legend"));
    return chart.clear(`No scores ${period.words}.`);
  }
  const values = drawn.flatMap(({ runs }) => runs.flat()).flatMap(({ low, high }) => [low, high]);
  if (alarm) values.push(alarm.baseline);
  const [lowest, highest] = [Math.min(...values), Math.max(...values)];
  chart.draw({
    range,
    ticks: period.days === 1 ? clockTicks : dayTicks,
    lowest,
    highest: highest > lowest ? highest : lowest + 1,
    label: (value) => String(Number(value.toPrecision(6))),
    readings: readingsOf(drawn, releases),
    marks: (...scales) => [
      alarm && drawAlarm(alarm, range, scales),
      drawn.map((line) => drawLine(line, ...scales)),
      drawReleases(releases, range, scales),
    ],
  });
  fill(
    byId("trend-legend"),
    key(`band.${lines[0].part ? "muted" : "accent"}`, "Mean, with its 95% interval"),
    releases.length > 0 && key("release", "New version"),
    alarm && key("dashed.bad", "The level before the fall"),
  );
}

function comparison({ differs, against, compared_over: overlap }) {
  if (overlap === null) return el("span.quiet", "Most traffic");
  const other = name(valueName(against));
  if (!differs) return el("span.quiet", "No difference shown");
  return [
    el(`span.toned.${differs === "worse" ? "bad" : "good"}`, differs === "worse" ? "Worse" : "Better", " than ", other),
    overlap === "seven_days" && el("span.quiet", ", at another time"),
  ];
}

function splitTable(by, lines) {
  const row = ({ part, label, tone }) =>
    el(
      "tr",
      el("th", { scope: "row" }, key(tone, name(label))),
      el("td.number.mean", score(part.mean)),
      el("td.number.quiet.wide", interval(part)),
      el("td.number.quiet", shortCount(part.count)),
      el("td", comparison(part)),
    );
  const columns = [["th.number", "Mean"], ["th.number.wide", "Interval"], ["th.number", "Scores"], ["th", "Compared"]];
  return table([["th.label", name(by)], ...columns], lines.map(row));
}

function notes({ coverage, answered }) {
  const doubts = [
    coverage < 1 && `A hard limit cut records, so this covers ${percent(coverage)} of the traffic. `,
    answered !== null && answered < 0.95 && `Only ${percent(answered)} of the chosen records got this score. `,
  ];
  return el("span.toned.warn", doubts);
}

export function showTrend(status, view, trend) {
  const [lines, { app, metric, by, step }] = [linesOf(trend), trend];
  const link = el("a", { href: addressWith({ app, metric, since: view.period.since, by, step }) }, "Link to this view");
  fill(byId("trend-title"), title(view, trend));
  fill(byId("trend-choices"), controls(status, view, trend));
  fill(byId("trend-alarm"), trend.alarm && alarmNotice(trend));
  showChart(status, view, trend, lines);
  fill(byId("trend-split"), trend.parts.length > 0 && splitTable(by, lines));
  const weighing = "Scores are weighted so that the mean is that of all records, chosen or not. ";
  fill(byId("trend-notes"), trend.total && [notes(trend.total), weighing], link);
}
