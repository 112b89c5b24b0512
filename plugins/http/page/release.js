// A release, and its difference from another.

import { get, path } from "./api.js";
import {
  badge, count, details, digest, empty, factValue, faint, h, heading, link, notice, pager, section, short, size, table,
  time, urls, valueText,
} from "./dom.js";
import { graph } from "./graph.js";
import { factList, plainFacts } from "./report.js";
import { revokedNotice } from "./slots.js";

const PERIODS_SHOWN = 50;
const SLOTS_ASKED_FOR_SIGNERS = 3;
const ANCESTORS_DRAWN = 4;
const PINS_DRAWN = 8;

const andMore = (total, shown) => total > shown.length && h("p.small.faint", `and ${total - shown.length} more`);

/** Where a release is live and has been, newest first; and its last report in each of the first @slots of those. */
async function historyOf(fingerprint, slots, narrowing = {}) {
  const { live, total, revoked } = await get(path`/releases/${fingerprint}/history`,
    { limit: PERIODS_SHOWN, ...narrowing });
  const latest = [...new Set(live.map((period) => period.slot))].slice(0, slots)
    .map((slot) => live.find((period) => period.slot === slot));
  const events = await Promise.all(latest.map((period) => get(path`/slots/${period.slot}/events/${period.sequence}`)));
  const label = live.find((period) => period.label)?.label;
  return { live, total, revoked, events, label, facts: plainFacts(events[0]?.report) };
}

/** Only a policy can say whom a key stands for, so these are the signers that an activation accepted. */
function signersPart(events) {
  const signers = new Map();
  for (const { event, report } of events.toReversed()) {
    for (const signer of report?.targets[0].facts?.["signature.signers"] ?? []) {
      signers.set(signer.key ?? valueText(signer), [
        signer.name ?? signer.subject ?? signer.identity ?? valueText(signer),
        signer.key ? digest(signer.key) : faint(signer.issuer ?? "—"),
        link(urls.event(event.slot, event.sequence), `${event.slot}, event ${event.sequence}`),
      ]);
    }
  }
  if (signers.size > 0) return table(["Signer", "Key", "Accepted in"], [...signers.values()]);
  return empty(events.length > 0 ? "No trusted signer was checked when it went live."
    : "Signers are checked when a release is activated, and this one has not been.");
}

function periodsPart(live, total) {
  if (live.length === 0) return empty("It has never been live.");
  const row = (period) => [
    [link(urls.slot(period.slot), period.slot), " ", period.outcome === "overridden" && badge("warn", "Overridden")],
    link(urls.event(period.slot, period.sequence), time(period.from)),
    period.until ? time(period.until) : badge("good", "Live now"),
    period.actor,
  ];
  return [table(["Slot", "From", "Until", "By"], live.map(row)), andMore(total, live)];
}

/** The base model and the adapters that the model was trained from, as the sources of its node. */
function ancestry(lineage, facts) {
  const base = lineage?.[0].base_model.id ?? facts["lineage.base_model"] ??
    facts["adapter.base_model"] ?? facts["model.base_model"];
  const parents = lineage?.slice(0, -1).map((adapter) => adapter.name) ?? [facts["lineage.parent"]].filter(Boolean);
  const hidden = parents.splice(0, parents.length > ANCESTORS_DRAWN ? parents.length - ANCESTORS_DRAWN + 1 : 0);
  const chain = [
    base && { kind: "base model", name: valueText(base) },
    hidden.length > 0 && { kind: "adapters", name: `${hidden.length} more` },
    ...parents.map((name) => ({ kind: "adapter", name })),
  ];
  return chain.filter(Boolean).reduce((sources, node) => [{ ...node, sources }], []);
}

const opens = (pin) => pin.fingerprint && (pin.files || pin.pins) && urls.release(pin.fingerprint);

function pinNodes(pins, modelSources) {
  const stored = pins.flatMap((pin) => pin.fingerprint ? [pin] : pin.pins ?? []).filter((pin) => pin.fingerprint);
  const nodes = stored.slice(0, PINS_DRAWN).map((pin) => ({
    kind: pin.name, name: short(pin.fingerprint), href: opens(pin),
    sources: pin.place === "checkpoint" ? modelSources : pinNodes(pin.pins ?? []),
  }));
  return stored.length > PINS_DRAWN ? [...nodes, { kind: "pins", name: `${stored.length - PINS_DRAWN} more` }] : nodes;
}

function lineagePart(release, title, facts) {
  const modelSources = ancestry(release.lineage, facts);
  const sources = release.pins ? pinNodes(release.pins, modelSources) : modelSources;
  return sources.length > 0 ? graph({ kind: "this release", name: title, sources }) : empty("It records no lineage.");
}

function pinRows(pins) {
  return pins.flatMap((pin) => {
    const pinned = pin.fingerprint ? digest(pin.fingerprint) : "value" in pin && valueText(pin.value);
    const holds = pin.problem ? h("span.cause", pin.problem)
      : pin.files && `${count(pin.files, "file")}, ${size(pin.size)}`;
    const row = [h("code", pin.place), opens(pin) ? link(opens(pin), pinned) : pinned, holds ?? faint("—")];
    return [...(pinned === false ? [] : [row]), ...pinRows(pin.pins ?? [])];
  });
}

function filesPart({ fingerprint, files, next }, after) {
  return [
    table(["Path", "Size", "SHA-256"],
      files.map((file) => [h("code", file.path), size(file.size), digest(file.sha256)])),
    pager([after && urls.release(fingerprint), "First files"], [next && urls.release(fingerprint, next), "Next files"]),
  ];
}

