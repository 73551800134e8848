// Numbers, times and reasons as people read them.

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

export const REASONS = {
  evaluated: "Evaluated",
  not_configured: "Not configured",
  not_sampled: "Not sampled",
  throttled: "Throttled",
  over_budget: "Over budget",
};

export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
export const total = (counts) => sum(Object.values(counts));
export const chosen = (decisions) => decisions.evaluated + decisions.not_configured;

const formatter = (options) => new Intl.NumberFormat("en-US", options).format;
const inCents = formatter({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
const toTenths = formatter({ maximumFractionDigits: 1 });
const toThreeDigits = formatter({ maximumSignificantDigits: 3 });
const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });

export const count = formatter({ maximumFractionDigits: 0 });
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** For axes and narrow columns. */
export const short = (number) => (Math.abs(number) < 1000 ? toThreeDigits(number) : compact(number));
export const shortCount = (number) => (number < 1e6 ? count(number) : compact(number));

/** Three digits that matter, however small it is. */
export function score(value) {
  const size = Math.abs(value);
  if (size >= 1e6) return compact(value);
  if (size >= 1000) return count(value);
  // Sums of floats leave crumbs where there should be nothing.
  if (size < 1e-12) return "0.000";
  if (size < 0.01) return size < 1e-6 ? value.toExponential(2) : toThreeDigits(value);
  return value.toFixed(size < 10 ? 3 : 1);
}

export const interval = ({ low, high }) => `${score(low)} to ${score(high)}`;

/** Cents, and for an amount below a dollar as many more digits as show three that matter. */
export function usd(amount) {
  const fine = toThreeDigits(amount);
  return `$${amount < 1 && fine.length > "0.00".length ? fine : inCents(amount)}`;
}

export const shortUsd = (amount) => (Number.isInteger(amount) || amount >= 100 ? `$${short(amount)}` : usd(amount));

/** Never shows a share as none or as all unless it is. */
export function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share > 0.999 && share < 1) return ">99.9%";
  return `${Number((share * 100).toFixed(1))}%`;
}

export const mebibytes = (bytes) => `${toTenths(bytes / 2 ** 20)} MiB`;

let zone = "UTC";
let zoned;

/** Times are shown in the budget's zone from here on. */
export function showTimesIn(name) {
  if (zoned && name === zone) return;
  zone = name;
  // Swedish writes them as ISO 8601 does.
  zoned = new Intl.DateTimeFormat("sv-SE", { timeZone: name, dateStyle: "short", timeStyle: "medium" }).format;
}
showTimesIn(zone);

export const zoneName = () => zone;
export const dateTime = (time) => zoned(time);
export const clock = (time) => dateTime(time).slice(11, 16);
export const clockSeconds = (time) => dateTime(time).slice(11, 19);

const calendar = (options) => new Intl.DateTimeFormat("en-US", { timeZone: "UTC", ...options }).format;
const [monthAndDay, monthAlone] = [calendar({ month: "short", day: "numeric" }), calendar({ month: "long" })];

/** These three take a date as `2026-12-25`. */
export const dayName = (date) => monthAndDay(Date.parse(date));
export const monthName = (date) => monthAlone(Date.parse(date));
export const daysAfter = (date, days) => new Date(Date.parse(date) + days * DAY).toISOString().slice(0, 10);

export const dateOf = (time) => dateTime(time).slice(0, 10);
export const dayAndClock = (time) => `${dayName(dateOf(time))}, ${clock(time)}`;

/** When a date begins in the zone. The second step mends the first if the zone's offset changes between them. */
export function startOf(date) {
  const closer = (time) => time + Date.parse(date) - Date.parse(`${dateTime(time).replace(" ", "T")}Z`);
  return closer(closer(Date.parse(date)));
}

export function duration(length) {
  const units = [[DAY, "d"], [HOUR, "h"], [MINUTE, "min"], [1000, "s"]];
  const place = units.findIndex(([size]) => length >= size);
  if (place < 0) return "0 s";
  const [[size, unit], finer] = units.slice(place);
  const rest = size > MINUTE && Math.floor((length % size) / finer[0]);
  return `${Math.floor(length / size)} ${unit}${rest ? ` ${rest} ${finer[1]}` : ""}`;
}

/** As `full 3, invalid 1`, without the zeros. */
export const causes = (counts) =>
  Object.entries(counts)
    .filter(([, number]) => number > 0)
    .map(([cause, number]) => `${cause.replaceAll("_", " ")} ${count(number)}`)
    .join(", ");

/** The service's messages start in lower case and have no full stop. */
export const sentence = (text) => `${text.charAt(0).toUpperCase()}${text.slice(1).replace(/\.$/, "")}.`;

/** The least of 1, 2, 2.5 or 5 times a power of ten that is no less than `least`. */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 2.5, 5, 10].find((factor) => factor * power >= least * (1 - 1e-9));
}
