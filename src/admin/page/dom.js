// Builds elements. Strings only ever become text nodes, so nothing that an app sends can be markup.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter(Boolean);

function build(element, { style = {}, ...attributes }, children) {
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  // The content security policy forbids the style attribute, and allows this.
  Object.assign(element.style, style);
  element.append(...present(children));
  return element;
}

/** `spec` is a tag with its classes, as `td.number`. Falsy children are left out. */
export function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  return build(element, attributes, children);
}

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replaces only the children that changed, so that a selection in the others survives. */
export function fill(parent, ...children) {
  const fresh = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  if (fresh.length !== parent.childNodes.length) return parent.replaceChildren(...fresh);
  [...parent.childNodes].forEach((old, place) => old.isEqualNode(fresh[place]) || old.replaceWith(fresh[place]));
}

/** Users' text, cut to fit, and whole in its tooltip. */
export const name = (text) => el("bdi.name", { title: text }, text);
export const appName = (app) => name(app || "(no app)");

export const empty = (...text) => el("p.empty", text);
export const cssPercent = (share) => `${(Math.min(Math.max(share, 0), 1) * 100).toFixed(2)}%`;

/** `parts` are pairs of a class and a share of the whole. */
export function bar(parts, label) {
  const part = ([tone, share]) => share > 0 && el(`span.${tone}`, { style: { width: cssPercent(share) } });
  return el("div.bar", label ? { role: "img", "aria-label": label, title: label } : {}, parts.map(part));
}

export const table = (header, rows) => el("table", el("thead", el("tr", header)), el("tbody", rows));

/** A row that remarks on the one above it. */
export const aside = (tone, text) => el(`tr.aside.${tone}`, el("td", { colspan: 3 }, text));

/** Pairs of a term and its value; those with no value are left out. */
export const facts = (pairs) =>
  el("dl.facts", pairs.map(([term, value]) => value && [el("dt", term), el("dd", value)]));

/** The first `most` of the items, unless the button has been pressed for all. */
export function shown(items, most, button) {
  const expanded = button.getAttribute("aria-expanded") === "true";
  button.hidden = items.length <= most;
  fill(button, expanded ? "Show fewer" : `Show all ${items.length}`);
  return expanded ? items : items.slice(0, most);
}
