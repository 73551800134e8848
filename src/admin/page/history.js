// Fetches what a view needs from /v1/scores.

import { daysAfter, startOf } from "./format.js";
import { get } from "./service.js";

/** Hours are kept for no longer. */
const MOST_DAYS_BY_HOUR = 7;
/** With fewer scores an hour, the intervals hide the course, and days show it better. */
const LEAST_AN_HOUR = 50;

export const isSame = (a, b) => a.app === b.app && a.metric === b.metric;

const rows = async (query) => (await get(`v1/scores?${new URLSearchParams(query)}`)).scores;
const firstDay = ({ budget }, { period }) => daysAfter(budget.day, 1 - period.days);

/** A row for each app and metric. */
export const fetchTotals = (status, view) => rows({ since: firstDay(status, view) });

/** The steps that the period can be shown in. */
export function stepsOf({ days }) {
  if (days === 1) return ["hour"];
  return days <= MOST_DAYS_BY_HOUR ? ["hour", "day"] : ["day"];
}

/** When each version was first scored, leaving out those that were there from the start. */
function releases(byVersion, earlier) {
  const start = earlier.length ? -Infinity : Math.min(...byVersion.map((row) => row.at_ms));
  const isNew = ({ version }) => version !== null && !earlier.some((row) => row.version === version);
  const firsts = [...Map.groupBy(byVersion.filter(isNew), (row) => row.version).values()].map(([first]) => first);
  return firsts.filter((first) => first.at_ms > start).sort((a, b) => a.at_ms - b.at_ms);
}

/** One app's metric through the period. `subject` has the `app`, the `metric`, and its `total` row if it has one. */
export async function fetchTrend(status, view, subject) {
  const [since, steps, { labels }] = [firstDay(status, view), stepsOf(view.period), status.score_settings];
  const isBusy = subject.total?.count >= LEAST_AN_HOUR * 24 * view.period.days;
  const step = steps.includes(view.step) ? view.step : steps.at(isBusy ? 0 : -1);
  const by = labels.includes(view.by) ? view.by : null;
  // An empty name asks for every app, and so also gets those that have one.
  const own = async (query) =>
    (await rows({ app: subject.app, metric: subject.metric, since, ...query })).filter((row) => isSame(row, subject));
  const hasVersions = labels.includes("version");
  const [course, parts, byVersion, earlier] = await Promise.all([
    own({ by: by ? `${step},${by}` : step }),
    by ? own({ by }) : [],
    hasVersions ? own({ by: "hour,version" }) : [],
    hasVersions ? own({ since: 0, until: since, by: "version" }) : [],
  ]);
  return { ...subject, step, by, from: startOf(since), course, parts, releases: releases(byVersion, earlier) };
}
