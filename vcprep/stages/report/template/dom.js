// Names and transcripts reach a page only as text nodes and attributes, never as markup.

/** @type {(id: string) => any} */
export const $ = (id) => document.getElementById(id);
const DRAWN = new Set(["svg", "rect", "text", "line", "polyline", "circle", "path"]);
export const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/**
 * make("p.quiet.lines", {title}, ...children). Children that are false, null or "" are left out.
 * @param {string} selector
 * @param {Record<string, any>} attributes
 * @returns {any} an element, whose class depends on the selector
 */
export function make(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = DRAWN.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value); // as a property, one that returns false would swallow the key
    else if (key === "style") node.style.cssText = value;
    else if (value != null && value !== false) node.setAttribute(key, value === true ? "" : value);
  }
  node.append(...present(children));
  return node;
}

export const fill = (node, ...children) => node.replaceChildren(...present(children));
export const card = (title, ...children) => make("section.card", {}, make("h2", {}, title), children);
export const quiet = (...children) => make("p.quiet", {}, children);
export const split = (...cards) => present(cards).length > 0 && make("div.split", {}, cards);

/** @type {(number: number, noun: string) => string} */
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
/** @type {(seconds: number) => string} */
export const span = (s) => (s < 60 ? `${s.toFixed(1)} s` : s < 10800 ? `${(s / 60).toFixed(1)} min` : `${(s / 3600).toFixed(1)} h`);
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {number} seconds */
export function clock(seconds) {
  const [hours, minutes, rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const two = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${two(minutes)}` : minutes}:${two(rest)}`;
}

/** @param {string} text */
export function fileName(text) {
  const letters = [...text];
  const parts = [letters.slice(0, -16), letters.slice(-16)].map((part) => make("span", {}, part.join("")));
  return make("span.name", { title: text }, letters.length > 22 ? parts : make("span", {}, text));
}

let toastTimer = 0;

/** @param {string} message */
export function toast(message) {
  $("toast").textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").textContent = ""), 4000 + 40 * message.length);
}

// Only one page of rows is ever in the document, so 20,000 clips open as fast as 20. Returns a way to any page.
export function paginate(nav, items, size, draw, first = 0) {
  const last = Math.max(0, Math.ceil(items.length / size) - 1);
  let page = null;
  const label = make("span.quiet");
  const back = make("button", { onclick: () => open(page - 1) }, "Previous");
  const forward = make("button", { onclick: () => open(page + 1) }, "Next");
  function open(wanted) {
    const before = page;
    page = Math.min(last, Math.max(0, wanted));
    label.textContent = `Page ${page + 1} of ${last + 1}`;
    back.setAttribute("aria-disabled", page === 0);
    forward.setAttribute("aria-disabled", page === last);
    if (page !== before) draw(items.slice(page * size, (page + 1) * size), page);
  }
  fill(nav, last > 0 && [back, label, forward]);
  open(first);
  return open;
}

// A panel at the foot of the window. Scrolling to a focused row stops short of it.
export function dock(attributes, ...children) {
  const panel = make("div.dock", attributes, children);
  const leaveRoom = () => document.documentElement.style.setProperty("--covered", `${panel.offsetHeight + 12}px`);
  new ResizeObserver(leaveRoom).observe(panel);
  return panel;
}
