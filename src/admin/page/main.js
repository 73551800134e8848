// Keeps the page in step with /v1/status.

import { showDay } from "./day.js";
import { showDecisions, showRecent } from "./decisions.js";
import { byId, el, fill } from "./dom.js";
import { listenForQuestions } from "./explain.js";
import { clockSeconds, duration, showTimesIn, zoneName } from "./format.js";
import { showHealth } from "./health.js";
import { showScores } from "./scores.js";
import { get } from "./service.js";
import { showSummary } from "./summary.js";

const REFRESH = 2000;
const main = document.querySelector("main");
let status;

function show() {
  if (!status) return;
  main.hidden = false;
  showTimesIn(status.budget.time_zone);
  fill(byId("zone"), `All times are in ${zoneName()}.`);
  const up = duration(status.now_ms - status.started_ms);
  fill(byId("about"), `${status.version} · up ${up} · ${status.budget.day} ${clockSeconds(status.now_ms)} ${zoneName()}`);
  for (const panel of [showSummary, showDay, showDecisions, showScores, showRecent, showHealth]) panel(status);
}

function showConnection(fault) {
  const since = status ? ` These figures are from ${clockSeconds(status.now_ms)} ${zoneName()}.` : "";
  fill(byId("outage"), fault && [el("strong", fault.message), `${since} Trying again.`]);
  byId("outage").hidden = !fault;
  byId("connection").className = `pill ${fault ? "bad" : "good"}`;
  fill(byId("connection"), fault ? "Offline" : "Live");
  main.classList.toggle("stale", Boolean(fault));
}

async function refresh() {
  // A tab that nobody sees should cost the service nothing.
  if (document.hidden && status) return document.addEventListener("visibilitychange", refresh, { once: true });
  try {
    status = await get("v1/status");
  } catch (fault) {
    return showConnection(fault);
  } finally {
    setTimeout(refresh, REFRESH);
  }
  showConnection(null);
  show();
}

for (const button of document.querySelectorAll("button.more")) {
  button.addEventListener("click", () => {
    button.setAttribute("aria-expanded", button.getAttribute("aria-expanded") !== "true");
    show();
  });
}
byId("loading").remove();
listenForQuestions();
// Charts are drawn to the width that they have.
new ResizeObserver(() => status && showDay(status)).observe(byId("spend-chart"));
refresh();
