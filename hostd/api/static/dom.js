// Views return fresh elements, and `patch` brings the page in line with them. Text only ever becomes text nodes.

const SVG_TAGS = new Set(["svg", "path"]);
const HANDLERS = ["onclick", "oninput", "onsubmit", "onpointermove", "onpointerleave"];

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** Make an element. `name` is a tag with any classes, such as "span.badge.good". */
export function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(key)) element[key] = value;
    else if (key === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

/** Elements stay in place where they can, so that focus, selection, scrolling and typed text outlast an update. */
export function patch(parent, ...children) {
  const wanted = present(children);
  const spare = [...parent.childNodes];
  const matches = wanted.map((fresh) => {
    const index = spare.findIndex((old) => old.nodeName === fresh.nodeName && keyOf(old) === keyOf(fresh));
    return index < 0 ? fresh : update(spare.splice(index, 1)[0], fresh);
  });
  spare.forEach((old) => old.remove());
  matches.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}

// A row that holds a button has a key, so that a press never lands on the row that took its place.
const keyOf = (node) => node.dataset?.key;

function update(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) rewrite(old, fresh.data);
    return old;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue; // the reader opens and closes <details>
    if (name === "style")
      old.style.cssText = value ?? ""; // the content policy forbids setting the attribute
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  HANDLERS.forEach((name) => (old[name] = fresh[name]));
  patch(old, ...fresh.childNodes);
  return old;
}

/** Replace only from the first difference on, so that a selection before that stays. */
function rewrite(node, text) {
  const old = node.data;
  let same = 0;
  while (same < text.length && old[same] === text[same]) same++;
  node.replaceData(same, old.length - same, text.slice(same));
}
