// The latest decisions, one by one.

import { appName, byId, el, empty, fill, isBeingPicked, key, name, shown } from "./dom.js";
import { REASONS, clockSeconds, percent } from "./format.js";

const RECENT_SHOWN = 8;

let isPaused = false;
let listed = [];

function row({ record_id: id, app, at_ms: at, sample_rate: rate, eval_decision_reason: reason, late }) {
  const cells = [
    el("time.quiet", clockSeconds(at)),
    el("span.id", name(id)),
    el("span.app", appName(app)),
    el("span.number.quiet.wide", { title: "The rate applied" }, percent(rate)),
    key(reason, late ? `${REASONS[reason]} late` : REASONS[reason]),
  ];
  return el("li", el("button", { type: "button", value: id }, cells));
}

export function showRecent({ recent }) {
  const isHeld = isPaused || isBeingPicked(byId("recent"));
  if (!isHeld) listed = recent;
  byId("pause").hidden = !listed.length;
  fill(byId("pause"), isPaused ? "Resume" : "Pause");
  fill(byId("recent-hint"), listed.length > 0 && (isHeld ? "paused" : "pick one to see why"));
  const rows = shown(listed, RECENT_SHOWN, byId("all-recent")).map(row);
  fill(byId("recent"), rows.length ? rows : el("li", empty("A record shows here a few seconds after its last span.")));
}

export function listenForPause(redraw) {
  const pause = (wanted) => {
    isPaused = wanted && listed.length > 0;
    redraw();
  };
  byId("pause").addEventListener("click", () => pause(!isPaused));
  // A finger cannot hover, so its first touch stops the list.
  byId("recent").addEventListener("pointerdown", (event) => event.pointerType === "touch" && pause(true));
}
