// The sources, and their wires to the destination.

import { element, holdsFocus, shape } from "./dom.js";
import { count, duration, nameOf, size } from "./format.js";
import { slotTone, toneOf, urgentFirst, worstOf } from "./health.js";
import { action, state, takeBack } from "./parts.js";

const MOST_NOT_COPIED = 100;

const figure = (label, value, tone = "") =>
  element("div", {}, element("dt", {}, label), element("dd", { class: tone }, value));

const remark = (text) => element("p", { class: "quiet" }, text);

function slotFigure(slot) {
  if (!slot) return figure("Slot", "unknown", "warn");
  if (!slot.exists) return figure("Slot", "none", "idle");
  if (slot.wal_status === "lost") return figure("Slot", "lost", "bad");
  if (slot.seconds_until_lost !== null) {
    return figure("Slot lost in", duration(slot.seconds_until_lost), slotTone(slot));
  }
  return slot.active ? figure("Slot", "active") : figure("Slot", "inactive", "warn");
}

const notCopied = (all) =>
  element("details", { class: "quiet" },
    element("summary", {}, `${count(all.length)} not copied`),
    all.slice(0, MOST_NOT_COPIED).map((table) => remark(`${nameOf(table)}: ${table.reason}`)),
    all.length > MOST_NOT_COPIED ? remark("walferry status lists the rest.") : null);

function sourceCard({ source, worst }) {
  const request = source.queued.find(({ action: kind }) => kind === "pause" || kind === "resume");
  const [label, route] = source.state === "paused" ? ["Resume", "resume"] : ["Pause", "pause"];
  const snapshotAge = source.snapshot_age_seconds;
  return element("article", { class: "card end", "data-key": source.name },
    element("div", { class: "title" },
      element("h3", { title: source.name }, source.name),
      state(worst === source.state ? worst : `table ${worst}`, toneOf(worst)),
      request ? state(`${request.action} queued`, "busy") : null,
      request ? takeBack(source, request) : action(label, route, { source: source.name })),
    element("dl", {},
      figure("Lag", duration(source.lag_seconds)),
      figure("Retained WAL", size(source.slot?.retained_bytes)),
      figure("Behind", size(source.slot?.bytes_behind)),
      slotFigure(source.slot)),
    snapshotAge === null ? null : remark(`Snapshot ${duration(snapshotAge)} old`),
    source.not_copied.length === 0 ? null : notCopied(source.not_copied));
}

function destinationState({ error, silent_seconds: silence }) {
  if (silence !== null) return state(`No reply for ${duration(Math.floor(silence))}`, "bad");
  return error ? state("failing", "bad") : state("answering", "good");
}

const destinationCard = (destination) =>
  element("article", { class: "card end", id: "destination" },
    element("div", { class: "title" },
      element("h3", {}, "Destination"), destinationState(destination)),
    remark(destination.address),
    element("dl", {},
      figure("Waiting", size(destination.buffered_bytes)),
      destination.address.startsWith("bigquery:")
        ? null
        : figure("Active parts", count(destination.active_parts))),
    destination.notice ? remark(destination.notice) : null);

function wire({ source }, i, all, blocked) {
  const y = ((i + 0.5) / all.length) * 100;
  const running = source.state === "running";
  const tone = running && blocked ? "bad" : running ? "busy moving" : toneOf(source.state);
  return shape("path", { d: `M0 ${y} C55 ${y} 45 50 100 50`, class: tone });
}

// Where not all fit, those in trouble are kept.
export function flow({ sources, destination }, copies, most) {
  const all = sources.map((source) => ({ source, worst: worstOf(source, copies) }));
  const shown = all.length <= most ? all : urgentFirst(all, ({ worst }) => worst)
    .filter(({ source }, i) => i < most || holdsFocus(source.name));
  return [
    element("div", { class: "sources" }, shown.map(sourceCard)),
    element("div", { class: "wires" },
      shape("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true },
        shown.map((end, i) => wire(end, i, shown, destination.error)))),
    destinationCard(destination),
  ];
}
