import { showHistory } from "./charts.js";
import { show } from "./dom.js";
import * as views from "./views.js";

const REFRESH_MS = 1000;
const PATIENCE_MS = 10000;
const FEW_SOURCES = 5;

const part = (id) => document.getElementById(id);

let status = null;
let answering = true;
let allSources = false;
let refusal = null;
// Kept in memory only.
let token = "";

function render() {
  document.body.classList.toggle("stale", !answering);
  if (!answering) show(part("summary"), [views.state("walferry does not answer", "bad")]);
  if (!answering || !status) return;

  document.title = `${status.name} · walferry`;
  part("name").textContent = status.name;
  show(part("summary"), [views.summary(status)]);
  show(part("problems"), [
    ...views.problems(status),
    ...(refusal ? [views.problem("Not done", refusal, "warn")] : []),
  ]);
  show(part("flow"), views.flow(status, allSources ? Infinity : FEW_SOURCES));
  part("more-sources").hidden = status.sources.length <= FEW_SOURCES;
  part("more-sources").textContent =
    allSources ? "Show fewer sources" : `Show all ${status.sources.length} sources`;
  show(part("tables"), views.tables(status, part("filter").value));
  show(part("batches"), views.batches(status));
}

async function read(path) {
  const reply = await fetch(path, { signal: AbortSignal.timeout(PATIENCE_MS) });
  return reply.json();
}

async function refresh() {
  const replies = await Promise.all([read("api/status"), read("api/history")]).catch(() => null);
  answering = replies !== null;
  if (replies) {
    status = replies[0];
    showHistory(replies[1]);
  }
  render();
}

const post = (action, body) =>
  fetch(`api/${action}`, {
    method: "POST",
    headers: { "Content-Type": "application/json", Authorization: `Bearer ${token}` },
    body,
  });

async function act({ action, subject }) {
  const { source, schema, table } = JSON.parse(subject);
  if (action === "resync" && !confirm(`Reload ${schema}.${table} from ${source}?`)) return;
  try {
    let reply = await post(action, subject);
    if (reply.status === 401) {
      token = prompt("This walferry's token") ?? "";
      reply = await post(action, subject);
    }
    refusal = reply.ok ? null : (await reply.text()).trim();
  } catch (error) {
    token = "";
    refusal = error.message;
  }
  await refresh();
}

document.addEventListener("click", ({ target }) => target.dataset.action && act(target.dataset));
part("filter").addEventListener("input", render);
part("more-sources").addEventListener("click", () => {
  allSources = !allSources;
  render();
});

async function keepFresh() {
  if (!document.hidden) await refresh();
  setTimeout(keepFresh, REFRESH_MS);
}

keepFresh();
