// The top of the page: how many tables are in what condition, what is wrong, and what is queued.

import { element } from "./dom.js";
import { count, counted } from "./format.js";
import { tally, toneOf } from "./health.js";
import { describe, notice, state, takeBack } from "./parts.js";

const MOST_TABLES = 3;

export function tableCounts(copies) {
  const { total, counts } = tally(copies);
  return [
    element("b", {}, counted(total, "table")),
    ...[...counts].map(([condition, n]) => state(`${count(n)} ${condition}`, toneOf(condition))),
  ];
}

// A table's whole error is in its row, so here it may be cut short.
export function problems({ general, tables }) {
  const more = tables.length - MOST_TABLES;
  const excerpts = tables.slice(0, MOST_TABLES).map((table) => ({ ...table, excerpt: true }));
  return [
    ...[...general, ...excerpts].sort((a, b) => (b.tone === "bad") - (a.tone === "bad"))
      .map((problem) => notice(problem)),
    ...(more > 0
      ? [element("p", { class: "quiet" }, `${count(more)} more at the top of the tables below.`)]
      : []),
  ];
}

export const queued = ({ sources }) =>
  sources.flatMap((source) => source.queued.map((request) => {
    const what = `${request.action} ${describe({ source: source.name, ...request })}`;
    return notice({ subject: "Queued", text: what, tone: "busy", key: what },
      takeBack(source, request));
  }));
