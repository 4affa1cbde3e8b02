// Keeps the page fresh, says when it is not, and carries out its buttons.

import * as api from "./api.js";
import { showHistory } from "./charts.js";
import { element, show } from "./dom.js";
import { flow } from "./flow.js";
import { duration } from "./format.js";
import { copiesOf, problemsOf, verdict } from "./health.js";
import * as overview from "./overview.js";
import { describe, notice, state } from "./parts.js";
import { batches, tables } from "./tables.js";

const REFRESH_MS = 1000;
const OLD_SECONDS = 5;
const FEW_SOURCES = 5;

const part = (id) => document.getElementById(id);
const openedAt = Date.now();

// The last good answer: its status, the verdict on it, and when it was asked for.
let latest = null;
// Why the last request brought none.
let failure = null;
// So that a slow answer does not replace a later one.
let requests = 0;
let answered = 0;
let allSources = false;
// The press of a button that is repeated once the token is given.
let held = null;

// By the wall clock, as the other one stops while a laptop or phone sleeps.
const secondsSince = (time) => Math.abs(Date.now() - time) / 1000;

function outageOf(age) {
  if (failure?.wantsToken) return ["Needs the token", "warn"];
  if (failure instanceof api.Refused) return ["No status", "bad"];
  if (failure) return ["walferry does not answer", "bad"];
  return age >= OLD_SECONDS ? ["Waiting for walferry", "warn"] : null;
}

function renderLogin() {
  const wanted = Boolean(failure?.wantsToken || held);
  const appears = wanted && part("login").hidden;
  part("login").hidden = !wanted;
  part("give-up").hidden = !held;
  part("token").labels[0].textContent =
    api.hasToken() ? "That is not this walferry's token." : "This walferry's token";
  // A link cannot carry the token.
  part("json").hidden = api.hasToken() || failure instanceof api.Refused;
  if (appears) part("token").focus();
}

// This runs by the clock too, so that figures grow old while a request hangs.
function renderAge() {
  const age = secondsSince(latest?.askedAt ?? openedAt);
  const outage = outageOf(age);
  const old = duration(Math.max(1, Math.round(age)));
  const refused = failure instanceof api.Refused && !failure.wantsToken;
  const notices = [
    refused && { subject: "Refused", text: failure.message },
    outage && latest && { subject: "Out of date", text: `The figures below are ${old} old.` },
  ];
  document.body.classList.toggle("stale", outage !== null);
  show(part("summary"), [state(...(outage ?? latest?.verdict ?? ["Asking", "idle"]))]);
  part("age").textContent = latest ? `Updated ${old} ago` : "";
  show(part("outage"), notices.filter(Boolean).map((each) => notice({ ...each, tone: outage[1] })));
}

function renderFigures() {
  const { status } = latest;
  const copies = copiesOf(status);
  const problems = problemsOf(status, copies);
  latest.verdict = verdict(status, copies, problems);
  document.title = `${status.name} · walferry`;
  part("name").textContent = status.name;
  part("figures").hidden = false;
  show(part("tally"), overview.tableCounts(copies));
  show(part("problems"), overview.problems(problems));
  show(part("queued"), overview.queued(status));
  show(part("flow"), flow(status, copies, allSources ? Infinity : FEW_SOURCES));
  part("more-sources").hidden = status.sources.length <= FEW_SOURCES;
  part("more-sources").textContent =
    allSources ? "Show fewer sources" : `Show all ${status.sources.length} sources`;
  show(part("tables"), tables(copies, part("filter").value));
  show(part("batches"), batches(status));
}

async function refresh() {
  const request = ++requests;
  const askedAt = Date.now();
  const replies = await Promise.all([api.read("status"), api.read("history")])
    .catch((error) => error);
  if (request < answered) return;
  answered = request;
  failure = replies instanceof Error ? replies : null;
  if (!failure) {
    latest = { status: replies[0], askedAt };
    renderFigures();
    showHistory(replies[1]);
  }
  renderLogin();
  renderAge();
}

function showRefusal(subject, text) {
  const dismiss = element("button", { type: "button", id: "dismiss" }, "Dismiss");
  show(part("refusal"), text ? [notice({ subject, text, tone: "warn" }, dismiss)] : []);
}

async function send(order) {
  const failed = await api.post(order.route, order.subject).then(() => null, (error) => error);
  held = failed?.wantsToken ? order : null;
  if (!failed || held) {
    showRefusal();
  } else if (failed instanceof api.Refused) {
    showRefusal("Not done", failed.message);
  } else {
    showRefusal("No answer", "walferry may or may not have taken the request.");
  }
  await refresh();
}

function press(button) {
  const { route, subject } = button.dataset;
  if (route === "resync" && !confirm(`Reload ${describe(JSON.parse(subject))}?`)) return;
  send({ route, subject, button });
}

document.addEventListener("click", ({ target }) => {
  if (target.dataset.route) press(target);
  if (target.id === "dismiss") showRefusal();
});

part("login").addEventListener("submit", async (event) => {
  event.preventDefault();
  api.setToken(part("token").value);
  part("token").value = "";
  const button = held?.button;
  await (held ? send(held) : refresh());
  if (part("login").hidden) button?.focus();
});

part("give-up").addEventListener("click", () => {
  held.button.focus();
  held = null;
  renderLogin();
});

part("filter").addEventListener("input", renderFigures);
part("more-sources").addEventListener("click", () => {
  allSources = !allSources;
  renderFigures();
});

// A hidden tab asks for nothing, so what it shows on its return is old at first.
document.addEventListener("visibilitychange", () => {
  renderAge();
  if (!document.hidden) refresh();
});

// The next round is due even if this one throws.
async function keepFresh() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(keepFresh, REFRESH_MS);
  }
}

setInterval(renderAge, REFRESH_MS / 2);
keepFresh();
