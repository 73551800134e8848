// Builds elements. Strings only ever become text nodes, so nothing that an app sends can be markup.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter(Boolean);

function build(element, { style = {}, ...attributes }, children) {
  for (const [attribute, value] of Object.entries(attributes)) element.setAttribute(attribute, value);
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

/** Changes only what differs, so that the focus, a selection and a scroll position survive. */
export function fill(parent, ...children) {
  const fresh = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  [...parent.childNodes].forEach((old, place) => (place < fresh.length ? patch(old, fresh[place]) : old.remove()));
  parent.append(...fresh.slice(parent.childNodes.length));
}

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old instanceof Text) return old.replaceWith(fresh);
  for (const attribute of old.getAttributeNames()) if (!fresh.hasAttribute(attribute)) old.removeAttribute(attribute);
  for (const { name: attribute, value } of fresh.attributes) {
    if (attribute === "style") old.style.cssText = value;
    else old.setAttribute(attribute, value);
  }
  fill(old, [...fresh.childNodes]);
}

/** Rows must not move from under the pointer or the keyboard. On a touch screen, hovering never ends. */
export function isBeingPicked(list) {
  const isPointedAt = matchMedia("(hover: hover)").matches && list.querySelector(":is(a, button):hover");
  return Boolean(isPointedAt || list.querySelector(":focus-visible"));
}

/** Users' text. It wraps and is never cut, since names often differ only at their ends. */
export const name = (text) => el("bdi.name", text);
export const appName = (app) => name(app || "(no app)");

export const key = (classes, text) => el(`span.key.${classes}`, text);
export const notice = (tone, heading, ...text) => el(`p.notice.${tone}`, el("strong", heading), " ", text);
export const empty = (...text) => el("p.empty", text);
export const cssPercent = (share) => `${(Math.min(Math.max(share, 0), 1) * 100).toFixed(2)}%`;

/** `parts` are pairs of a class and a share of the whole. */
export function bar(parts, label) {
  const part = ([tone, share]) => share > 0 && el(`span.${tone}`, { style: { width: cssPercent(share) } });
  return el("div.bar", label ? { role: "img", "aria-label": label, title: label } : {}, parts.map(part));
}

/** `columns` are pairs of a heading's `spec` and its text. */
export const table = (columns, rows) =>
  el("table", el("thead", el("tr", columns.map(([spec, text]) => el(spec, text)))), el("tbody", rows));

/** A row that remarks on the one above it. */
export const aside = (tone, text) => el(`tr.aside.${tone}`, el("td", { colspan: 4 }, text));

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
