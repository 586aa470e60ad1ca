// Building blocks. Text reaches the page only as text nodes and attribute values, never as markup.

const STEERING = /[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;

// Spells out control characters and bidirectional overrides, as the terminal report does.
function printable(value) {
  return String(value).replace(STEERING, (character) => {
    const code = character.charCodeAt(0);
    if (character === "\n") return "\\n";
    return (code < 0x80 ? "\\x" : "\\u") + code.toString(16).padStart(code < 0x80 ? 2 : 4, "0");
  });
}

// Children may be nested in arrays. Those that are null, undefined, false or "" are left out.
function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) node.append(child);
    else if (child || child === 0) node.append(printable(child));
  }
  return node;
}

function configure(node, classes, children) {
  if (classes.length) node.setAttribute("class", classes.join(" "));
  const settings = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(settings)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false) node.setAttribute(name, printable(value));
  }
  return fill(node, children);
}

// html("p.soft.small", {title: "…", onclick}, "text", child)
function html(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return configure(document.createElement(tag), classes, children);
}

function svg(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return configure(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
}

function size(bytes = 0) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let unit = 0;
  for (; bytes >= 1023.5; unit++) bytes /= 1024;
  return `${Number(bytes.toFixed(bytes < 10 ? 2 : bytes < 100 ? 1 : 0))} ${units[unit]}`;
}

const number = (value) => value.toLocaleString("en-US");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);
const swatch = (colour) => html("span.swatch", { style: `background: ${colour}` });
const clipped = (text) => html("span.clip", { title: text }, text);
const titled = (heading, ...content) => html("div", html("h3", heading), content);
const runName = (run) => run.name || run.id;

// Long paths tend to start alike, so it is the middle that gives way.
function elided(text) {
  const characters = [...text];
  if (characters.length <= 48) return clipped(text);
  const end = html("span.end", html("bdi", characters.splice(-32).join("")));
  return html("span.elided", { title: text }, html("span.clip", characters.join("")), end);
}

// A sentence in which `this` is code.
function prose(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? html("code", part) : part));
}

const MEMORY_NAMES = { device: "GPU", pinned: "Pinned", cpu: "CPU", host: "Host" };
