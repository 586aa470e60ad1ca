// The staircase: memory held after each run, stacked by finding.

// Sums the changes first, since a sweep may have as many findings as runs.
function heldAfterEachRun(findings, runs) {
  const changes = new Array(runs).fill(0);
  for (const { timeline, last_garbage: garbage } of findings) {
    for (const { run, bytes } of garbage) {
      changes[run] += bytes;
      if (run + 1 < runs) changes[run + 1] -= bytes;
    }
    timeline.forEach(([run, bytes], index) => {
      if (run < runs) changes[Math.max(run, 0)] += bytes - (timeline[index - 1]?.[1] ?? 0);
    });
  }
  let held = 0;
  return changes.map((change) => (held += change));
}

// With more runs than columns, each column shows its run with the largest value: no spike is lost.
function pickRuns(values, columns) {
  return Array.from({ length: columns }, (_, column) => {
    let best = Math.floor((column * values.length) / columns);
    const end = Math.floor(((column + 1) * values.length) / columns);
    for (let run = best; run < end; run++) if (values[run] > values[best]) best = run;
    return best;
  });
}

function runTicks(scale, runs) {
  const stride = roundStep(runs / (scale.span / (runs < 100 ? 36 : 80)));
  const ticks = [];
  for (let run = stride; run <= runs; run += stride) ticks.push([(run - 0.5) / runs, number(run)]);
  return ticks;
}

function box(scale, column, from, to) {
  const gap = scale.pitch < 10 ? 0 : Math.max(scale.pitch * 0.08, (scale.pitch - 150) / 2);
  const left = Math.round(scale.x(column) + gap);
  const right = Math.round(scale.x(column + 1) - gap);
  return to > from ? `M${left} ${scale.y(from)}V${scale.y(to)}H${right}V${scale.y(from)}z` : "";
}

function drawStairs(scale, layers, picked) {
  const below = picked.map(() => 0);
  return layers.map((layer) => {
    const boxes = picked.map((run, column) => {
      below[column] += layer.values[run];
      return box(scale, column, below[column] - layer.values[run], below[column]);
    });
    return svg("path.layer", { d: boxes.join(""), style: `fill: ${layer.colour}` });
  });
}

function drawPeaks(scale, peaks) {
  const boxes = pickRuns(peaks, scale.columns).map((run, column) =>
    box(scale, column, 0, peaks[run]),
  );
  return svg("path.peak", { d: boxes.join("") });
}

function drawFailures(scale, runs) {
  const marks = pickRuns(runs.map(wentWrong), scale.columns).map((run, column) =>
    wentWrong(runs[run]) ? failureMark(scale, scale.x(column + 0.5)) : "",
  );
  return svg("path.failure", { d: marks.join("") });
}

function runTooltip(view, layers, index) {
  const run = view.runs[index];
  return [
    html("div.clip", html("b", `Run ${number(index + 1)}`), `  ${runName(run)}`),
    run.status !== "finished" && html("div.soft", run.status),
    layerRows(layers, index),
    tooltipRow("var(--peak)", `${MEMORY_NAMES[view.memory]} peak during the run`, run.peak_bytes),
  ];
}

function drawStaircase(view, layers, peaks, width, showRun) {
  const runs = view.runs.length;
  const totals = view.runs.map((_, run) => sum(layers.map((layer) => layer.values[run])));
  const columns = Math.max(Math.min(runs, Math.floor(plotSpan(width) / 2)), 1);
  const scale = makeScale(width, columns, Math.max(largest(totals), largest(peaks ?? [])));
  const picked = pickRuns(layers.length ? totals : (peaks ?? totals), columns);
  const drawing = [
    drawAxes(scale, runTicks(scale, runs), "run"),
    peaks && drawPeaks(scale, peaks),
    drawStairs(scale, layers, picked),
    drawFailures(scale, view.runs),
  ];
  return drawPlot(scale, drawing, {
    label: `Memory held after each run, from ${size(totals[0])} to ${size(totals.at(-1))}`,
    describe: (column) => runTooltip(view, layers, picked[column]),
    open: (column) => showRun(picked[column]),
  });
}

// A chart, as chart.js describes them.
function staircaseChart(view, memory, showRun) {
  const layers = makeLayers(view.findings.filter((finding) => finding.memory === memory))
    .map((layer) => ({ ...layer, values: heldAfterEachRun(layer.findings, view.runs.length) }))
    .filter((layer) => largest(layer.values) > 0);
  const peaks = memory === view.memory ? view.runs.map((run) => run.peak_bytes) : [];
  const held = sum(layers.map((layer) => largest(layer.values)));
  return {
    axis: "By run",
    memory,
    title: layers.length ? "held after each run" : "at each run's peak",
    layers,
    backdrop: largest(peaks) > 0 && {
      button: "Peaks",
      label: "peak during the run",
      colour: "var(--peak)",
      dwarfs: largest(peaks) >= 3 * held,
    },
    keys: view.runs.some(wentWrong) ? [["bad", "▲", "failed or killed"]] : [],
    draw: (width, withPeaks) =>
      drawStaircase(view, layers, withPeaks ? peaks : null, width, showRun),
  };
}
