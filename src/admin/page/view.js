// Which view of quality is shown. It lives in the address, so that it can be sent to someone.

export const PERIODS = [
  { since: "today", days: 1, label: "Today", words: "today" },
  ...[7, 30, 90].map((days) => ({ since: `${days}d`, days, label: `${days} days`, words: `in the last ${days} days` })),
];
const USUAL_PERIOD = PERIODS[1];

const parameters = () => new URLSearchParams(location.hash.slice(1));

/** `app` and `metric` are null until one is picked, and so are the label `by` and the `step` of the chart. */
export function currentView() {
  const given = parameters();
  return {
    period: PERIODS.find(({ since }) => since === given.get("since")) ?? USUAL_PERIOD,
    find: given.get("find") ?? "",
    ...Object.fromEntries(["app", "metric", "by", "step"].map((key) => [key, given.get(key)])),
  };
}

/** The address of this view with some changes. Null takes a parameter away. */
export function addressWith(changes) {
  const next = parameters();
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) next.delete(key);
    else next.set(key, value);
  }
  // An empty fragment would scroll to the top.
  return `#${next.size ? next : `since=${USUAL_PERIOD.since}`}`;
}
