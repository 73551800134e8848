// What was decided: by reason, by app, by rule, and one by one.

import { appName, bar, byId, el, empty, fill, name, shown, table } from "./dom.js";
import {
  REASONS, causes, chosen, clockSeconds, count, percent, shortCount, shortUsd, sum, total, usd,
} from "./format.js";

const APPS_SHOWN = 6;
const RULES_SHOWN = 6;
const RECENT_SHOWN = 8;

function appRow({ app, decisions, spent_usd: spent, limit_usd: limit }) {
  const all = total(decisions);
  return el(
    "tr",
    el("th", { scope: "row" }, appName(app)),
    el("td", bar(Object.keys(REASONS).map((reason) => [reason, decisions[reason] / all]), causes(decisions))),
    el("td.number.wide", shortCount(all)),
    el("td.number", shortCount(chosen(decisions))),
    el("td.number", usd(spent), limit !== null && [" ", el("span.quiet", `of\u00a0${shortUsd(limit)}`)]),
  );
}

function byRule(rules) {
  const named = Map.groupBy(rules.filter(({ rule }) => rule !== null), ({ rule }) => rule);
  const tallies = [...named].map(([rule, rows]) => {
    const add = (figure) => sum(rows.map(({ decisions }) => figure(decisions)));
    return { rule, taken: add(chosen), all: add(total) };
  });
  const busiest = tallies.sort((a, b) => b.all - a.all).slice(0, RULES_SHOWN);
  const words = busiest.map(({ rule, taken, all }) => `Rule “${rule}” chose ${count(taken)} of ${count(all)}.`);
  return words.join(" ") + (tallies.length > RULES_SHOWN ? " The metrics have the other rules." : "");
}

export function showDecisions({ decisions, apps, rules, ledger }) {
  fill(byId("decisions-scope"), ledger ? "at this replica, since its start" : "since the start");
  const reasons = Object.entries(REASONS).map(([reason, label]) =>
    el(decisions[reason] ? "li" : "li.none", el(`span.key.${reason}`, label), el("strong", count(decisions[reason]))),
  );
  fill(byId("reasons"), reasons);

  const busiest = shown(apps.toSorted((a, b) => total(b.decisions) - total(a.decisions)), APPS_SHOWN, byId("all-apps"));
  const header = [
    el("th", "App"),
    el("th", "Reasons"),
    el("th.number.wide", "Records"),
    el("th.number", "Chosen"),
    el("th.number", "Spent today"),
  ];
  fill(byId("apps"), apps.length ? table(header, busiest.map(appRow)) : empty("No app has had a record decided yet."));
  fill(byId("rules"), byRule(rules));
}

function recentRow({ record_id: id, app, at_ms: at, sample_rate: rate, eval_decision_reason: reason }) {
  const cells = [
    el("time.quiet", clockSeconds(at)),
    el("span.id", name(id)),
    el("span.wide", appName(app)),
    el("span.number.quiet.wide", { title: "The rate applied" }, percent(rate)),
    el(`span.key.${reason}`, REASONS[reason]),
  ];
  return el("li", el("button", { type: "button", value: id }, cells));
}

export function showRecent({ recent }) {
  const list = byId("recent");
  // Rows must not move from under the pointer or the keyboard. On a touch screen, hovering never ends.
  const isPointedAt = matchMedia("(hover: hover)").matches && list.querySelector("button:hover");
  const isHeld = isPointedAt || list.querySelector(":focus-visible");
  fill(byId("recent-hint"), recent.length > 0 && (isHeld ? "paused while you pick" : "pick one to see why"));
  if (isHeld) return;
  const rows = shown(recent, RECENT_SHOWN, byId("all-recent")).map(recentRow);
  fill(list, rows.length ? rows : el("li", empty("A record shows here a few seconds after its last span.")));
}
