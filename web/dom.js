// Names and errors enter the page only as text nodes and attribute values, never as markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child !== null));
  return node;
}

export const element = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const shape = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// So that a list that is cut short can keep the item that the reader is on.
export const holdsFocus = (key) =>
  document.activeElement?.closest("[data-key]")?.dataset.key === key;

// A node is known from one refresh to the next by its data-key, or by its place among its kind.
function byIdentity(nodes) {
  const seen = new Map();
  return new Map(nodes.map((node) => {
    const kind = `${node.nodeName} ${node.dataset?.key ?? ""}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    return [`${seen.get(kind)} ${kind}`, node];
  }));
}

function patch(shown, wanted) {
  if (shown.nodeType === Node.TEXT_NODE) {
    if (shown.data !== wanted.data) shown.data = wanted.data;
    return shown;
  }
  for (const name of shown.getAttributeNames()) {
    // It is the reader who opens a <details>.
    if (!wanted.hasAttribute(name) && name !== "open") shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  show(shown, [...wanted.childNodes]);
  return shown;
}

// A node that is moved loses the focus, so the others move around the one that has it.
function arrange(parent, nodes) {
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || node.contains(document.activeElement)) {
      next = node.nextSibling;
    } else {
      parent.insertBefore(node, next);
    }
  }
}

// Changes only what differs, so that focus, selection and clicks outlive a refresh.
export function show(parent, children) {
  const left = byIdentity([...parent.childNodes]);
  const nodes = [...byIdentity(children)].map(([identity, wanted]) => {
    const shown = left.get(identity);
    left.delete(identity);
    return shown ? patch(shown, wanted) : wanted;
  });
  for (const gone of left.values()) {
    if (gone.contains(document.activeElement)) {
      parent.closest("[tabindex]")?.focus({ preventScroll: true });
    }
    gone.remove();
  }
  arrange(parent, nodes);
}
