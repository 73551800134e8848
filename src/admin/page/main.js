// Keeps the page in step with /v1/status.

import { showDay } from "./day.js";
import { showDecisions } from "./decisions.js";
import { byId, el, fill } from "./dom.js";
import { followQuestion, listenForQuestions } from "./explain.js";
import { clockSeconds, dateTime, duration, showTimesIn, zoneName } from "./format.js";
import { showHealth, showVerdict } from "./health.js";
import { listenForViews, showQuality } from "./quality.js";
import { listenForPause, showRecent } from "./recent.js";
import { get } from "./service.js";
import { showSummary } from "./summary.js";
import { showWelcome } from "./welcome.js";

const REFRESH = 2000;
const PANELS = [showHealth, showWelcome, showQuality, showSummary, showDay, showDecisions, showRecent];
const main = document.querySelector("main");
let status;

function show() {
  if (!status) return;
  main.hidden = false;
  showTimesIn(status.budget.time_zone);
  fill(byId("zone"), `All times are in ${zoneName()}.`);
  const up = duration(status.now_ms - status.started_ms);
  fill(byId("about"), `${status.version} · up ${up} · ${dateTime(status.now_ms)} ${zoneName()}`);
  for (const panel of PANELS) panel(status);
}

function showConnection(fault) {
  const since = status ? ` These figures are from ${clockSeconds(status.now_ms)} ${zoneName()}.` : "";
  fill(byId("outage"), fault && [el("strong", fault.message), `${since} Trying again.`]);
  byId("outage").hidden = !fault;
  fill(byId("connection"), fault ? "Offline" : "Live");
  showVerdict(fault ? null : status.problems);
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
  followQuestion();
}

for (const button of document.querySelectorAll("button.more")) {
  button.addEventListener("click", () => {
    button.setAttribute("aria-expanded", button.getAttribute("aria-expanded") !== "true");
    show();
  });
}
byId("loading").remove();
listenForQuestions();
listenForViews();
listenForPause(show);
// Charts are drawn to the width that they have.
new ResizeObserver(() => requestAnimationFrame(show)).observe(byId("spend-chart"));
refresh();
