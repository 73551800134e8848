// A chart over time: its axes, and a cursor that the pointer or the arrow keys move.

import { el, empty, fill, svg } from "./dom.js";
import { MINUTE, clock, dateOf, dayName, daysAfter, roundStep, startOf } from "./format.js";

const MARGIN = { top: 8, right: 14, bottom: 22, left: 46 };
const TICK_MINUTES = [1, 2, 5, 10, 15, 30, 60, 120, 180, 240, 360, 720];
const TICK_DAYS = [1, 2, 3, 7, 14, 30];
const TICK_WIDTH = 58;
/** About the width of a digit on the value axis. */
const DIGIT_WIDTH = 6.5;
const VALUE_TICKS = 4;

export const timeLabel = (time, from) => (clock(time) === "00:00" && time > from ? "24:00" : clock(time));

/** An SVG path through points given in pixels. */
export const through = (points) => `M${points.map((point) => point.map((each) => each.toFixed(1))).join("L")}`;

/** Pairs of a time and its label, within a day. `fits` says whether ticks may be that far apart. */
export function clockTicks({ from, to, midnight }, fits) {
  const every = MINUTE * (TICK_MINUTES.find((minutes) => fits(minutes * MINUTE)) ?? 1440);
  const first = midnight + Math.ceil((from - midnight) / every) * every;
  const times = Array.from({ length: Math.floor((to - first) / every) + 1 }, (_, place) => first + place * every);
  return times.map((time) => [time, timeLabel(time, from)]);
}

/** The same over several days, counting back from the last. */
export function dayTicks({ from, to }, fits) {
  const every = TICK_DAYS.find((days) => fits(days * 1440 * MINUTE)) ?? TICK_DAYS.at(-1);
  const ticks = [];
  for (let date = dateOf(to - 1); startOf(date) >= from; date = daysAfter(date, -every)) {
    ticks.push([startOf(date), dayName(date)]);
  }
  return ticks;
}

export class Chart {
  #element;
  #picture = svg("svg", { "aria-hidden": true });
  #overlay = el("div", { "aria-live": "polite" });
  /** Each has a `time`, its `x` and its `text`. */
  #readings = [];
  /** The time under the cursor, if there is one. */
  #cursor = null;

  constructor(element) {
    this.#element = element;
    element.append(this.#picture, this.#overlay);
    const point = (event) => this.#moveTo(this.#nearest("x", event.clientX - element.getBoundingClientRect().left));
    element.addEventListener("pointermove", point);
    element.addEventListener("pointerdown", point);
    element.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && this.#moveTo(null));
    element.addEventListener("blur", () => this.#moveTo(null));
    element.addEventListener("keydown", (event) => this.#press(event));
  }

  get plotWidth() {
    return this.#element.clientWidth - MARGIN.left - MARGIN.right;
  }

  clear(message) {
    this.#readings = [];
    fill(this.#picture);
    fill(this.#overlay, empty(message));
  }

  /** `marks` gets the two scales and the top and bottom values, and returns what to draw. `label` writes a value. */
  draw({ range, ticks, lowest = 0, highest, label, marks, readings }) {
    const [{ clientWidth: width, clientHeight: height }, { from, to }] = [this.#element, range];
    const step = roundStep((highest - lowest) / VALUE_TICKS);
    const [first, last] = [Math.floor(lowest / step + 1e-9), Math.ceil(highest / step - 1e-9)];
    const values = Array.from({ length: last - first + 1 }, (_, place) => (first + place) * step);
    const [bottom, top, floor] = [values[0], values.at(-1), height - MARGIN.bottom];
    const left = Math.max(MARGIN.left, ...values.map((value) => label(value).length * DIGIT_WIDTH + 8));
    const x = (time) => left + ((time - from) / (to - from)) * (width - left - MARGIN.right);
    const y = (value) => floor - ((value - bottom) / (top - bottom)) * (floor - MARGIN.top);

    const axes = [
      values.map((value) => [
        svg("path", { class: "grid", d: through([[x(from), y(value)], [x(to), y(value)]]) }),
        svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, label(value)),
      ]),
      ticks(range, (length) => x(from + length) - x(from) >= TICK_WIDTH).map(([time, text]) =>
        svg("text", { x: x(time), y: height - 4, "text-anchor": "middle" }, text),
      ),
    ];
    fill(this.#picture, axes, marks(x, y, top, bottom));
    this.#readings = readings.map((reading) => ({ ...reading, x: x(reading.time) }));
    this.#moveTo(this.#cursor === null ? null : this.#nearest("time", this.#cursor));
  }

  #nearest(key, value) {
    const distance = (reading) => Math.abs(reading[key] - value);
    return this.#readings.reduce((best, next) => (distance(next) < distance(best) ? next : best), this.#readings[0]);
  }

  #press(event) {
    const last = this.#readings.length - 1;
    const place = this.#cursor === null ? last + 1 : this.#readings.indexOf(this.#nearest("time", this.#cursor));
    const [before, after] = [Math.max(place - 1, 0), Math.min(place + 1, last)];
    const moves = { ArrowLeft: before, ArrowRight: after, Home: 0, End: last, Escape: -1 };
    if (!(event.key in moves) || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.#moveTo(this.#readings[moves[event.key]]);
  }

  #moveTo(reading) {
    if (!this.#readings.length) return;
    this.#cursor = reading?.time ?? null;
    if (!reading) return fill(this.#overlay);
    const width = this.#element.clientWidth;
    // In the corner away from the cursor, where it fits at any width.
    const corner = reading.x < width / 2 ? { right: `${MARGIN.right}px` } : { left: `${MARGIN.left}px` };
    fill(
      this.#overlay,
      el("div.cursor", { style: { left: `${reading.x}px` } }),
      el("div.reading", { style: corner }, reading.text),
    );
  }
}
