// The top of the page: how to begin, and the four figures that matter most.

import { bar, byId, el, fill } from "./dom.js";
import { MINUTE, chosen, clock, count, counted, percent, sum, total, usd, zoneName } from "./format.js";
import { faults } from "./health.js";

/** Sums of floats miss by less than the nano-dollar in which money is kept. */
const ROUNDING = 5e-10;
const LATEST_MINUTES = 5;

/** Where spend is heading. The service's forecast ignores the hard limit, so this stops it there. */
export function outlook({ budget, now_ms: now }) {
  const { limit_usd: limit, spent_usd: spent, forecast_usd: forecast, day_ends_ms: midnight } = budget;
  const committed = spent + budget.reserved_usd;
  if (limit === null) return { at: midnight, amount: forecast };
  // What an app spends past its own budget stops only that app.
  const ceiling = limit + budget.overrun_usd;
  if (spent >= ceiling || committed + budget.expected_cost_usd > ceiling + ROUNDING) {
    return { at: now, amount: committed, usedUp: true };
  }
  const runsOut = budget.runs_out_ms ?? midnight;
  if (runsOut + MINUTE < midnight) return { at: runsOut, amount: ceiling, early: true };
  return { at: midnight, amount: Math.min(forecast, ceiling) };
}

const tile = (title, figure, suffix, ...rest) =>
  el("div.card.tile", el("h2", title), el("p.figure", figure, suffix && el("span", suffix)), rest);
const notes = (...lines) => el("div.quiet", lines.map((line) => el("p", line)));

function spendTile(status) {
  const { limit_usd: limit, spent_usd: spent, reserved_usd: reserved } = status.budget;
  const { at, amount, usedUp, early } = outlook(status);
  const tone = usedUp ? "bad" : early ? "warn" : "accent";
  const isPriced = status.budget.expected_cost_usd !== null;
  let words = isPriced ? `On course for ${usd(amount)} by midnight` : "No forecast until costs are known";
  if (early) words = `At this pace, runs out at ${clock(at)} ${zoneName()}`;
  if (usedUp) words = `Used up until midnight ${zoneName()}`;
  const { month_limit_usd: monthLimit, month_spent_usd: monthSpent, overrun_usd: overrun } = status.budget;
  const more = [
    monthLimit !== null && `${usd(monthSpent)} of ${usd(monthLimit)} this month`,
    overrun > 0 && `${usd(overrun)} is past apps' own budgets`,
  ];
  return tile(
    status.ledger ? "Spent today, by the fleet" : "Spent today",
    el("strong", usd(spent)),
    limit === null ? "with no budget set" : `of ${usd(limit)}`,
    limit !== null && bar([[tone, spent / limit], [`${tone}.faint`, reserved / limit]]),
    notes(usedUp || early ? el(`span.toned.${tone}`, words) : words, `${usd(reserved)} reserved`, ...more.filter(Boolean)),
  );
}

function chosenTile({ decisions, records, ledger }) {
  const [taken, all] = [chosen(decisions), total(decisions)];
  return tile(
    ledger ? "Chosen, at this replica" : "Chosen for evaluation",
    el("strong", count(taken)),
    `of ${counted(all, "record")}`,
    bar([["accent", taken / all]]),
    notes(all ? `${percent(taken / all)} since the start` : "None decided yet", `${count(records.open)} still open`),
  );
}

function rateTile({ timeline, budget }) {
  const latest = timeline.slice(-LATEST_MINUTES);
  const records = sum(latest.map((period) => period.records));
  const rate = sum(latest.map((period) => period.sample_rate * period.records)) / records;
  const pacing =
    budget.pacing_factor < 1 ? `Paced to ${percent(budget.pacing_factor)} of the set rates` : "Rates are as configured";
  return tile(
    "Rate in force",
    el("strong", records ? percent(rate) : "–"),
    `${records ? "mean of" : "no records in"} the last ${LATEST_MINUTES} min`,
    bar([["accent", rate]]),
    notes(pacing, budget.throttle ? `The throttle is ${count(budget.throttle)} a minute` : "No overall throttle"),
  );
}

function healthTile(status) {
  const { accepted, refused, lost } = status.spans;
  const [failing, warnings] = [faults(status).length, status.warnings.length];
  let verdict = el("strong.good", "Working");
  if (warnings) verdict = el("strong.warn", counted(warnings, "warning"));
  if (lost) verdict = el("strong.warn", "Spans lost");
  if (failing) verdict = el("strong.bad", counted(failing, "fault"));
  return tile(
    "Health",
    verdict,
    null,
    notes(`${counted(accepted, "span")} accepted`, `${count(refused)} refused, ${count(lost)} lost`),
  );
}

function welcome(receivers) {
  const settings = ([protocol, url]) => {
    // A receiver on every interface can be reached as this page was.
    const reachable = url.replace(/\/\/(0\.0\.0\.0|\[::\]):/, `//${location.hostname}:`);
    return el("pre", `export OTEL_EXPORTER_OTLP_ENDPOINT=${reachable}\nexport OTEL_EXPORTER_OTLP_PROTOCOL=${protocol}`);
  };
  return [
    el("h2", "Waiting for the first span"),
    el("p", "Point an app's OpenTelemetry exporter here, and its records will show on this page as they are decided."),
    el("div.pair", Object.entries(receivers).reverse().map(settings)),
    el("p", "No app at hand? ", el("code", "evalsieve demo --serve"), " starts another service, with made-up traffic."),
  ];
}

export function showSummary(status) {
  byId("welcome").hidden = status.spans.accepted + total(status.decisions) + status.records.open > 0;
  fill(byId("welcome"), welcome(status.receivers));
  fill(byId("summary"), [spendTile, chosenTile, rateTile, healthTile].map((make) => make(status)));
}
