// Memory over time: the findings stacked under the total and the peaks, and the start of each run.

const TIME_UNITS = [
  [86400, "d"],
  [3600, "h"],
  [60, "min"],
  [1, "s"],
];
const TICK_SECONDS = [
  ...[0.01, 0.02, 0.05, 0.1, 0.2, 0.5],
  ...[1, 60].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit)),
  ...[1, 2, 3, 6, 12].map((hours) => hours * 3600),
];

// "0.25 s", "2 min 30 s" or "6 d 4 h"
function elapsed(seconds) {
  if (seconds < 59.5) return `${Number(seconds.toFixed(seconds < 10 ? 2 : 1))} s`;
  const whole = Math.round(seconds);
  const first = TIME_UNITS.findIndex(([length]) => whole >= length);
  const [[length, name], [smaller, smallerName]] = TIME_UNITS.slice(first);
  const rest = Math.floor((whole % length) / smaller);
  return `${Math.floor(whole / length)} ${name}${rest ? ` ${rest} ${smallerName}` : ""}`;
}

function timeTicks(scale, end) {
  const least = end / Math.max(scale.span / 90, 4);
  const stride = TICK_SECONDS.find((step) => step >= least) ?? 86400 * roundStep(least / 86400);
  return Array.from({ length: Math.floor(end / stride + 1e-9) + 1 }, (_, index) => [
    (index * stride) / end,
    index ? elapsed(index * stride) : "0",
  ]);
}

// The series at `count` even times from 0 to `end`: nothing before its first point, and level after
// its last. A point that stands above its neighbours takes the nearest time, so no spike is lost.
function resample(series, end, count) {
  let next = 0;
  const values = Array.from({ length: count }, (_, index) => {
    const time = (index / (count - 1)) * end;
    while (next < series.length && series[next][0] <= time) next++;
    if (next === 0 || next === series.length) return series[next - 1]?.[1] ?? 0;
    const [[from, low], [to, high]] = [series[next - 1], series[next]];
    return low + ((high - low) * (time - from)) / (to - from);
  });
  series.forEach(([time, bytes], index) => {
    const nearest = Math.round((time / end) * (count - 1));
    if (bytes > series[index + 1]?.[1]) values[nearest] = Math.max(values[nearest], bytes);
  });
  return values;
}

// Past a finding's last point its size is a guess, which must not exceed what the total has left.
function sampleLayers(layers, total, end, count) {
  const room = total ? [...total] : new Array(count).fill(Infinity);
  return layers.map((layer) => {
    const values = new Array(count).fill(0);
    for (const { over_time: series } of layer.findings) {
      const last = Math.ceil((series.at(-1)[0] / end) * (count - 1));
      resample(series, end, count).forEach((bytes, index) => {
        const held = index > last ? Math.min(bytes, Math.max(room[index], 0)) : bytes;
        values[index] += held;
        room[index] -= held;
      });
    }
    return { ...layer, values };
  });
}

function outline(scale, values) {
  const pitch = scale.span / (values.length - 1);
  return values.map(
    (bytes, index) => `${(MARGIN.left + index * pitch).toFixed(1)} ${scale.y(bytes).toFixed(1)}`,
  );
}

const band = (scale, lower, upper) =>
  `M${[...outline(scale, upper), ...outline(scale, lower).reverse()].join("L")}z`;

function drawBands(scale, layers) {
  let below = new Array(scale.columns).fill(0);
  return layers.map(({ values, colour }) => {
    const lower = below;
    below = values.map((bytes, index) => lower[index] + bytes);
    return svg("path.layer", { d: band(scale, lower, below), style: `fill: ${colour}` });
  });
}

// A line for each run, or for every so many where they are close, numbered where there is room.
function drawRunStarts(scale, starts, end) {
  const xOf = ({ time }) => Math.round(MARGIN.left + (time / end) * scale.span) + 0.5;
  const stride = starts.length < scale.span / 24 ? 1 : roundStep(starts.length / (scale.span / 90));
  const marked = starts.filter(({ index }) => (index + 1) % stride === 0);
  const numbers = marked.map((start, at) => {
    const room = (marked[at + 1] ? xOf(marked[at + 1]) : scale.width) - xOf(start);
    const ordinal = number(start.index + 1);
    const text = [`run ${ordinal}`, ordinal].find((each) => 7 * each.length + 6 < room);
    return text && svg("text", { x: xOf(start), y: MARGIN.top - 5 }, text);
  });
  const lines = marked.map((start) => `M${xOf(start)} ${scale.floor}V${MARGIN.top}`);
  const failures = new Set(starts.filter(({ run }) => wentWrong(run)).map(xOf));
  return [
    svg("path.start", { d: lines.join("") }),
    svg("path.failure", { d: [...failures].map((x) => failureMark(scale, x)).join("") }),
    numbers,
  ];
}

// Each request that failed stands on what was in use then. It may reach far above the chart.
function drawRequests(scale, failures, end) {
  return failures.map(({ in_use: { at_seconds: time, bytes }, requested_bytes: more }) => {
    const x = MARGIN.left + (time / end) * scale.span;
    const tip = scale.y(Math.min(bytes + more, scale.ceiling));
    return svg("path.request", { d: `M${x} ${scale.y(bytes)}V${tip}m-4 -4l8 8m0 -8l-8 8` });
  });
}

