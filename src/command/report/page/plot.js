// What both charts are made of: layers of findings, an axis of bytes, and a cursor.

const COLOURS = 6;
const MARGIN = { left: 66, right: 20, top: 18, bottom: 44 };

// Gives the findings that matter most a colour each, used in the chart and on their cards.
function assignColours(findings) {
  let used = 0;
  for (const finding of findings) {
    if (finding.verdict === "kept" && !finding.gates) finding.group = "kept";
    else if (used === COLOURS) finding.group = "other";
    finding.colour = finding.group ? `var(--${finding.group})` : `var(--series-${used++})`;
  }
}

// Bottom first. What stays level lies underneath, so that what rises above it keeps its shape.
function makeLayers(findings) {
  const groups = new Map();
  for (const finding of findings) {
    const key = finding.group ?? finding;
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(finding);
  }
  const height = ([first]) => ({ kept: 0, other: 2 })[first.group] ?? 1;
  return [...groups.values()]
    .sort((a, b) => height(a) - height(b))
    .map((members) => {
      const [first, second] = members;
      const label = second
        ? counted(members.length, `${first.group} finding`)
        : `${first.verdict}: ${first.label}`;
      return { findings: members, label, colour: first.colour };
    });
}

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= least);
}

const plotSpan = (width) => Math.max(width - MARGIN.left - MARGIN.right, 1);

function makeScale(width, columns, most) {
  const height = width < 600 ? 240 : 310;
  const span = plotSpan(width);
  const step = 2 ** Math.ceil(Math.log2(Math.max(most / 6, 1)));
  const ceiling = Math.max(Math.ceil(most / step), 1) * step;
  const floor = height - MARGIN.bottom;
  const pitch = span / columns;
  const x = (column) => MARGIN.left + column * pitch;
  const y = (bytes) => floor - (bytes / ceiling) * (floor - MARGIN.top);
  return { width, height, span, step, ceiling, floor, columns, pitch, x, y };
}

// Each tick is [its share of the axis, its text].
function drawAxes(scale, ticks, caption) {
  const parts = [];
  const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);
  for (let bytes = 0; bytes <= scale.ceiling; bytes += scale.step) {
    const y = Math.round(scale.y(bytes)) + 0.5;
    parts.push(svg("path.grid", { d: `M${MARGIN.left} ${y}h${scale.span}` }));
    parts.push(label(MARGIN.left - 8, y + 4, "end", bytes ? size(bytes) : "0"));
  }
  for (const [share, text] of ticks) {
    const x = MARGIN.left + share * scale.span;
    const fits = x + 3.5 * text.length < scale.width;
    parts.push(label(fits ? x : scale.width, scale.floor + 22, fits ? "middle" : "end", text));
  }
  return [parts, label(MARGIN.left + scale.span / 2, scale.floor + 40, "middle", caption)];
}

const wentWrong = (run) => run.status === "failed" || run.status === "killed";
const failureMark = (scale, x) => `M${x} ${scale.floor + 3}l4 7h-8z`;

const tooltipRow = (colour, label, bytes) =>
  html("div.row", swatch(colour), html("span.clip.grow", label), html("b", size(bytes)));

// Top first, as they are drawn.
function layerRows(layers, index) {
  return layers
    .filter((layer) => layer.values[index])
    .reverse()
    .map((layer) => tooltipRow(layer.colour, layer.label, layer.values[index]));
}

// `describe` gives a column's tooltip, and `open` is called with the column that is clicked. An
// arrow key moves by `stride` columns.
function drawPlot(scale, drawing, { label, describe, open, stride = 1 }) {
  const { width, height } = scale;
  const cursor = svg("path.cursor");
  const tooltip = html("div.card.tooltip", { hidden: "", "aria-live": "polite" });
  let column = 0;

  function point(wanted) {
    column = Math.max(0, Math.min(scale.columns - 1, wanted));
    const left = scale.x(column);
    cursor.setAttribute("d", `M${left} ${MARGIN.top}h${scale.pitch}V${scale.floor}H${left}z`);
    fill(tooltip, describe(column)).hidden = false;
    const beside = left > width / 2 ? left - tooltip.offsetWidth - 8 : left + scale.pitch + 8;
    tooltip.style.left = `${Math.max(0, Math.min(beside, width - tooltip.offsetWidth))}px`;
  }
  function leave() {
    tooltip.hidden = true;
    cursor.removeAttribute("d");
  }
  const settings = {
    width,
    height,
    tabindex: 0,
    role: "img",
    "aria-label": label,
    onpointermove: (event) => {
      const x = event.clientX - event.currentTarget.getBoundingClientRect().left;
      point(Math.floor((x - MARGIN.left) / scale.pitch));
    },
    onpointerleave: leave,
    onblur: leave,
    onclick: () => open(column),
    onkeydown: ({ key }) => {
      if (key === "ArrowLeft" || key === "ArrowRight")
        point(column + (key === "ArrowLeft" ? -stride : stride));
      if (key === "Enter") open(column);
    },
  };
  return [svg("svg", settings, drawing, cursor), tooltip];
}
