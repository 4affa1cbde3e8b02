// What /api/status means: which things are wrong, and how badly. Green is only for what is current.

import { destinationOf, duration, nameOf } from "./format.js";

// A table that is held up for less than this is not worth a reader's attention.
const NOTABLE_LAG_SECONDS = 10;
// Past this it is not called current even if nothing holds it up, as under a long sync_interval.
const DELAYED_SECONDS = 60;
const SOON_SECONDS = 3600;

// Of sources' states and tables' conditions, the most urgent first.
const TONES = {
  failing: "bad", stopped: "bad", stalled: "bad",
  behind: "warn", paused: "warn", "lag unknown": "warn",
  connecting: "busy", loading: "busy", delayed: "busy",
  skipped: "warn",
  running: "good", current: "good", loaded: "good", done: "good",
  standby: "idle", dropped: "idle",
};
const URGENCY = Object.keys(TONES);

export const toneOf = (word) => TONES[word] ?? "warn";

export const urgentFirst = (items, wordOf) =>
  [...items].sort((a, b) => URGENCY.indexOf(wordOf(a)) - URGENCY.indexOf(wordOf(b)));

export const isCopied = (table) => table.state !== "skipped" && table.state !== "dropped";

export const slotTone = (slot) => (slot.seconds_until_lost < SOON_SECONDS ? "bad" : "warn");

function conditionOf(table, source) {
  const late = table.behind !== null && table.lag_seconds >= NOTABLE_LAG_SECONDS;
  switch (table.state) {
    case "stalled":
      if (source.state === "standby") return "standby";
      return source.state === "connecting" && !source.error && !late ? "connecting" : "stalled";
    case "waiting":
    case "loading":
    case "reloading":
      return late ? "behind" : "loading";
    case "streaming":
      if (late || table.snapshot_note) return "behind";
      if (table.lag_seconds === null) return "lag unknown";
      return table.lag_seconds < DELAYED_SECONDS ? "current" : "delayed";
    default:
      return table.state;
  }
}

// An outage of the destination is told once, and not again for each source and table.
const ownError = ({ error }, destination) =>
  (destination.error && error?.endsWith(destination.error) ? null : error);

// Every copy of every table, the most urgent first.
export const copiesOf = ({ sources, destination }) =>
  urgentFirst(sources.flatMap((source) => source.tables.map((table) => ({
    ...table,
    key: JSON.stringify([source.name, table.schema, table.table, destinationOf(table)]),
    source,
    condition: conditionOf(table, source),
    error: ownError(table, destination),
  }))), (copy) => copy.condition);

// How many tables are in each condition. One with several copies counts once, by its worst.
export function tally(copies) {
  const seen = new Set();
  const counts = new Map();
  for (const { source, schema, table, condition } of copies) {
    const key = JSON.stringify([source.name, schema, table]);
    if (!seen.has(key)) counts.set(condition, (counts.get(condition) ?? 0) + 1);
    seen.add(key);
  }
  return { total: seen.size, counts };
}

// A source is green only while none of its tables is in trouble or late.
export function worstOf(source, copies) {
  const worst = copies.find((copy) => copy.source === source)?.condition;
  const troubled = ["failing", "stalled", "behind", "lag unknown", "delayed"].includes(worst);
  return source.state === "running" && troubled ? worst : source.state;
}

const lagPhrase = ({ lag_seconds: lag }) =>
  (lag === null ? "lag unknown" : `${duration(lag)} behind`);

function sourceProblems(source, destination) {
  const { name: subject, slot, state } = source;
  const error = ownError(source, destination);
  const problems = [];
  if (error) problems.push({ subject, tone: "bad", text: error });
  if (slot && slot.seconds_until_lost !== null) {
    const text = `loses its slot in ${duration(slot.seconds_until_lost)} at this rate.`;
    problems.push({ subject, tone: slotTone(slot), text });
  }
  if (state === "paused") {
    const text = `paused, ${lagPhrase(source)}. It retains WAL until it is resumed.`;
    problems.push({ subject, tone: "warn", text });
  }
  return problems;
}

function tableProblem(copy) {
  const { source, history, condition, error, snapshot_note: note, behind } = copy;
  const lead = condition === "failing" ? `failing, ${lagPhrase(copy)}` : lagPhrase(copy);
  return {
    subject: `${source.name}: ${nameOf(copy)}${history ? " history" : ""}`,
    tone: toneOf(condition),
    text: `${lead}: ${error ?? note ?? behind}`,
  };
}

// A table that only follows its source or the destination into trouble is not named again.
export function problemsOf({ sources, destination, not_ready: notReady }, copies) {
  const general = sources.flatMap((source) => sourceProblems(source, destination));
  if (destination.error) {
    general.unshift({ subject: "Destination", tone: "bad", text: destination.error });
  }
  if (notReady.length > 0 && !general.some(({ tone }) => tone === "bad")) {
    general.push({ subject: "Not ready", tone: "busy", text: notReady.join("; ") });
  }
  const tables = copies.filter(({ condition, error }) =>
    condition === "behind" || (condition === "failing" && error));
  return { general, tables: tables.map(tableProblem) };
}

// The one or two words at the top of the page, and their tone.
export function verdict({ sources, ready }, copies, { general }) {
  const words = new Set([...sources.map((s) => s.state), ...copies.map((c) => c.condition)]);
  const tones = [...[...words].map(toneOf), ...general.map(({ tone }) => tone)];
  if (tones.includes("bad")) return ["Needs attention", "bad"];
  if (words.has("behind")) return ["Behind", "warn"];
  if (words.has("paused")) return ["Paused", "warn"];
  if (general.some(({ tone }) => tone === "warn")) return ["Needs attention", "warn"];
  if (words.has("connecting")) return ["Connecting", "busy"];
  if (words.has("loading")) return ["Loading", "busy"];
  if (!ready) return ["Not ready", "busy"];
  if (words.has("lag unknown")) return ["Lag unknown", "warn"];
  if (words.has("delayed")) return ["Delayed", "busy"];
  if (sources.every(({ state }) => state === "standby")) return ["Standing by", "idle"];
  return copies.some(isCopied) ? ["Replicating", "good"] : ["No table is copied", "warn"];
}
