// How to begin, until the first span has come.

import { byId, el, fill } from "./dom.js";
import { total } from "./format.js";

function setUp([protocol, url], needsToken) {
  // A receiver on every interface can be reached as this page was.
  const reachable = url.replace(/\/\/(0\.0\.0\.0|\[::\]):/, `//${location.hostname}:`);
  const headers = needsToken && 'HEADERS="authorization=Bearer%20$TOKEN"';
  const lines = [`ENDPOINT=${reachable}`, `PROTOCOL=${protocol}`, headers];
  return el("pre", lines.filter(Boolean).map((line) => `export OTEL_EXPORTER_OTLP_${line}`).join("\n"));
}

export function showWelcome({ receivers, senders_need_token: needsToken, spans, decisions, records, apps }) {
  byId("welcome").hidden = spans.accepted + total(decisions) + records.open + apps.length > 0;
  fill(
    byId("welcome"),
    el("h2", spans.refused + spans.refused_requests ? "No span has been accepted yet" : "Waiting for the first span"),
    el("p", "Point an app's OpenTelemetry exporter here, and its records will show on this page as they are decided."),
    el("div.pair", Object.entries(receivers).reverse().map((receiver) => setUp(receiver, needsToken))),
    needsToken && el("p", "Senders need a token: TOKEN is one of ", el("code", "receivers.otlp.bearer_tokens"), "."),
    el("p", "No app at hand? ", el("code", "evalsieve demo --serve"), " starts another service, with made-up traffic."),
  );
}
