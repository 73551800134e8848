// The four figures that matter most after quality.

import { bar, byId, el, fill } from "./dom.js";
import {
  MINUTE, chosen, clock, count, counted, monthName, percent, sum, total, usd, zoneName,
} from "./format.js";
import { verdictOn } from "./health.js";

const LATEST_MINUTES = 5;

/** Where spend is heading. The service's forecast ignores the hard limit, so this stops it there. */
export function outlook({ budget, now_ms: now }) {
  const { limit_usd: limit, forecast_usd: forecast, day_ends_ms: midnight } = budget;
  const stopped = { at: now, amount: budget.spent_usd + budget.reserved_usd };
  if (budget.state === "used_up") return { ...stopped, tone: "bad", words: `Used up until midnight ${zoneName()}` };
  if (budget.state === "reserved") {
    return { ...stopped, tone: "warn", words: "The rest is reserved for now, until the judge reports its costs" };
  }
  // What an app spends past its own budget stops only that app.
  const ceiling = limit === null ? Infinity : limit + budget.overrun_usd;
  const runsOut = budget.runs_out_ms ?? midnight;
  if (limit !== null && runsOut + MINUTE < midnight) {
    const words = `At this pace, runs out at ${clock(runsOut)} ${zoneName()}`;
    return { at: runsOut, amount: ceiling, tone: "warn", words };
  }
  const [amount, isPriced] = [Math.min(forecast, ceiling), budget.expected_cost_usd !== null];
  const words = isPriced ? `On course for ${usd(amount)} by midnight` : "No forecast until costs are known";
  return { at: midnight, amount, tone: "accent", words };
}

const tile = (title, figure, suffix, ...rest) =>
  el("div.card.tile", el("h2", title), el("p.figure", figure, suffix && el("span", suffix)), rest);
const notes = (...lines) => el("div.quiet", lines.map((line) => line && el("p", line)));

function dayTile(status) {
  const { limit_usd: limit, spent_usd: spent, reserved_usd: reserved, overrun_usd: overrun } = status.budget;
  const { tone, words } = outlook(status);
  return tile(
    status.ledger ? "Spent today, by the fleet" : "Spent today",
    el("strong", usd(spent)),
    limit === null ? "with no budget set" : `of ${usd(limit)}`,
    limit !== null && bar([[tone, spent / limit], [`${tone}.faint`, reserved / limit]]),
    notes(
      tone === "accent" ? words : el(`span.toned.${tone}`, words),
      `${usd(reserved)} reserved`,
      overrun > 0 && `${usd(overrun)} is past apps' own budgets`,
    ),
  );
}

function monthTile({ budget, storage, ledger }) {
  const { month_limit_usd: limit, month_spent_usd: spent, month_assumed_usd: assumed } = budget;
  const reach = storage || ledger ? `Days begin at midnight ${zoneName()}` : "Since the start: there is no storage";
  return tile(
    `Spent in ${monthName(budget.day)}`,
    el("strong", usd(spent)),
    limit === null ? "with no monthly budget" : `of ${usd(limit)}`,
    limit !== null && bar([["accent", spent / limit], ["accent.faint", assumed / limit]]),
    notes(
      assumed > 0 ? `Plus ${usd(assumed)} assumed, for days with no books` : reach,
      budget.expected_cost_usd !== null && `On course for ${usd(budget.month_forecast_usd + assumed)}`,
    ),
  );
}

function chosenTile({ decisions_today: decisions, timeline, budget, ledger, now_ms: now }) {
  const [taken, all] = [chosen(decisions), total(decisions)];
  const latest = timeline.filter((period) => period.at_ms > now - LATEST_MINUTES * MINUTE);
  const [latelyTaken, lately] = ["chosen", "records"].map((figure) => sum(latest.map((period) => period[figure])));
  return tile(
    ledger ? "Chosen today, at this replica" : "Chosen today",
    el("strong", count(taken)),
    `of ${counted(all, "record")}`,
    bar([["accent", taken / all]]),
    notes(
      `${lately ? percent(latelyTaken / lately) : "No records"} in the last ${LATEST_MINUTES} min`,
      budget.pacing_factor < 1 && `Paced to ${percent(budget.pacing_factor)} of the set rates`,
      budget.throttle !== null && `The throttle is ${count(budget.throttle)} a minute`,
    ),
  );
}

function healthTile({ problems, spans: { accepted, refused, lost } }) {
  const [tone, words] = verdictOn(problems);
  const taken = `${counted(accepted, "span")} accepted since the start`;
  const traffic = notes(taken, `${count(refused)} refused, ${count(lost)} lost`);
  return tile("Health", el(`strong.${tone}`, words), null, traffic);
}

export function showSummary(status) {
  fill(byId("summary"), [dayTile, monthTile, chosenTile, healthTile].map((make) => make(status)));
}
