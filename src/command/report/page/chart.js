// The chart's section: it chooses among the charts that the report has data for. Each chart has
//   axis, memory  what the buttons choose it by
//   title, layers what it shows
//   backdrop      what may be drawn behind the layers, or false. It `dwarfs` them if far larger.
//   keys          [tone, sign, meaning] for each of its other marks
//   draw          takes a width, and whether to draw the backdrop

// Fewer runs than this make no staircase.
const SWEEP_RUNS = 3;

function availableCharts(view, showRun) {
  const withData = (make) =>
    Object.keys(MEMORY_NAMES)
      .map((memory) => make(view, memory, showRun))
      .filter(({ layers, backdrop }) => layers.length || backdrop);
  const overTime = withData(timeChart);
  const byRun = view.runs.length >= SWEEP_RUNS || !overTime.length ? withData(staircaseChart) : [];
  return [...byRun, ...overTime];
}

// The one that shows the first failing finding best.
function firstChart(view, charts, gating) {
  const same = charts.filter(({ memory }) => memory === (gating ?? view).memory);
  return (gating?.within_run ? same.at(-1) : same[0]) ?? charts[0];
}

function legendItems(view, chart, withBackdrop, showFinding) {
  return [
    withBackdrop && html("span", swatch(chart.backdrop.colour), chart.backdrop.label),
    [...chart.layers]
      .reverse()
      .map(({ colour, label, findings }) =>
        html("button", { onclick: () => showFinding(findings[0]) }, swatch(colour), elided(label)),
      ),
    chart.keys.map(([tone, sign, meaning]) =>
      html("span", html(`span.sign.${tone}`, sign), meaning),
    ),
    view.result === "pass" &&
      view.findings.every((finding) => finding.plain_holder) &&
      html("span.soft", `No memory above the tolerance of ${size(view.tolerance_bytes)} piled up.`),
  ];
}

function chartSection(view, showFinding, showRun) {
  const charts = availableCharts(view, showRun);
  if (!charts.length) return null;
  const gating = view.findings.find((finding) => finding.gates);
  // A backdrop far above a failing finding would flatten it, so then it starts hidden.
  const wanted = new Set(charts.filter(({ backdrop }) => !gating || !backdrop.dwarfs));
  const [header, plot, legend] = [html("div.row"), html("div.plot"), html("div.row.legend")];
  let chart;
  const withBackdrop = () => !!chart.backdrop && (wanted.has(chart) || !chart.layers.length);
  const draw = () => fill(plot, chart.draw(plot.clientWidth, withBackdrop()));
  const toggle = (label, pressed, onclick) =>
    html("button", { "aria-pressed": String(pressed), onclick }, label);

  // A button for each value of `key` among these charts. It keeps the kind of memory, if it can.
  function choices(among, key, label) {
    const values = [...new Set(among.map((each) => each[key]))];
    const buttons = values.map((value) => {
      const fitting = among.filter((each) => each[key] === value);
      const next = fitting.find(({ memory }) => memory === chart.memory) ?? fitting[0];
      return toggle(label(value), next === chart, () => choose(next));
    });
    return values.length > 1 && html("div.choices", buttons);
  }
  function switchBackdrop() {
    if (!wanted.delete(chart)) wanted.add(chart);
    choose(chart);
  }
  function choose(chosen) {
    chart = chosen;
    const title = `${MEMORY_NAMES[chart.memory]} memory ${chart.title}`;
    const alike = charts.filter(({ axis }) => axis === chart.axis);
    fill(
      header,
      html("h2.grow", { style: "flex-basis: 240px" }, title),
      chart.backdrop &&
        chart.layers.length > 0 &&
        toggle(chart.backdrop.button, wanted.has(chart), switchBackdrop),
      choices(alike, "memory", (memory) => MEMORY_NAMES[memory]),
      choices(charts, "axis", (axis) => axis),
    );
    fill(legend, legendItems(view, chart, withBackdrop(), showFinding));
    if (plot.isConnected) draw();
  }
  choose(firstChart(view, charts, gating));
  addEventListener(
    "resize",
    () => plot.clientWidth !== plot.firstChild?.width.baseVal.value && draw(),
  );
  addEventListener("DOMContentLoaded", draw);
  return html("section.card.padded", { id: "chart" }, header, plot, legend);
}
