// An icicle graph of a peak's pieces: each cell is as wide as its bytes, and its parts hang below.

const ICICLE = { rows: 14, rowHeight: 28, narrowest: 0.004 };

const KIND_COLOURS = [
  ["weights", "series-3"],
  ["gradients", "series-5"],
  ["optimizer state", "series-2"],
  ["saved activations", "series-1"],
  ["in flight", "series-4"],
  ["libraries", "other"],
];

// A kind may follow a model's name.
const kindColour = (what) =>
  `var(--${KIND_COLOURS.find(([kind]) => what.includes(kind))?.[1] ?? "kept"})`;

// Each way gives a piece's path from the top, as steps of {label, source, library}.
const ICICLE_WAYS = {
  "By stack": (piece, frames) => [
    ...frames.map(({ place, source, library }) => ({ label: place, source, library })).reverse(),
    ...(piece.module ? [{ label: piece.module }] : []),
    { label: piece.what },
  ],
  "By holder": (piece, frames) => {
    const own = frames.find(({ library }) => !library) ?? frames[0];
    const steps = piece.held_by.length ? piece.held_by : ["no variable"];
    return [
      ...[...steps, piece.what].map((label) => ({ label })),
      ...(own ? [{ label: own.place, source: own.source }] : []),
    ];
  },
};

// A library's frame that is all of its caller tells nothing apart, and dozens may follow it.
function settle(node) {
  node.children = [...node.children.values()];
  for (let only; node.children.length === 1 && (only = node.children[0]).library; )
    node.children = [...only.children.values()];
  node.children.sort((a, b) => b.bytes - a.bytes);
  for (const child of node.children) settle(Object.assign(child, { parent: node }));
  return node;
}

function icicleTree(peak, way) {
  const fresh = (step) => ({ ...step, bytes: 0, kinds: new Map(), children: new Map() });
  const root = fresh({ label: "all" });
  for (const piece of peak.pieces) {
    const frames = piece.stack.map((index) => peak.frames[index]);
    let node = root;
    for (const step of ICICLE_WAYS[way](piece, frames)) {
      if (!node.children.has(step.label)) node.children.set(step.label, fresh(step));
      node = node.children.get(step.label);
      node.bytes += piece.bytes;
      node.kinds.set(piece.what, (node.kinds.get(piece.what) ?? 0) + piece.bytes);
    }
  }
  root.bytes = Math.max(peak.bytes, sum(peak.pieces.map(({ bytes }) => bytes)));
  return settle(root);
}

const kindsOf = (node) => [...node.kinds].sort((a, b) => b[1] - a[1]);
const ancestry = (node) => (node ? [...ancestry(node.parent), node] : []);

function cellDetails(node, whole) {
  const kinds = kindsOf(node).map(([what, bytes]) => `${what} ${size(bytes)}`);
  return [
    html("b", `${size(node.bytes)}, ${Math.round((100 * node.bytes) / whole)}%`),
    " ",
    html("code", node.label),
    node.source && html("div.mono", node.source),
    html("div.soft", kinds.join(", ") || "Click to zoom, or use the arrows, Enter and Escape."),
  ];
}

function icicle(peak) {
  const [ways, trail] = [html("div.choices"), html("div.row.trail.grow")];
  const graph = html("div.icicle");
  const details = html("div.details.small", { "aria-live": "polite" });
  let cells = new Map();
  let top;

  function move(event, node) {
    const row = [...cells.keys()].filter((other) => other.row === node.row);
    const next = {
      ArrowLeft: row[row.indexOf(node) - 1],
      ArrowRight: row[row.indexOf(node) + 1],
      ArrowUp: node.parent,
      ArrowDown: node.children[0],
      Escape: top.parent,
    };
    if (!(event.key in next)) return;
    event.preventDefault();
    if (event.key === "Escape" && top.parent) zoom(top.parent, top);
    else cells.get(next[event.key])?.focus();
  }
  function place(node, row, left) {
    const width = node.bytes / top.bytes;
    if (!(width >= ICICLE.narrowest) || row === ICICLE.rows) return;
    const tell = () => fill(details, cellDetails(node, ancestry(node)[0].bytes));
    const settings = {
      style:
        `left: ${100 * left}%; width: ${100 * width}%; top: ${row * ICICLE.rowHeight}px; ` +
        `--tone: ${kindColour(kindsOf(node)[0]?.[0] ?? "")}`,
      tabindex: row ? -1 : 0,
      "aria-label": `${node.label}, ${size(node.bytes)}`,
      onclick: () => (node === top ? zoom(node.parent ?? node, node) : zoom(node, node)),
      onkeydown: (event) => move(event, node),
      onfocus: tell,
      onpointerenter: tell,
    };
    node.row = row;
    const text = html("span", node.label, " ", html("b", size(node.bytes)));
    cells.set(node, html("button.clip", settings, text));
    for (const child of node.children) {
      place(child, row + 1, left);
      left += child.bytes / top.bytes;
    }
  }
  function zoom(node, focused) {
    top = node;
    cells = new Map();
    place(top, 0, 0);
    const rows = largest([...cells.keys()].map(({ row }) => row)) + 1;
    fill(graph, [...cells.values()]).style.height = `${rows * ICICLE.rowHeight}px`;
    const above = ancestry(top.parent).filter((_, at, all) => at === 0 || at >= all.length - 3);
    const crumb = (each) => html("button.clip", { onclick: () => zoom(each, each) }, each.label);
    fill(
      trail,
      above.map((each) => [crumb(each), "›"]),
    );
    fill(details, cellDetails(top, ancestry(top)[0].bytes));
    if (focused) (cells.get(focused) ?? cells.get(top)).focus({ preventScroll: true });
  }
  function choose(chosen) {
    for (const button of ways.children)
      button.setAttribute("aria-pressed", button.textContent === chosen);
    zoom(icicleTree(peak, chosen));
  }
  fill(
    ways,
    Object.keys(ICICLE_WAYS).map((way) => html("button", { onclick: () => choose(way) }, way)),
  );
  choose("By stack");
  return html("div", html("div.row", ways, trail), graph, details);
}
