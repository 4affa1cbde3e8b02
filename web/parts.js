// Small elements that several views have.

import { element } from "./dom.js";
import { nameOf } from "./format.js";

export const state = (text, tone) => element("span", { class: `state ${tone}` }, text);

export const notice = ({ subject, text, tone, excerpt, key = subject }, control = null) =>
  element("div", { class: `card notice ${tone}`, "data-key": key },
    element("p", { class: excerpt ? "excerpt" : "" }, element("b", {}, subject), " ", text),
    control);

export const describe = ({ source, schema, table }) =>
  (table ? `${nameOf({ schema, table })} from ${source}` : source);

// A button that has page.js post `subject` to `route`.
export const action = (label, route, subject) =>
  element("button", {
    type: "button",
    "aria-label": `${label}: ${subject.action ? `${subject.action} ` : ""}${describe(subject)}`,
    "data-route": route,
    "data-subject": JSON.stringify(subject),
  }, label);

// For a request in the source's queue. A button that is `disabled` would lose the focus.
export const takeBack = (source, { can_cancel: possible, ...request }) =>
  (possible
    ? action("Take back", "cancel", { source: source.name, ...request })
    : element("button", { type: "button", "aria-disabled": true }, "Under way"));
