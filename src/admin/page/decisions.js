// What was decided today: by reason, by app and by rule.

import { appName, aside, bar, byId, el, empty, fill, key, shown, table } from "./dom.js";
import { REASONS, causes, chosen, count, counted, shortCount, shortUsd, sum, total, usd } from "./format.js";

const APPS_SHOWN = 6;
const RULES_SHOWN = 6;
/** The tone and the words for a budget that takes no more. */
const STOPPED = {
  used_up: ["bad", "Its budget is used up, so its records are skipped."],
  reserved: ["warn", "The rest of its budget is reserved for now."],
};
const COLUMNS = [
  ["th", "App"],
  ["th.wide", "Reasons"],
  ["th.number", "Records"],
  ["th.number", "Chosen"],
  ["th.number", "Today"],
  ["th.number.wide", "This month"],
];

const spend = (spent, limit) => [usd(spent), limit !== null && [" ", el("span.quiet", `of\u00a0${shortUsd(limit)}`)]];

/** An app whose every trace is outside `records.match` has no row in the status, and is the one most worth seeing. */
function allApps({ apps, records: { outside_by_app: outside } }) {
  const none = Object.fromEntries(Object.keys(REASONS).map((reason) => [reason, 0]));
  const blank = { decisions_today: none, spent_usd: 0, limit_usd: null, month_spent_usd: 0, month_limit_usd: null };
  const counts = new Map(Object.entries(outside));
  const unlisted = [...counts.keys()].filter((app) => !apps.some((row) => row.app === app));
  const rows = [...apps, ...unlisted.map((app) => ({ ...blank, app }))];
  return rows.map((row) => ({ ...row, outside: counts.get(row.app) ?? 0 }));
}

function appRows({ app, decisions_today: decisions, state, outside, ...money }) {
  const all = total(decisions);
  return [
    el(
      "tr",
      el("th", { scope: "row" }, appName(app)),
      el("td.wide", bar(Object.keys(REASONS).map((reason) => [reason, decisions[reason] / all]), causes(decisions))),
      el("td.number", shortCount(all)),
      el("td.number", shortCount(chosen(decisions))),
      el("td.number", spend(money.spent_usd, money.limit_usd)),
      el("td.number.wide", spend(money.month_spent_usd, money.month_limit_usd)),
    ),
    STOPPED[state] && aside(...STOPPED[state]),
    outside > 0 && aside(all ? "quiet" : "warn", `${counted(outside, "trace")} outside records.match since the start.`),
  ];
}

function byRule(rules) {
  const named = Map.groupBy(rules.filter(({ rule }) => rule !== null), ({ rule }) => rule);
  const tallies = [...named].map(([rule, rows]) => {
    const add = (figure) => sum(rows.map(({ decisions }) => figure(decisions)));
    return { rule, taken: add(chosen), all: add(total) };
  });
  const busiest = tallies.sort((a, b) => b.all - a.all).slice(0, RULES_SHOWN);
  const words = busiest.map(({ rule, taken, all }) => `rule “${rule}” chose ${count(taken)} of ${count(all)}`);
  const more = tallies.length > RULES_SHOWN ? " The metrics have the other rules." : "";
  return words.length > 0 && `Since the start, ${words.join("; ")}.${more}`;
}

export function showDecisions(status) {
  const { decisions_today: decisions, rules, ledger } = status;
  fill(byId("decisions-scope"), ledger && "this replica's records, and the fleet's spend");
  const reasons = Object.entries(REASONS).map(([reason, label]) =>
    el(decisions[reason] ? "li" : "li.none", key(reason, label), el("strong", count(decisions[reason]))),
  );
  fill(byId("reasons"), reasons);

  const [apps, isStopped] = [allApps(status), ({ state }) => Number(state in STOPPED)];
  const traffic = (row) => total(row.decisions_today) || row.outside;
  apps.sort((a, b) => isStopped(b) - isStopped(a) || traffic(b) - traffic(a));
  const first = shown(apps, Math.max(APPS_SHOWN, sum(apps.map(isStopped))), byId("all-apps"));
  fill(byId("apps"), apps.length ? table(COLUMNS, first.map(appRows)) : empty("No app has had a record decided yet."));
  fill(byId("rules"), byRule(rules));
}
