// What is wrong, at the top of the page; and the exporters and the service, at the bottom.

import { aside, byId, el, facts, fill, name, table } from "./dom.js";
import { causes, count, counted, duration, mebibytes, sentence, shortCount, usd } from "./format.js";

/** Pairs of a heading and its cause. */
export function faults({ exporters, storage, ledger }) {
  const named = exporters.map((exporter) => [`Exporter ${exporter.name}`, exporter]);
  const parts = [...named, ["Storage", storage], ["The ledger", ledger]];
  return parts.filter(([, health]) => health && !health.up).map(([part, { fault }]) => [`${part} is failing.`, fault]);
}

function notices(status) {
  const notice = (tone, heading, text) => el(`p.notice.${tone}`, el("strong", heading), " ", sentence(text));
  const fleet = "money and scores are the whole fleet's; decisions, rates, spans and exporters are this replica's";
  return [
    faults(status).map(([heading, cause]) => notice("bad", heading, cause)),
    status.warnings.map((warning) => notice("warn", "Warning.", warning)),
    status.ledger && notice("accent", "One replica of a fleet.", fleet),
  ];
}

function state({ up, backlog }) {
  if (!up) return el("span.key.bad", "Failing");
  return backlog ? el("span.key.warn", "Behind") : el("span.key.good", "Working");
}

function exporterRows(exporter) {
  const [lost, requests] = [exporter.lost_spans > 0, exporter.lost_requests];
  return [
    el(
      "tr",
      el("th", { scope: "row" }, name(exporter.name)),
      el("td", state(exporter)),
      el("td.number", shortCount(exporter.sent_spans)),
      el("td.number.wide", shortCount(exporter.queued_spans)),
      el(lost ? "td.number.toned.bad" : "td.number", shortCount(exporter.lost_spans)),
    ),
    exporter.fault && aside("bad", sentence(exporter.fault)),
    lost && aside("bad", `Lost: ${causes(exporter.lost_by_reason)}.`),
    requests > 0 && aside("bad", `Lost ${counted(requests, "request")} of metrics or logs.`),
  ];
}

function service({ memory, storage, ledger, records, spans, budget, signals, reloads }) {
  const horizons = [records.chosen_horizon_seconds, records.skipped_horizon_seconds];
  const remembered = horizons.map((seconds) => duration(seconds * 1000));
  return facts([
    ["Memory", `${mebibytes(memory.used_bytes)} of ${mebibytes(memory.limit_bytes)}`],
    ["Storage", storage ? state(storage) : "None: a restart forgets today's spend"],
    ["Ledger", ledger ? state(ledger) : "None: the limits are this process's own"],
    ["Remembers", `chosen records for ${remembered[0]}, skipped for ${remembered[1]}`],
    ["Refused spans", causes(spans.refused_by_reason)],
    ["Refused requests", spans.refused_requests > 0 && count(spans.refused_requests)],
    ["Cost of a record", budget.expected_cost_usd && `about ${usd(budget.expected_cost_usd)}`],
    ["Cost reports", causes(budget.cost_reports)],
    ["Unbudgeted", budget.unbudgeted_usd > 0 && `${usd(budget.unbudgeted_usd)}, for records that were not chosen here`],
    ["Metrics requests", causes(signals.metrics)],
    ["Logs requests", causes(signals.logs)],
    ["Reloads", causes(reloads)],
  ]);
}

export function showHealth(status) {
  const header = [
    el("th", "Name"),
    el("th", "State"),
    el("th.number", "Sent"),
    el("th.number.wide", "Queued"),
    el("th.number", "Lost"),
  ];
  fill(byId("notices"), notices(status));
  fill(byId("exporters"), table(header, status.exporters.map(exporterRows)));
  fill(byId("service"), service(status));
}
