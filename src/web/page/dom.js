// Building elements. Every string becomes a text node, so nothing in a transcript is markup.

/** Invisible and bidirectional control characters. The same set as src/text.rs. */
const HIDDEN = /[^\P{Cc}\n\t]|[\u200b\u2028-\u202e\u2060-\u2069\ufeff\u{e0000}-\u{e007f}]/gu;

function visible(text) {
  const spelled = (character) => `\\u{${character.codePointAt(0).toString(16)}}`;
  return String(text).replaceAll("\r\n", "\n").replace(HIDDEN, spelled);
}

/** An element from "tag.class.class", then attributes if there are any, then children. */
function h(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  return initElement(document.createElement(tag), classes, rest);
}

function svg(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  return initElement(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, rest);
}

function initElement(element, classes, rest) {
  element.classList.add(...classes.filter(Boolean));
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value === true ? "" : visible(value));
  }
  return fill(element, rest);
}

/** Replaces an element's children. Those that are null, false or empty are left out. */
function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child == null || child === false || child === "") continue;
    element.append(child instanceof Node ? child : visible(child));
  }
  return element;
}

const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const percent = (share) => (share == null ? "–" : `${(share * 100).toFixed(1)}%`);
const points = (share) => `${share < 0 ? "−" : "+"}${Math.abs(share * 100).toFixed(1)}`;
const isObject = (value) => typeof value === "object" && value != null && !Array.isArray(value);
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

const card = (title, ...content) => h("section.card", h("h2", title), content);
const width = (share) => ({ style: { width: `${share * 100}%` } });
const keyHint = (key) => h("kbd", { "aria-hidden": "true" }, key);

function table(header, rows) {
  const line = ([first, ...cells]) =>
    h("tr", h("th", { scope: "row" }, first), cells.map((cell) => h("td", cell)));
  const head = h("tr", header.map((cell) => h("th", { scope: "col" }, cell)));
  return h("table", h("thead", head), h("tbody", rows.map(line)));
}

function facts(pairs) {
  const given = pairs.filter(([, value]) => value);
  return h("dl.facts", given.map(([name, value]) => [h("dt", name), h("dd", value)]));
}

/** `chosen`, and the argument of `onChoice`, are indices into `names`. */
function dropdown(id, label, names, chosen, onChoice) {
  const onchange = ({ target }) => onChoice(target.selectedIndex);
  return h("select", { id, "aria-label": label, onchange }, names.map((name, at) => h("option", { selected: at === chosen }, name)));
}

/** Restores keyboard focus after a redraw. */
function keepingFocus(redraw) {
  const { id } = document.activeElement;
  redraw();
  byId(id)?.focus({ preventScroll: true });
}

function openDialog(title, ...content) {
  const dialog = byId("dialog");
  const close = h("button", { onclick: () => dialog.close() }, "Close", keyHint("Esc"));
  const body = h("div.body", { tabindex: 0 }, content);
  fill(dialog, h("header", h("h2", { id: "dialog-title" }, title), close), body);
  if (!dialog.open) dialog.showModal();
  body.focus();
}

/** A message replaces only the last of its own kind, so that "Saved" does not hide one that must be read. */
function toast(message, { isError = false, isNotable = false } = {}) {
  const kind = (isError && "error") || (isNotable && "notable") || "routine";
  const shown = h(`p.${kind}`, message);
  byId("toast").querySelector(`.${kind}`)?.remove();
  byId("toast").append(shown);
  setTimeout(() => shown.remove(), kind === "routine" ? 3500 : 8000);
}
