// Chooses the view by the URL, and shows the states that all views share: loading, an error, and asking for a token.

import { token } from "./api.js";
import { h, heading, hint, link, notice, urls } from "./dom.js";
import { diffView, releaseView } from "./release.js";
import { eventView } from "./report.js";
import { slotsView, slotView } from "./slots.js";

// A view takes the query and the path's parameters, and gives the nodes to show.
const VIEWS = [
  [/^\/?$/, slotsView],
  [/^\/slots\/([^/]+)$/, slotView],
  [/^\/slots\/([^/]+)\/events\/(\d+)$/, eventView],
  [/^\/releases\/([^/]+)$/, releaseView],
  [/^\/releases\/([^/]+)\/diff\/([^/]+)$/, diffView],
];

const main = document.querySelector("main");
const find = document.querySelector("#find");
const forget = document.querySelector("#forget");
let latest = 0;

function tokenView(refused) {
  const input = h("input", { id: "token", type: "password", required: "",
    pattern: "\\s*[!-~]+\\s*", autocomplete: "off" });
  const form = h("form.token", h("label", { for: "token" }, "Token"), input, h("button.primary", "Open"));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    token.set(input.value.trim());
    render();
  });
  return [
    heading([], "This server needs a token"),
    h("p.faint", "One with the role read is enough. It is kept until this tab is closed."),
    refused && h("div", { role: "alert" }, notice("bad", "That token was not accepted.")),
    form,
  ];
}

function errorView(error) {
  const again = h("button", { type: "button" }, "Try again");
  again.addEventListener("click", render);
  return [
    heading([[urls.slots(), "Slots"]], error.status === 404 ? "Not found" : "This could not be loaded"),
    h("div", { role: "alert" }, notice("bad", error.message, error.hint && h("p", hint(error.hint)))),
    again,
  ];
}

async function chosenView() {
  const [place, ...search] = location.hash.slice(1).split("?");
  for (const [pattern, view] of VIEWS) {
    const found = pattern.exec(place);
    if (found) return view(new URLSearchParams(search.join("?")), ...found.slice(1).map(decodeURIComponent));
  }
  return [heading([], "Not found"), h("p", "There is no such page. ", link(urls.slots(), "See all slots"), ".")];
}

async function render() {
  const mine = ++latest;
  main.setAttribute("aria-busy", "true");
  main.replaceChildren(h("p.loading", { role: "status" }, "Loading…"));
  const outcome = await chosenView().catch((error) => error);
  if (mine !== latest) return;

  const locked = outcome.status === 401;
  let nodes = outcome;
  if (locked) {
    nodes = tokenView(token.get() !== null);
    token.forget();
  } else if (outcome instanceof Error) {
    nodes = errorView(outcome);
  }
  main.replaceChildren(h("div", nodes));
  main.setAttribute("aria-busy", "false");
  find.hidden = locked;
  forget.hidden = !token.get();
  document.title = `${main.querySelector("h1").textContent} · provgate`;
  main.querySelector(locked ? "input" : "h1").focus({ preventScroll: true });
  scrollTo(0, 0);
}

find.addEventListener("submit", (event) => {
  event.preventDefault();
  const text = find.elements.text.value.trim();
  const fingerprint = /^sha256:(.+)$/.exec(text) ?? /^([0-9a-f]{12,64})$/.exec(text);
  if (text) location.hash = fingerprint ? urls.release(`sha256:${fingerprint[1]}`) : urls.slot(text);
  find.reset();
});
forget.addEventListener("click", () => {
  token.forget();
  render();
});
addEventListener("hashchange", render);
render();
