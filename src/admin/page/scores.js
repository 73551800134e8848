// Mean scores and their intervals. Metrics have scales of their own, so each gets its own table.

import { appName, aside, byId, cssPercent, el, empty, fill, name, shown, table } from "./dom.js";
import { percent, roundStep, short, shortCount } from "./format.js";

const SCORES_SHOWN = 8;

const figure = (score) =>
  (Math.abs(score) < 1000 ? score.toFixed(Math.abs(score) < 10 ? 3 : 1) : shortCount(score));

/** Round ends that hold every interval. */
function scale(scores) {
  const [low, high] = [Math.min(...scores.map(({ low }) => low)), Math.max(...scores.map(({ high }) => high))];
  const step = roundStep(Math.max(high - low, Math.abs(high) / 5, Math.abs(low) / 5) / 4 || 1);
  const from = Math.floor(low / step) * step;
  return [from, Math.max(Math.ceil(high / step) * step, from + step)];
}

function metricTable([metric, scores]) {
  const [from, to] = scale(scores);
  const along = (score) => (score - from) / (to - from);
  const row = ({ app, count, mean, low, high, coverage }) => [
    el(
      "tr",
      el("th", { scope: "row" }, appName(app)),
      el(
        "td.wide",
        el(
          "div.interval",
          el("span.range", { style: { left: cssPercent(along(low)), right: cssPercent(1 - along(high)) } }),
          el("span.point", { style: { left: cssPercent(along(mean)) } }),
        ),
      ),
      el("td.number.mean", figure(mean)),
      el("td.number.quiet", count > 1 ? `${figure(low)} to ${figure(high)}` : "too few"),
      el("td.number.quiet", shortCount(count)),
    ),
    coverage < 1 && aside("warn", `A hard limit cut records, so this covers ${percent(coverage)} of the traffic.`),
  ];
  const header = [
    el("th", name(metric)),
    el("th.wide", el("div.scale", el("span", short(from)), el("span", short(to)))),
    el("th.number", "Mean"),
    el("th.number", "Interval"),
    el("th.number", "Scores"),
  ];
  return table(header, scores.map(row));
}

export function showScores({ scores }) {
  const ordered = scores.toSorted((a, b) => a.metric.localeCompare(b.metric) || b.count - a.count);
  const metrics = Map.groupBy(shown(ordered, SCORES_SHOWN, byId("all-scores")), ({ metric }) => metric);
  const none = empty("No scores today. They come from the evaluator's spans, or from POST /v1/scores.");
  fill(byId("scores"), scores.length ? [...metrics].map(metricTable) : none);
}
