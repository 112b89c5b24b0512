// The pieces that every view is made of. Strings only ever become text nodes and attribute values.

import { path, query } from "./api.js";

// Control characters and direction overrides could make one name look like another.
const HIDDEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]/g;

export function visible(text) {
  return String(text).replace(HIDDEN, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) if (value != null) element.setAttribute(name, value);
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false) element.append(child instanceof Node ? child : visible(child));
  }
  return element;
}

/** An element, as in h("a.quiet", {href}, "text"). The attributes may be left out; null and false children are. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  return fill(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export const urls = {
  slots: (after) => `#/${query({ after })}`,
  slot: (slot, before) => path`#/slots/${slot}` + query({ before }),
  event: (slot, sequence) => path`#/slots/${slot}/events/${sequence}`,
  release: (fingerprint, after) => path`#/releases/${fingerprint}` + query({ after }),
  diff: (from, to) => path`#/releases/${from}/diff/${to}`,
};

export const link = (href, ...children) => h("a", { href }, children);
export const badge = (tone, text) => h(`span.badge.${tone}`, text);
export const faint = (...children) => h("span.faint", children);
export const empty = (...children) => h("p.empty", children);
export const section = (title, ...children) => h("section", h("h2", title), children);
export const short = (fingerprint) => fingerprint.replace("sha256:", "").slice(0, 12);
export const digest = (fingerprint) => h("code.digest", { title: fingerprint }, short(fingerprint));
export const releaseLink = (fingerprint) => link(urls.release(fingerprint), digest(fingerprint));
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function notice(tone, title, ...children) {
  return h(`div.notice.${tone}`, h("strong", title), " ", children);
}

/** The top of a view: the way back, as [href, text] pairs, then its heading and badges. */
export function heading(crumbs, title, ...badges) {
  return [
    crumbs.length > 0 && h("nav.crumbs", { "aria-label": "Path" }, crumbs.map((crumb) => [link(...crumb), " / "])),
    h("div.title", h("h1", { tabindex: -1 }, title), badges),
  ];
}

/** Each row is an array of cells. At phone width it becomes a card, in which each cell shows its column's name. */
export function table(columns, rows) {
  const cell = (content, index) => h("td", { "data-column": columns[index] }, h("div", content));
  return h("table",
    h("thead", h("tr", columns.map((name) => h("th", { scope: "col" }, name)))),
    h("tbody", rows.map((cells) => h("tr", cells.map(cell)))));
}

/** Names and values, as pairs. One without a value is left out. */
export function details(pairs) {
  const given = pairs.filter(([, value]) => value != null && value !== false);
  return h("dl", given.map(([name, value]) => [h("dt", name), h("dd", value)]));
}

/** Links to other pages of a list, as [href, text] pairs. One without an href is left out. */
export function pager(...pairs) {
  const links = pairs.filter(([href]) => href).map(([href, text]) => h("a.button", { href }, text));
  return links.length > 0 && h("nav.pager", { "aria-label": "Pages" }, links);
}

/** Any JSON value, as text. */
export function valueText(value) {
  const words = [value].flat();
  const isText = words.length > 0 && words.every((each) => typeof each === "string");
  const text = isText ? words.join(", ") : JSON.stringify(value);
  return text.length > 2000 ? `${text.slice(0, 2000)}…` : text;
}

/** The same, but with a digest cut short. */
export function factValue(value) {
  return typeof value === "string" && /^(sha256:)?[0-9a-f]{64}$/.test(value) ? digest(value) : valueText(value);
}

/** One of provgate's own hints, in which backquotes mark commands. */
export function hint(text) {
  return ["To do: ", text.split("`").map((piece, index) => index % 2 ? h("code", piece) : piece)];
}

export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(bytes || 1) / 10));
  return power ? `${(bytes / 1024 ** power).toFixed(1)} ${"KMGT"[power - 1]}iB` : `${bytes} B`;
}

/** In UTC, as the log has it. */
export function time(text) {
  return h("time", { datetime: text }, `${text.slice(0, 19).replace("T", " ")} UTC`);
}

export function ago(text) {
  const seconds = (Date.now() - Date.parse(text)) / 1000;
  const unit = [["day", 86400], ["hour", 3600], ["minute", 60]].find(([, length]) => seconds >= length);
  return unit ? `${count(Math.floor(seconds / unit[1]), unit[0])} ago` : "just now";
}
