// The list of tables, and that of recent batches.

import { element, holdsFocus } from "./dom.js";
import { clock, count, destinationOf, duration, nameOf, size } from "./format.js";
import { isCopied, toneOf } from "./health.js";
import { action, state, takeBack } from "./parts.js";

const MOST_TABLES = 200;
const MOST_BATCHES = 8;

const METHODS = {
  key: "All changes are streamed, by key",
  multiset: "All changes are streamed, and find their rows by value",
  inserts: "Inserts are streamed; any other change has it copied again",
  recopy: "Any change has it copied again",
};

// What is `wide` is left out on a narrow screen.
const HEADINGS = {
  Source: "", Table: "", Destination: "", State: "", Lag: "number", Method: "wide",
  Loaded: "number wide", Pulled: "number wide", Pushed: "number wide", Retries: "number wide",
  Altered: "number wide",
};
const COLUMNS = Object.keys(HEADINGS).length + 1;

const cell = (classes, ...children) => element("td", { class: classes }, ...children);
const counter = (value, tone = "") => cell(`number wide ${tone}`, count(value));
const line = (text, classes) =>
  element("tr", {}, element("td", { colspan: COLUMNS, class: classes }, text));

const head = () =>
  element("thead", {}, element("tr", {},
    Object.entries(HEADINGS).map(([text, classes]) => element("th", { class: classes }, text)),
    element("th", { "aria-label": "Actions" })));

function stateCell(copy, tone) {
  if (!copy.state.endsWith("loading")) return cell("", state(copy.state, tone));
  return cell("", state(`${copy.state} ${Math.floor(copy.load_progress * 100)}%`, tone),
    element("progress", { value: copy.load_progress }));
}

function lagCell(copy, tone) {
  if (!isCopied(copy)) return cell("");
  const plain = copy.lag_seconds === null ? "quiet" : "";
  return cell(`number lag ${tone === "bad" || tone === "warn" ? tone : plain}`,
    duration(copy.lag_seconds));
}

function button({ source, schema, table }, request) {
  if (request) return takeBack(source, request);
  return action("Resync", "resync", { source: source.name, schema, table });
}

// Why it is behind, unless that passes in a moment, or its error or its source says it already.
const ownReason = (copy) =>
  (copy.condition === "behind" && !copy.snapshot_note ? copy.behind : null);

function rows(copy) {
  const { source, schema, table } = copy;
  const tone = toneOf(copy.condition);
  const request = source.queued.find((each) => each.schema === schema && each.table === table);
  const messages = [
    [copy.error, tone],
    [copy.snapshot_note, "warn"],
    [ownReason(copy), "warn"],
    [request && `${request.action} queued`, "busy"],
  ];
  return element("tbody", { "data-key": copy.key },
    element("tr", {},
      cell("name quiet", source.name),
      cell("name source-table", nameOf(copy),
        copy.history ? element("span", { class: "quiet" }, " history") : null),
      cell("name destination quiet", destinationOf(copy)),
      stateCell(copy, tone),
      lagCell(copy, tone),
      element("td", { class: "wide quiet", title: METHODS[copy.method] ?? "" }, copy.method ?? ""),
      counter(copy.load_rows),
      counter(copy.rows_pulled),
      counter(copy.rows_pushed),
      counter(copy.retries),
      counter(copy.altered_values, copy.altered_values > 0 ? "warn" : ""),
      cell("number action", isCopied(copy) ? button(copy, request) : null)),
    messages.filter(([text]) => text).map(([text, color]) => line(text, `message ${color}`)));
}

export function tables(copies, filter) {
  const wanted = filter.trim().toLowerCase();
  const matching = copies.filter((copy) => holdsFocus(copy.key) ||
    [copy.source.name, nameOf(copy), destinationOf(copy), copy.state, copy.condition, copy.method]
      .join(" ").toLowerCase().includes(wanted));
  const shown = matching.filter((copy, i) => i < MOST_TABLES || holdsFocus(copy.key));
  const note = (text) => element("tbody", {}, line(text, "quiet"));
  if (copies.length === 0) return [note("No tables yet.")];
  if (shown.length === 0) return [note("No table matches.")];
  const hidden = matching.length - shown.length;
  return [
    head(),
    ...shown.map(rows),
    ...(hidden > 0 ? [note(`${count(hidden)} more; use the filter.`)] : []),
  ];
}

export function batches({ recent_batches: recent }) {
  if (recent.length === 0) return [line("Nothing has been written yet.", "quiet")];
  return recent.slice(-MOST_BATCHES).reverse().map((batch) =>
    element("tr", {},
      cell("quiet", clock(batch.time)),
      cell("name", destinationOf(batch)),
      counter(batch.rows_pulled),
      cell("number", count(batch.rows_pushed)),
      cell("number wide", size(batch.bytes)),
      cell("number wide", duration(batch.write_seconds)),
      cell("number", duration(batch.lag_seconds))));
}
