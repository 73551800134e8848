// The box that says why one record was or was not evaluated.

import { bar, byId, cssPercent, el, empty, facts, fill, name } from "./dom.js";
import { REASONS, dateTime, percent, score, sentence, zoneName } from "./format.js";
import { get } from "./service.js";

const STATES = { open: "Still open", not_a_record: "Not a record", unknown: "Not known" };

/** The id and the app that were last asked about. An answer to any other question is dropped. */
let question = null;

function drawAgainstRate({ h, sample_rate: rate }) {
  return el(
    "div",
    el("div.draw", bar([["accent", rate]]), el("span.mark", { style: { left: cssPercent(h) } })),
    el("p.quiet", `A record is sampled when its draw, the mark, falls in the first ${percent(rate)} of the line.`),
  );
}

const recordButton = (id) => el("li", el("button.plain.id", { type: "button", value: id }, name(id)));

function answer(about) {
  const reason = about.eval_decision_reason;
  const isPaced = about.configured_rate > about.sample_rate;
  const verdict = reason ? el(`span.pill.${reason}`, REASONS[reason]) : el("span.pill", STATES[about.state]);
  return [
    el("div.verdict", verdict, el("span.id", name(about.record_id))),
    el("p.words", sentence(about.explanation)),
    about.records?.length > 0 && el("ul.records", about.records.map(recordButton)),
    about.sample_rate < 1 && drawAgainstRate(about),
    facts([
      ["App", about.app && name(about.app)],
      ["Rule", about.rule],
      ["Rate", reason && [percent(about.sample_rate), isPaced && `, paced from ${percent(about.configured_rate)}`]],
      ["Decided", reason && `${dateTime(about.at_ms)} ${zoneName()}`],
      ["Closed by", about.closed_by?.replaceAll("_", " ")],
      ["Scores", Object.entries(about.scores ?? {}).map(([metric, value]) => `${metric} ${score(value)}`).join(", ")],
    ]),
  ];
}

async function ask(id, app) {
  // A browser takes these as steps in the path, however they are escaped.
  if (id === "." || id === "..") throw new Error("A browser cannot ask about this id. Use evalsieve explain.");
  const path = `v1/decisions/${encodeURIComponent(id.toWellFormed())}?${new URLSearchParams({ app })}`;
  const about = await get(path, [200, 404]);
  if (!about.explanation) throw new Error("The answer was not evalsieve's. A proxy may have changed the path.");
  return about;
}

/** Asks again, since an open record is decided in time, and an unknown one may yet come. */
export async function followQuestion() {
  const asked = question;
  if (!asked) return;
  const about = await ask(...asked).catch((fault) => ({ fault }));
  if (asked !== question) return;
  // The app's name only matters to the draw of a record that is not known.
  byId("record-app").hidden = about.state !== "unknown";
  fill(byId("answer"), about.fault ? el("p.notice.bad", about.fault.message) : answer(about));
}

function explain(id, app = "") {
  question = id ? [id, app] : null;
  if (!id) fill(byId("answer"), empty("Give a record id or a trace id."));
  return followQuestion();
}

export function listenForQuestions() {
  const [idField, appField] = [byId("record-id"), byId("record-app")];
  const pick = async (event) => {
    const id = event.target.closest("button")?.value;
    if (!id) return;
    idField.value = id;
    await explain(id);
    byId("explain").scrollIntoView({ block: "nearest" });
  };
  byId("ask").addEventListener("submit", (event) => {
    event.preventDefault();
    explain(idField.value.trim(), appField.hidden ? "" : appField.value);
  });
  byId("recent").addEventListener("click", pick);
  byId("answer").addEventListener("click", pick);
  byId("to-explain").addEventListener("click", (event) => {
    event.preventDefault();
    idField.focus();
    byId("explain").scrollIntoView({ block: "nearest" });
  });
}
