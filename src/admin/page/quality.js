// Quality: every app and metric, with the alarming and the worst first, and the trend of the one that is picked.

import { appName, byId, cssPercent, el, empty, fill, isBeingPicked, name } from "./dom.js";
import { counted, score } from "./format.js";
import { fetchTotals, fetchTrend, isSame } from "./history.js";
import { choices, showTrend } from "./trend.js";
import { PERIODS, addressWith, currentView } from "./view.js";

/** After an answer it rests this many times as long as the answer took, so that a large history is asked for seldom. */
const REST = 30;
const LONGEST_REST = 30_000;
const MOST_LISTED = 200;
const ORIGINS = "They come from the judge's spans or events, from sources, or from POST /v1/scores.";

let status;
/** The `view`, its `subjects` in order, and the `trend` of one. */
let loaded;
let latestLoad = 0;
let nextLoadAt = 0;

/** Each app and metric that has a score or an alarm, with `along`, which places a score between its range's ends. */
function rank(totals) {
  const all = [...totals, ...status.alarms.filter((alarm) => !totals.some((total) => isSame(total, alarm)))];
  const subjects = [...Map.groupBy(all, (row) => row.metric)].flatMap(([metric, rows]) => {
    const settings = status.score_settings.metrics.find((described) => described.metric === metric);
    const seen = rows.flatMap(({ mean, low = mean, high = mean }) => [low, high]);
    const [from, to] = settings?.range ?? [Math.min(0, ...seen), Math.max(1, ...seen)];
    const [along, lowerIsBetter] = [(value) => (value - from) / (to - from), settings?.better === "lower"];
    return rows.map((row) => {
      const alarm = status.alarms.find((each) => isSame(each, row));
      const fall = alarm ? Math.abs(along(alarm.baseline) - along(alarm.mean)) : -1;
      const merit = lowerIsBetter ? 1 - along(row.mean) : along(row.mean);
      return { app: row.app, metric, total: "count" in row ? row : null, alarm, lowerIsBetter, along, fall, merit };
    });
  });
  return subjects.sort((a, b) => b.fall - a.fall || a.merit - b.merit);
}

function found(subjects, find) {
  const words = find.toLowerCase().split(/\s+/);
  return subjects.filter(({ app, metric }) => words.every((word) => `${app} ${metric}`.toLowerCase().includes(word)));
}

/** What the address names, even if it has no score in this period; or else the first of the list. */
function picked(view, subjects) {
  if (view.app !== null && view.metric !== null) {
    return subjects.find((subject) => isSame(subject, view)) ?? { app: view.app, metric: view.metric };
  }
  const candidates = found(subjects, view.find);
  return candidates.find(({ app }) => app === view.app) ?? candidates[0] ?? subjects[0];
}

function listRow(subject, isPicked) {
  const { app, metric, total, alarm, along } = subject;
  const extent = total && { left: cssPercent(along(total.low)), right: cssPercent(1 - along(total.high)) };
  const link = el(
    alarm ? "a.bad" : "a.accent",
    { href: addressWith({ app, metric }), "aria-current": isPicked },
    el("span.app", appName(app)),
    el("strong.number", total ? score(total.mean) : "–"),
    el("span.quiet", name(metric), alarm && [" ", el("span.toned", "· alarm")]),
    total && el(
      "span.interval",
      el("span.range", { style: extent }),
      el("span.point", { style: { left: cssPercent(along(total.mean)) } }),
    ),
  );
  return el("li", link);
}

function showList({ view, subjects, trend }) {
  const matches = found(subjects, view.find);
  const rows = matches.slice(0, MOST_LISTED).map((subject) => listRow(subject, isSame(subject, trend)));
  const more = matches.length - rows.length;
  const none = subjects.length ? "No app or metric has that name." : `No scores ${view.period.words}.`;
  const remark = rows.length ? more > 0 && `Search to find ${more} more.` : none;
  fill(byId("scores"), rows, remark && el("li", empty(remark)));
}

function show() {
  if (!loaded) return;
  const { view, trend } = loaded;
  // A period's link keeps what is on show, though another might come first there.
  const kept = trend ? { app: trend.app, metric: trend.metric } : {};
  const periods = PERIODS.map(({ since, label }) => [label, { ...kept, since }, since === view.period.since]);
  fill(byId("periods"), choices(periods));
  fill(byId("alarm-count"), status.alarms.length > 0 && el("span.pill.bad", counted(status.alarms.length, "alarm")));
  fill(byId("no-scores"), `No scores ${view.period.words}. ${ORIGINS}`);
  [byId("no-scores").hidden, byId("scored").hidden] = [Boolean(trend), !trend];
  if (!trend) return;
  showList(loaded);
  showTrend(status, view, trend);
}

/** The same order as before, with newcomers last. */
function inOrderOf(before, subjects) {
  const places = new Map(before.map(({ app, metric }, place) => [JSON.stringify([app, metric]), place]));
  const place = ({ app, metric }) => places.get(JSON.stringify([app, metric])) ?? before.length;
  return subjects.toSorted((a, b) => place(a) - place(b));
}

async function fetchView(view) {
  const ranked = rank(await fetchTotals(status, view));
  const keepsOrder = loaded?.view.period === view.period && isBeingPicked(byId("scores"));
  const subjects = keepsOrder ? inOrderOf(loaded.subjects, ranked) : ranked;
  const subject = picked(view, subjects);
  return { view, subjects, trend: subject && (await fetchTrend(status, view, subject)) };
}

async function load() {
  const [number, began] = [++latestLoad, performance.now()];
  nextLoadAt = Infinity;
  const answer = await fetchView(currentView()).catch((fault) => ({ fault }));
  if (number !== latestLoad) return;
  nextLoadAt = performance.now() + Math.min((performance.now() - began) * REST, LONGEST_REST);
  byId("quality-fault").hidden = !answer.fault;
  if (answer.fault) return fill(byId("quality-fault"), `These scores are not up to date. ${answer.fault.message}`);
  loaded = answer;
  show();
}

export function showQuality(latest) {
  const hasNewAlarms = latest.alarms.length !== status?.alarms.length;
  status = latest;
  show();
  if (hasNewAlarms || performance.now() >= nextLoadAt) load();
}

export function listenForViews() {
  const field = byId("find");
  field.value = currentView().find;
  field.addEventListener("input", () => location.replace(addressWith({ find: field.value || null })));
  addEventListener("hashchange", () => {
    if (document.activeElement !== field) field.value = currentView().find;
    if (status) load();
  });
}