function drawOverTime(data, withTotal, width, showRun) {
  const { layers: unsampled, series, peaks, failures, starts, end } = data;
  const count = Math.max(Math.floor(plotSpan(width)), 2);
  const total = series.length > 1 ? resample(series, end, count) : null;
  const layers = sampleLayers(unsampled, total, end, count);
  const zeros = new Array(count).fill(0);
  const stack = zeros.map((_, index) => sum(layers.map(({ values }) => values[index])));
  const each = peaks.map((points) => resample(points, end, count));
  const highs = each.length > 0 && zeros.map((_, at) => largest(each.map((values) => values[at])));
  const top = withTotal ? highs || total : stack;
  const asked = failures.map(
    ({ in_use: { bytes }, requested_bytes: more }) => bytes + Math.min(more, bytes),
  );
  const behind = withTotal ? [...(total ?? []), ...asked] : [];
  const scale = makeScale(width, count, largest([...top, ...stack, ...behind]));
  const timeOf = (column) => (column / (count - 1)) * end;
  const runAt = (column) => starts.findLast(({ time }) => time <= timeOf(column));

  function describe(column) {
    const start = runAt(column);
    return [
      html("b", `After ${elapsed(timeOf(column))}`),
      start && html("div.clip.soft", `Run ${number(start.index + 1)}  ${runName(start.run)}`),
      highs && tooltipRow("var(--warn)", "peak", highs[column]),
      total && tooltipRow("var(--total)", "total", total[column]),
      layerRows(layers, column),
    ];
  }
  const drawing = [
    drawAxes(scale, timeTicks(scale, end), "time since the start"),
    withTotal && total && svg("path.peak", { d: band(scale, zeros, total) }),
    drawBands(scale, layers),
    starts.length > 0 && drawRunStarts(scale, starts, end),
    withTotal && total && svg("path.total", { d: `M${outline(scale, total).join("L")}` }),
    withTotal && highs && svg("path.high", { d: `M${outline(scale, highs).join("L")}` }),
    withTotal && drawRequests(scale, failures, end),
  ];
  return drawPlot(scale, drawing, {
    label: `Memory over ${elapsed(end)}, from ${size(top[0])} to ${size(top.at(-1))}`,
    describe,
    open: (column) => runAt(column) && showRun(runAt(column).index),
    stride: Math.ceil(count / 50),
  });
}

// Whether a series spans any time, and holds any memory.
const hasExtent = (series) =>
  series.length > 1 && series.at(-1)[0] > series[0][0] && series.some(([, bytes]) => bytes > 0);

// With the moment itself, so that the line reaches the peak.
function peakSeries({ over_time: series, at_seconds: time, bytes }) {
  const isKnown = time === undefined || series.some(([, high]) => high >= bytes);
  return isKnown ? series : [...series, [time, bytes]].sort(([a], [b]) => a - b);
}

// A chart, as chart.js describes them.
function timeChart(view, memory, showRun) {
  // What a job's only run left is known just at its end, and would be a sliver there.
  const hasCourse = ({ plain_holder: plain, runs, over_time: series }) =>
    hasExtent(series) && !(plain && runs.length > 0);
  const findings = view.findings.filter((each) => each.memory === memory && hasCourse(each));
  const series = memory === view.memory && hasExtent(view.over_time) ? view.over_time : [];
  const peaks = view.peaks
    .filter((each) => each.memory === memory)
    .map(peakSeries)
    .filter(hasExtent);
  const failures = view.out_of_memory
    .filter(({ in_use: inUse }) => inUse?.memory === memory && inUse.at_seconds >= 0)
    .slice(0, FINDINGS_AT_A_TIME);
  const all = [[...series, ...peaks.flat()], ...findings.map((finding) => finding.over_time)];
  const end = largest([
    ...all.flat().map(([time]) => time),
    ...failures.map(({ in_use: inUse }) => inUse.at_seconds),
  ]);
  // A job that is one run needs no mark to say so.
  const starts = (view.runs.length > 1 ? view.runs : [])
    .map((run, index) => ({ run, index, time: run.started_at_seconds }))
    .filter(({ time }) => time <= end);
  const [most, ...held] = all.map((each) => largest(each.map(([, bytes]) => bytes)));
  const layers = makeLayers(findings);
  return {
    axis: "Over time",
    memory,
    title: "over time",
    layers,
    backdrop: series.length + peaks.length > 0 && {
      button: "Total",
      label: "total, without passing peaks",
      colour: "var(--total)",
      dwarfs: most >= 20 * sum(held) && !failures.length,
    },
    keys: [
      peaks.length > 0 && ["warn", "━", peaks.length > 1 ? "peaks of the fullest GPU" : "peaks"],
      failures.length > 0 && ["bad", "×", "a request that failed"],
      starts.length > 0 && ["calm", "╎", "a run starts"],
      starts.some(({ run }) => wentWrong(run)) && ["bad", "▲", "failed or killed"],
    ].filter(Boolean),
    draw: (width, withTotal) =>
      drawOverTime({ layers, series, peaks, failures, starts, end }, withTotal, width, showRun),
  };
}
