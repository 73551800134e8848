// The course of the day: spend against the budget, and the rate against the traffic.

import { Chart, clockTicks, through, timeLabel } from "./chart.js";
import { byId, el, fill, key, svg } from "./dom.js";
import { MINUTE, clock, count, counted, percent, short, shortCount, shortUsd, sum, usd } from "./format.js";
import { outlook } from "./summary.js";

const SHORTEST_VIEW = 5 * MINUTE;
/** Data that would take less of an axis than this gets a closer view. */
const LEAST_SHARE = 0.2;
const BUCKET_MINUTES = [1, 2, 5, 10, 15, 20, 30, 60];
const BUCKET_WIDTH = 5;

const spendChart = new Chart(byId("spend-chart"));
const rateChart = new Chart(byId("rate-chart"));

/** From the first minute to midnight or, for a young process, to a little past now. */
function view({ timeline, budget, now_ms: now }) {
  const from = timeline[0]?.at_ms ?? now - (now % MINUTE);
  const midnight = budget.day_ends_ms;
  if (now - from >= LEAST_SHARE * (midnight - from)) return { from, to: midnight, midnight };
  const length = Math.ceil(((now - from + 1) * 1.25) / SHORTEST_VIEW) * SHORTEST_VIEW;
  return { from, to: Math.min(from + length, midnight), midnight };
}

/** The timeline's minutes, joined until each group is wide enough to see. */
function buckets({ timeline, now_ms: now }, { from, to }) {
  const fits = (minutes) => ((minutes * MINUTE) / (to - from)) * rateChart.plotWidth >= BUCKET_WIDTH;
  const size = MINUTE * (BUCKET_MINUTES.find(fits) ?? BUCKET_MINUTES.at(-1));
  // A clock that was set back leaves minutes that lie ahead.
  const past = timeline.filter((period) => period.at_ms <= now);
  // A group that has only just begun would jump about, so it joins the one before.
  const startOf = (time) => time - (time % size);
  const last = startOf(now - size / 2);
  return [...Map.groupBy(past, (period) => Math.min(startOf(period.at_ms), last))].map(([start, periods]) => {
    const records = sum(periods.map((period) => period.records));
    const [begins, ends] = [Math.max(start, from), start === last ? now : start + size];
    return {
      begins,
      ends,
      records,
      chosen: sum(periods.map((period) => period.chosen)),
      perMinute: records / Math.max((ends - begins) / MINUTE, 1),
      rate: records ? sum(periods.map((period) => period.sample_rate * period.records)) / records : null,
      spent: periods.at(-1).spent_usd,
      reserved: periods.at(-1).reserved_usd,
    };
  });
}

const dot = ([cx, cy]) => svg("circle", { cx, cy, r: 4.5 });

