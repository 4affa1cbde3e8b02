// Requests to the walferry that served the page.

const PATIENCE_MS = 10000;

// The token lasts as long as the tab, so that a reload does not ask again. A browser that is set
// to store nothing throws at any use of its storage.
function stored(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

let token = stored((storage) => storage.getItem("token")) ?? "";

export const hasToken = () => token !== "";

export function setToken(text) {
  // A header holds bytes.
  token = String.fromCharCode(...new TextEncoder().encode(text.trim()));
  stored((storage) => storage.setItem("token", token));
}

// An answer that says no, as opposed to no answer.
export class Refused extends Error {
  constructor(status, text) {
    super(text.trim());
    this.wantsToken = status === 401;
  }
}

async function ask(route, options = {}) {
  const reply = await fetch(`api/${route}`, {
    ...options,
    headers: { ...options.headers, ...(token && { Authorization: `Bearer ${token}` }) },
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  if (reply.ok) return reply;
  // Only walferry's own answers are plain text; a proxy's error page means that it is not there.
  if (!reply.headers.get("Content-Type")?.startsWith("text/plain")) throw new Error("no answer");
  throw new Refused(reply.status, await reply.text());
}

export const read = async (route) => (await ask(route)).json();

export const post = (route, body) =>
  ask(route, { method: "POST", headers: { "Content-Type": "application/json" }, body });
