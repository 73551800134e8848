// What is wrong, at the top of the page; and the exporters and the service, at the bottom.

import { aside, byId, el, facts, fill, key, name, notice, table } from "./dom.js";
import {
  causes, clockSeconds, count, counted, dateOf, dayAndClock, duration, mebibytes, sentence, shortCount, usd,
} from "./format.js";

/** A tone and a word or two. Health is the status's list of problems, and nothing else. */
export const verdictOn = (problems) =>
  problems.length ? ["bad", counted(problems.length, "problem")] : ["good", "Working"];

/** `problems` is null while the service does not answer. */
export function showVerdict(problems) {
  const [tone, words] = problems ? verdictOn(problems) : ["muted", "Health unknown"];
  Object.assign(byId("verdict"), { hidden: false, className: `pill ${tone}` });
  fill(byId("verdict"), words);
  document.title = tone === "good" ? "evalsieve" : `${words} · evalsieve`;
}

/** A message says what is wrong, and then after a colon or a semicolon why, and what to do. */
function problemNotice({ message, since_ms: since }, { budget }) {
  const [, what, rest] = /^(.*?[:;])( .*)$/s.exec(sentence(message)) ?? [null, sentence(message), ""];
  const when = dateOf(since) === budget.day ? clockSeconds(since) : dayAndClock(since);
  return notice("bad", what, rest.trim(), " ", el("span.since", `Since ${when}`));
}

const FLEET = "Money and scores are the whole fleet's; problems, decisions, spans and exporters are this replica's.";

/** How a problem shows beside its exporter or source. */
const STATES = { failing: "Failing", silent: "No answer", behind: "Behind" };

function state(problems, part, subject = null) {
  const has = (word) => problems.some((problem) => problem.kind === `${part}_${word}` && problem.subject === subject);
  const word = Object.keys(STATES).find(has);
  return word ? key("bad", STATES[word]) : key("good", "Working");
}

function exporterRows(exporter, problems) {
  const [lost, requests] = [exporter.lost_spans > 0, exporter.lost_requests];
  return [
    el(
      "tr",
      el("th", { scope: "row" }, name(exporter.name)),
      el("td", state(problems, "exporter", exporter.name)),
      el("td.number", shortCount(exporter.sent_spans)),
      el("td.number.wide", shortCount(exporter.queued_spans)),
      el("td.number", shortCount(exporter.lost_spans)),
    ),
    lost && aside("quiet", `Lost: ${causes(exporter.lost_by_reason)}.`),
    requests > 0 && aside("quiet", `Lost ${counted(requests, "request")} of metrics or logs.`),
    causes(exporter.redacted) && aside("quiet", `Redacted: ${causes(exporter.redacted)}.`),
  ];
}

function sourceTable({ sources, problems }) {
  const row = (source) =>
    el(
      "tr",
      el("th", { scope: "row" }, name(source.name)),
      el("td", state(problems, "source", source.name)),
      el("td.number", shortCount(source.scores)),
    );
  return sources.length > 0 && table([["th", "Source"], ["th", "State"], ["th.number", "Scores read"]], sources.map(row));
}

const share = (part) => `${mebibytes(part.used_bytes)} of ${mebibytes(part.limit_bytes)}`;

function kept(late) {
  const [reach, wanted] = [late.kept_horizon_seconds, late.keep_skipped_seconds].map((seconds) => duration(seconds * 1000));
  const early = late.crowded_out > 0 ? `; ${count(late.crowded_out)} let go early for lack of room` : "";
  const chosen = `${count(late.decisions.evaluated)} chosen late`;
  return `${counted(late.kept, "skipped record")}, reaching back ${reach} of ${wanted}; ${chosen}${early}`;
}

function service(status) {
  const { problems, memory, storage, ledger, records, spans, budget, signals, late } = status;
  const horizons = [records.chosen_horizon_seconds, records.skipped_horizon_seconds];
  const remembered = horizons.map((seconds) => duration(seconds * 1000));
  return facts([
    ["Memory", share(memory)],
    ["Storage", storage ? [state(problems, "storage"), `, with ${share(storage)}`] : "None: a restart forgets all"],
    ["Damage", storage?.damaged > 0 && `${counted(storage.damaged, "place")} in storage could not be read back`],
    ["Ledger", ledger ? state(problems, "ledger") : "None: the limits are this process's own"],
    ["Open records", count(records.open)],
    ["Closed by", causes(records.closed_by)],
    ["Remembers", `chosen records for ${remembered[0]}, skipped for ${remembered[1]}`],
    ["Keeps", late.keep_skipped_seconds > 0 && kept(late)],
    ["Feedback", causes(late.feedback)],
    ["Refused spans", causes(spans.refused_by_reason)],
    ["Refused requests", spans.refused_requests > 0 && count(spans.refused_requests)],
    ["Cost of a record", budget.expected_cost_usd && `about ${usd(budget.expected_cost_usd)}`],
    ["Cost reports", causes(budget.cost_reports)],
    ["Unbudgeted", budget.unbudgeted_usd > 0 && `${usd(budget.unbudgeted_usd)} today, for records not chosen here`],
    ["Scores", causes(status.score_reports)],
    ["Metrics requests", causes(signals.metrics)],
    ["Logs requests", causes(signals.logs)],
    ["Reloads", causes(status.reloads)],
  ]);
}

export function showHealth(status) {
  const { problems, warnings, ledger, exporters } = status;
  const columns = [["th", "Name"], ["th", "State"], ["th.number", "Sent"], ["th.number.wide", "Queued"], ["th.number", "Lost"]];
  fill(byId("problems"), problems.map((problem) => problemNotice(problem, status)));
  fill(
    byId("notices"),
    warnings.map((warning) => notice("warn", "Warning.", sentence(warning))),
    ledger && notice("accent", "One replica of a fleet.", FLEET),
  );
  fill(byId("exporters"), table(columns, exporters.map((exporter) => exporterRows(exporter, problems))), sourceTable(status));
  fill(byId("service"), service(status));
}