function showSpend(status, range, groups) {
  const { budget, now_ms: now } = status;
  const { limit_usd: limit, spent_usd: spent } = budget;
  const ahead = outlook(status);
  if (!groups.length || Math.max(spent, ahead.amount) === 0) {
    fill(byId("spend-legend"));
    return spendChart.clear("Nothing spent today. Cost comes from the evaluator's spans, or from POST /v1/costs.");
  }
  // A fleet may have spent something before this replica began.
  const start = [range.from, status.ledger ? status.timeline[0].spent_usd : 0];
  const past = [start, ...groups.slice(0, -1).map((group) => [group.ends, group.spent]), [now, spent]];
  const inView = ahead.at > range.to ? (range.to - now) / (ahead.at - now) : 1;
  const edge = spent + (ahead.amount - spent) * inView;
  const isPriced = budget.expected_cost_usd !== null;
  const future = [[now, spent], [Math.min(ahead.at, range.to), edge], [range.to, edge]];
  const reached = Math.max(edge, ...past.map(([, amount]) => amount));
  const showsLimit = limit !== null && reached >= LEAST_SHARE * limit;
  const { tone } = ahead;

  fill(
    byId("spend-legend"),
    key("accent", "Spent"),
    isPriced && key(`dashed.${tone}`, "Forecast"),
    limit !== null && (showsLimit ? key("limit", "Budget") : el("span", `Budget of ${usd(limit)} is off the scale`)),
  );
  spendChart.draw({
    range,
    ticks: clockTicks,
    highest: Math.max(reached, showsLimit ? limit : 0, 1e-6),
    label: shortUsd,
    readings: groups.map((group) => ({
      time: group.ends,
      text: `${clock(group.ends)}\n${usd(group.spent)} spent\n${usd(group.reserved)} reserved`,
    })),
    marks(x, y) {
      const scaled = (points) => points.map(([time, amount]) => [x(time), y(amount)]);
      return [
        svg("path", { class: "area", d: through(scaled([[start[0], 0], ...past, [now, 0]])) }),
        showsLimit && svg("path", { class: "limit", d: through(scaled([[range.from, limit], [range.to, limit]])) }),
        isPriced && svg("path", { class: `dashed ${tone}`, d: through(scaled(future)) }),
        svg("path", { class: "line", d: through(scaled(past)) }),
        dot([x(now), y(spent)]),
      ];
    },
  });
}

function showRate({ decisions_today: decisions }, range, groups) {
  const busy = groups.filter((group) => group.records > 0);
  if (!busy.length) {
    fill(byId("rate-legend"));
    return rateChart.clear("No records decided today.");
  }
  const peak = Math.max(...busy.map((group) => group.perMinute));
  const middle = (group) => (group.begins + group.ends) / 2;
  const traffic = `Records, up to ${shortCount(Math.ceil(peak))} a minute`;
  // The rate is what the rules and pacing let through. A hard limit may then cut what they chose.
  const wasCut = decisions.throttled + decisions.over_budget > 0;
  const taken = (group) => group.chosen / group.records;
  const afterLimits = wasCut && key("dashed.bad", "Chosen, after limits");
  fill(byId("rate-legend"), key("accent", "Mean rate"), afterLimits, key("muted", traffic));
  rateChart.draw({
    range,
    ticks: clockTicks,
    highest: Math.max(...busy.map((group) => Math.max(group.rate, wasCut ? taken(group) : 0))) || 1,
    label: (share) => `${short(share * 100)}%`,
    readings: busy.map((group) => ({
      time: middle(group),
      text:
        `${clock(group.begins)} to ${timeLabel(group.ends, range.from)}\nrate ${percent(group.rate)}\n` +
        `${count(group.chosen)} of ${counted(group.records, "record")} chosen`,
    })),
    marks(x, y, top) {
      const column = (group) => {
        const [left, right, height] = [x(group.begins), x(group.ends), y((group.perMinute / peak) * top * 0.6)];
        const gap = (right - left) * 0.1;
        return through([[left + gap, y(0)], [left + gap, height], [right - gap, height], [right - gap, y(0)]]);
      };
      // The line breaks where there were no records, and so no rate.
      const stretch = (share) => (group, place) => {
        const joinsLast = busy[place - 1]?.ends === group.begins;
        const joinsNext = busy[place + 1]?.begins === group.ends;
        const times = [!joinsLast && group.begins, middle(group), !joinsNext && group.ends].filter(Boolean);
        return through(times.map((time) => [x(time), y(share(group))])).replace("M", joinsLast ? "L" : "M");
      };
      return [
        svg("path", { class: "columns", d: busy.map(column).join("") }),
        svg("path", { class: "line", d: busy.map(stretch((group) => group.rate)).join("") }),
        wasCut && svg("path", { class: "dashed bad", d: busy.map(stretch(taken)).join("") }),
        dot([x(busy.at(-1).ends), y(busy.at(-1).rate)]),
      ];
    },
  });
}

export function showDay(status) {
  const range = view(status);
  const groups = buckets(status, range);
  showSpend(status, range, groups);
  showRate(status, range, groups);
}
