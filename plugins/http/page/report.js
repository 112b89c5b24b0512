// One event and its report, with what failed first.

import { get, path } from "./api.js";
import {
  badge, count, details, empty, factValue, faint, h, heading, hint, link, notice, section, table, time, urls, valueText,
} from "./dom.js";
import { outcomeBadge } from "./slots.js";

const FINDINGS_A_CHECK = 50;

/** The facts that are short enough for a list: whole documents are shown elsewhere. */
export function plainFacts(report) {
  const isPlain = (value) => typeof value !== "object" || (Array.isArray(value) && value.every(isPlain));
  const facts = Object.entries(report?.targets[0]?.facts ?? {});
  return Object.fromEntries(facts.filter(([, value]) => isPlain(value)).sort(([a], [b]) => a.localeCompare(b)));
}

export function factList(facts) {
  return h("div.facts", details(Object.entries(facts).map(([name, value]) => [h("code", name), factValue(value)])));
}

function groupOf(check) {
  const failed = check.status === "fail" || check.status === "error" ||
    (check.status === "absent" && check.level === "required");
  if (failed && check.level !== "advisory") return "failed";
  if (failed || check.findings.length > 0) return "warned";
  return check.status === "pass" ? "passed" : "absent";
}

function findingItem(finding) {
  return h("li",
    finding.path && [h("code", finding.path, finding.line ? `:${finding.line}` : null), " "],
    finding.message,
    (finding.expected != null || finding.actual != null) &&
      details([["Expected", finding.expected], ["Actual", finding.actual]]),
    finding.hint && h("p.small.faint", hint(finding.hint)));
}

function checkCard(tone, check) {
  const more = check.findings.length - FINDINGS_A_CHECK;
  return h(`article.check.${tone}`,
    h("h3", h("code", check.verifier), " ", check.description && faint(`Rule: ${check.description}`)),
    h("ul", check.findings.slice(0, FINDINGS_A_CHECK).map(findingItem),
      more > 0 && h("li.faint", `and ${more} more, which provgate audit show lists`)));
}

function reportSections(report) {
  const checks = report.targets.flatMap((target) => target.checks ?? []);
  const [failed, warned, passed, absent] = ["failed", "warned", "passed", "absent"]
    .map((group) => checks.filter((check) => groupOf(check) === group));
  const facts = plainFacts(report);
  const notes = report.targets.flatMap((target) => target.notes ?? []);
  const passedRow = (check) => [h("code", check.verifier), [check.description, h("div.small.faint", check.caveat)]];
  return [
    failed.length > 0 && section(["Failed", badge("bad", failed.length)], failed.map((each) => checkCard("bad", each))),
    warned.length > 0 && section(["Warnings", badge("warn", warned.length)],
      warned.map((each) => checkCard("warn", each))),
    passed.length > 0 && section(["Passed", badge("good", passed.length)],
      table(["Verifier", "Shows that"], passed.map(passedRow))),
    notes.length > 0 && section("Notes", notes.map((note) => h("p", valueText(note)))),
    absent.length > 0 && h("details", h("summary", `${count(absent.length, "verifier")} had nothing to check`),
      h("p.small.faint", absent.map((check) => check.verifier).join(", "))),
    Object.keys(facts).length > 0 && section("Facts", factList(facts)),
  ];
}

export async function eventView(search, slot, sequence) {
  const { event, report } = await get(path`/slots/${slot}/events/${sequence}`);
  const subject = event.subject && h("code", event.subject);
  return [
    heading([[urls.slots(), "Slots"], [urls.slot(slot), slot]], `Event ${event.sequence}`, outcomeBadge(event)),
    event.outcome === "overridden" && notice("warn", "Overridden.", "It went live in spite of the failures below."),
    details([
      ["Label", event.label ?? report?.label],
      ["Release", subject && event.outcome !== "refused" ? link(urls.release(event.subject), subject) : subject],
      ["When", time(event.time)],
      ["By", event.actor],
      ["Reason", event.reason],
      ["Origin", event.origin && valueText(event.origin)],
      ["Policy", report?.policy.name],
    ]),
    report ? reportSections(report) : section("Report", empty("This event has no report: nothing was verified.")),
  ];
}
