// Builds elements. Strings only ever become text nodes or attribute values.

const SVG = "http://www.w3.org/2000/svg";

export const $ = (selector, root = document) => root.querySelector(selector);

export const h = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) => build(document.createElementNS(SVG, tag), attributes, children);

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value === true) node.setAttribute(name, "");
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  return fill(node, children);
}

/** Replaces the children. Lists are flattened, and what is falsy is left out. */
export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

/** Fills a node only when `state` has changed, so that focus, selection and playback outlast an update. */
export function refill(node, state, children) {
  const mark = JSON.stringify(state);
  if (node.filledFor === mark) return;
  node.filledFor = mark;
  fill(node, children());
}

/** Keeps one child for each item's id. `create` returns a node that has an `update(item)`. */
export function reconcile(list, items, create) {
  const known = new Map([...list.children].map((node) => [node.dataset.id, node]));
  const wanted = new Set(items.map((item) => item.id));
  for (const [id, node] of known) if (!wanted.has(id)) node.remove();
  items.forEach((item, index) => {
    const node = known.get(item.id) ?? create(item, index);
    node.dataset.id = item.id;
    node.update(item);
    if (list.children[index] !== node) list.insertBefore(node, list.children[index] ?? null);
  });
}

/** Keeps the choice if it is still on offer. */
export function setOptions(select, values, label = (value) => value) {
  const chosen = select.value;
  refill(select, values, () => values.map((value) => h("option", { value }, label(value))));
  if (values.includes(chosen)) select.value = chosen;
}

export const errorMessage = (error) => h("p", { class: "message error", role: "alert" }, error.message);

export const warningList = (warnings) =>
  warnings.length > 0 &&
  h(
    "ul",
    { class: "message warning", "aria-label": "Warnings" },
    warnings.map((text) => h("li", {}, text)),
  );

export const factList = (facts) =>
  h(
    "ul",
    { class: "facts" },
    facts.filter(Boolean).map((fact) => h("li", {}, fact)),
  );

/** On a narrow screen, a result lies below its form. */
export function reveal(node) {
  const { top } = node.getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) node.scrollIntoView();
}
