// All slots at a glance, and one slot's history.

import { get, path } from "./api.js";
import {
  ago, badge, count, details, empty, faint, h, heading, link, notice, pager, releaseLink, section, table, time, urls,
} from "./dom.js";

const SLOTS_A_PAGE = 100;
const EVENTS_A_PAGE = 50;
const TONES = { activated: "good", overridden: "warn", refused: "bad" };

const toneOf = (event) => TONES[event.outcome] ?? "plain";

/** What an event did, in a word or two. */
export function outcomeBadge({ action, outcome, promoted_from: source }) {
  let text = outcome[0].toUpperCase() + outcome.slice(1);
  if (action === "rollback") text = outcome === "activated" ? "Rolled back" : `Rollback ${outcome}`;
  else if (source && outcome === "activated") text = `Promoted from ${source}`;
  return badge(toneOf({ outcome }), text);
}

export function revokedNotice(revoked) {
  return revoked && notice("bad", `Revoked by ${revoked.actor}:`, revoked.reason);
}

function troubles(slot) {
  return [
    slot.revoked && badge("bad", "Revoked"),
    slot.active && slot.event.outcome === "overridden" && badge("warn", "Overridden"),
    !slot.in_sync && badge("warn", "Out of sync"),
    slot.runtime_in_doubt && badge("warn", "Runtime in doubt"),
  ].filter(Boolean);
}

function state(slot) {
  if (troubles(slot).length > 0) return troubles(slot);
  return slot.active ? badge("good", "Live") : badge("plain", "Nothing live");
}

function slotRow(slot) {
  return [
    h("strong", link(urls.slot(slot.slot), slot.slot)),
    state(slot),
    slot.label ?? faint("—"),
    slot.active ? releaseLink(slot.active) : faint("—"),
    slot.event ? [ago(slot.event.time), h("div.small.faint", time(slot.event.time))] : faint("—"),
    slot.event?.actor ?? faint("—"),
  ];
}

export async function slotsView(search) {
  const after = search.get("after");
  const { slots, next, total } = await get("/slots", { after, limit: SLOTS_A_PAGE });
  if (!total) {
    const command = h("code", "provgate activate SLOT MODEL");
    return [heading([], "Slots"), empty("There are no slots yet. ", command, " makes one.")];
  }
  const troubled = slots.filter((slot) => troubles(slot).length > 0).length;
  const shown = slots.length === total ? count(total, "slot") : `${slots.length} of ${count(total, "slot")}`;
  return [
    heading([], "Slots"),
    h("p.faint", shown, troubled > 0 && `, of which ${troubled} ${troubled === 1 ? "needs" : "need"} attention`),
    table(["Slot", "State", "Label", "Release", "Since", "By"], slots.map(slotRow)),
    pager([after && urls.slots(), "First page"], [next && urls.slots(next), "Next page"]),
  ];
}

/** @earlier is the event before, if this page has it. */
function timelineEntry(event, earlier) {
  // A refused target is not stored, so there is no release to link to.
  const refused = event.outcome === "refused";
  const replaced = !refused && event.active && earlier?.active !== event.active && earlier?.active;
  return h(`li.${toneOf(event)}`,
    h("div.line", outcomeBadge(event), event.label && h("strong", event.label),
      event.subject && !refused && releaseLink(event.subject)),
    event.cause && h("p.cause", event.cause),
    event.reason && h("p", h("q", event.reason)),
    h("div.line.small.faint", h("span", event.actor), time(event.time),
      link(urls.event(event.slot, event.sequence), `Event ${event.sequence}`),
      replaced && link(urls.diff(replaced, event.active), "What changed")));
}

export async function slotView(search, name) {
  const before = search.get("before");
  const [slot, { events, next }] = await Promise.all([
    get(path`/slots/${name}`),
    get(path`/slots/${name}/events`, { before, limit: EVENTS_A_PAGE }),
  ]);
  return [
    heading([[urls.slots(), "Slots"]], slot.slot, state(slot)),
    revokedNotice(slot.revoked),
    !slot.in_sync && notice("warn", "Out of sync.", "This machine does not serve what the log has live. Run ",
      h("code", `provgate slot sync ${slot.slot}`), " on it."),
    slot.active && details([
      ["Label", slot.label],
      ["Release", link(urls.release(slot.active), h("code", slot.active))],
      ["Since", [time(slot.event.time), " ", faint(`(${ago(slot.event.time)})`)]],
      ["By", slot.event.actor],
    ]),
    section("History",
      events.length > 0 ? h("ol.timeline", events.map((event, index) => timelineEntry(event, events[index + 1])))
        : empty("There are no earlier events."),
      pager([before && urls.slot(name), "Newest"], [next && urls.slot(name, next), "Older"])),
  ];
}