function compareForm(fingerprint) {
  const input = h("input", { id: "other", required: "", placeholder: "Slot or fingerprint", autocomplete: "off",
    autocapitalize: "off", spellcheck: "false" });
  const form = h("form.compare", h("label", { for: "other" }, "Compare with"), input, h("button", "Compare"));
  input.addEventListener("input", () => input.setCustomValidity(""));
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const text = input.value.trim();
    const isFingerprint = /^(sha256:.+|[0-9a-f]{12,64})$/.test(text);
    const slot = isFingerprint ? null : await get(path`/slots/${text}`).catch((error) => error);
    const other = isFingerprint ? text.replace(/^(sha256:)?/, "sha256:") : slot.active;
    input.setCustomValidity(other ? "" : slot.message ?? "Nothing is live in that slot.");
    if (input.reportValidity()) location.hash = urls.diff(other, fingerprint);
  });
  return form;
}

const number = (value) => String(Number.isInteger(value) ? value : Number(value.toPrecision(6)));

export async function releaseView(search, name) {
  const after = search.get("after");
  // A release that was pruned has no files, and still has a history.
  const release = await get(path`/releases/${name}`, { after }).catch((error) => error);
  const gone = release instanceof Error;
  if (gone && (release.status !== 404 || name.length < "sha256:".length + 64)) throw release;
  const fingerprint = gone ? name : release.fingerprint;
  const { live, total, revoked, events, label, facts } = await historyOf(fingerprint, SLOTS_ASKED_FOR_SIGNERS);
  if (gone && live.length === 0 && !revoked) throw release;

  const title = label ?? short(fingerprint);
  const liveIn = live.filter((period) => !period.until).map((period) => period.slot);
  const where = liveIn.length > 3 ? "several slots" : liveIn.join(", ");
  const metrics = Object.entries(release.metrics ?? {});
  return [
    heading([[urls.slots(), "Slots"]], `Release ${title}`, revoked && badge("bad", "Revoked"),
      liveIn.length > 0 && badge(revoked ? "warn" : "good", `Live in ${where}`)),
    revokedNotice(revoked),
    gone && notice("warn", "Its files are no longer in the store.", release.message),
    details([
      ["Fingerprint", h("code", fingerprint)],
      ["Kind", release.kind === "tree" ? facts["adapter.peft_type"] ? "adapter" : "files" : release.kind],
      ["Model", release.count > 0 && `${count(release.count, "file")}, ${size(release.bytes)}`],
    ]),
    !gone && compareForm(fingerprint),
    section("Where it has been live", periodsPart(live, total)),
    section("Signed by", signersPart(events)),
    section("Lineage", lineagePart(release, title, facts)),
    metrics.length > 0 && section("Metrics", details(metrics.map(([key, value]) => [h("code", key), number(value)]))),
    Object.keys(facts).length > 0 && section("Facts", factList(facts)),
    release.pins && section("Pins", table(["Place", "Pinned", "Holds"], pinRows(release.pins))),
    release.count > 0 && section("Files", filesPart(release, after)),
  ];
}

const cell = (value, show) => value === undefined ? faint("—") : show(value);
const namesOf = (a, b) => [...new Set([...Object.keys(a), ...Object.keys(b)])];

function metricRows(a, b) {
  return namesOf(a, b).map((name) => {
    const change = b[name] - a[name];
    const text = change ? h("strong", change > 0 ? "+" : "−", number(Math.abs(change)))
      : faint(change === 0 ? "same" : "—");
    return [h("code", name), cell(a[name], number), cell(b[name], number), text];
  });
}

function factRows(a, b) {
  return namesOf(a, b).filter((name) => JSON.stringify(a[name]) !== JSON.stringify(b[name]))
    .map((name) => [h("code", name), cell(a[name], factValue), cell(b[name], factValue)]);
}

function fileRow({ from, to }) {
  const side = (file) => file ? [digest(file.sha256), " ", faint(size(file.size))] : faint("—");
  const change = from && to ? badge("warn", "Changed") : to ? badge("good", "Added") : badge("bad", "Removed");
  return [h("code", (from ?? to).path), change, side(from), side(to)];
}

export async function diffView(search, from, to) {
  const diff = await get(path`/releases/${from}/diff/${to}`);
  const [a, b] = await Promise.all([diff.a, diff.b].map(async (side) => {
    // A label and the facts are all that is shown, and any slot that has had the release can give those.
    const { label, facts, events } = await historyOf(side.fingerprint, 1, { one_slot: true });
    return { ...side, facts, wasLive: events.length > 0, title: label ?? short(side.fingerprint) };
  }));
  const metrics = metricRows(a.metrics, b.metrics);
  const facts = a.wasLive && b.wasLive ? factRows(a.facts, b.facts) : [];
  const pinRow = (change) => [h("code", change.place), cell(change.from, factValue), cell(change.to, factValue)];
  const side = ({ fingerprint }) => link(urls.release(fingerprint), h("code", fingerprint));
  return [
    heading([[urls.slots(), "Slots"], [urls.release(b.fingerprint), b.title]], `From ${a.title} to ${b.title}`),
    details([["From", side(a)], ["To", side(b)]]),
    section("Metrics", metrics.length > 0 ? table(["Metric", "From", "To", "Change"], metrics)
      : empty("Neither records any metrics.")),
    facts.length > 0 && section("Facts", table(["Fact", "From", "To"], facts)),
    diff.pins.length > 0 && section("Pins", table(["Place", "From", "To"], diff.pins.map(pinRow)),
      andMore(diff.pins_changed, diff.pins)),
    section("Files", diff.files.length > 0 ? table(["Path", "Change", "From", "To"], diff.files.map(fileRow))
      : empty("The model's files are the same."), andMore(diff.files_changed, diff.files)),
  ];
}
