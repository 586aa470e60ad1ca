// Puts the page together, in place of the plain text that it holds until scripts run.

function themeButton() {
  const button = html("button", {
    onclick: () => apply(document.documentElement.dataset.theme !== "dark"),
  });
  function apply(dark) {
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    fill(button, dark ? "Light theme" : "Dark theme");
  }
  const preference = matchMedia("(prefers-color-scheme: dark)");
  preference.addEventListener("change", () => apply(preference.matches));
  apply(preference.matches);
  return button;
}

function pageHeader(view) {
  const tone = { PASS: "good", UNJUDGED: "warn" }[view.result_word] ?? "bad";
  const logo = svg("svg", { viewBox: "0 0 15 15" }, svg("path", { d: "M0 15v-5h5V5h5V0h5v15z" }));
  return html(
    "header",
    html(
      "div.row",
      html("span.brand", logo, "gpuleak"),
      html("span.soft.small.clip.grow", view.sweep && `job ${view.sweep}`),
      themeButton(),
    ),
    html(
      "div.row.verdict",
      html(`span.badge.${tone}`, view.result_word),
      html("h1", view.headline),
    ),
    view.inference && html("p.soft.small", prose(view.inference)),
  );
}

function tile(label, value, bad) {
  const card = bad ? "div.card.tile.bad" : "div.card.tile";
  return html(card, html("span.soft.small", label), html("b", value));
}

// For memory that grows inside a run, and for jobs that are no sweep.
function growthTiles(view) {
  const gates = view.findings.some((finding) => finding.within_run && finding.gates);
  const isSweep = view.runs.length >= SWEEP_RUNS;
  // The total falls to nothing when the job's processes have ended.
  const latest = !isSweep && view.over_time.findLast(([, bytes]) => bytes > 0);
  const when = view.still_running ? "now" : "when last seen";
  return [
    view.rate && tile("Growth", view.rate, gates),
    latest && tile(`${MEMORY_NAMES[view.memory]} memory ${when}`, size(latest[1])),
    view.time_left && tile("Time until full", `≈ ${view.time_left}`, gates),
  ];
}

function runTiles(view) {
  const most = (key) => size(largest(view.runs.map((run) => run[key] ?? 0)));
  const [highest] = view.peaks;
  const peak = tile(
    `Highest ${MEMORY_NAMES[view.memory]} peak`,
    highest ? `${highest.sampled ? "≥ " : ""}${size(highest.bytes)}` : most("peak_bytes"),
    highest?.gates,
  );
  if (view.runs.length < 2) return (highest || view.runs.length > 0) && peak;
  const failed = view.runs.filter(wentWrong).length;
  const leaks = view.findings.filter(
    ({ verdict, memory, runs, within_run: within }) =>
      verdict === "leak" && memory === view.memory && runs.length > 1 && !within,
  );
  // Leaks in different runs do not add up within one, so this is a mean over the whole sweep.
  const rate =
    leaks.length === 1
      ? leaks[0].bytes_per_run
      : sum(leaks.map(({ bytes }) => bytes)) / view.runs.length;
  return [
    tile("Runs", [
      number(view.runs.length),
      failed > 0 && html("span.soft.small", ` (${number(failed)} failed or killed)`),
    ]),
    leaks.length > 0 &&
      tile(
        leaks.length > 1 ? "Leaked per run, on average" : "Leaked per run",
        `+${size(rate)}`,
        leaks.some(({ gates }) => gates),
      ),
    tile("Most carried into a run", most("carried_bytes")),
    peak,
  ];
}

function tiles(view) {
  const avoidable = sum(view.peaks[0]?.avoidable.map(({ bytes }) => bytes) ?? []);
  const saving = avoidable > 0 && tile("Avoidable at the peak", size(avoidable));
  const row = html("div.tiles", growthTiles(view), runTiles(view), saving);
  return row.children.length > 0 && row;
}

function listSection(heading, items) {
  const list = html(
    "ul",
    items.map((item) => html("li", item)),
  );
  return items.length > 0 && html("section", html("h2", heading), html("div.card.padded", list));
}

function showReport(view) {
  const {
    unjudged_because: unjudged = [],
    blind_spots: blind = [],
    unused_suppressions: unused = [],
  } = view;
  const shown = new Set(unjudged);
  const rank = (finding) =>
    finding.gates ? 0 : finding.plain_holder ? 3 : isQuiet(finding) ? 2 : 1;
  view.findings = view.findings.filter((finding) => !finding.in_books);
  view.findings.sort((a, b) => rank(a) - rank(b));
  assignColours(view.findings);
  const findings = findingsSection(view);
  const runs = runsSection(view);
  const peaks = peaksSection(view);
  const peakLeads = !view.findings.some(({ gates }) => gates);
  document.title = `gpuleak: ${view.result_word}, ${view.headline}`;
  fill(
    document.querySelector("main"),
    pageHeader(view),
    outOfMemorySection(view),
    unjudged.length > 0 &&
      html(
        "section.callout.tint.warn",
        html("h3", "Could not judge"),
        unjudged.map((reason) => html("p", prose(reason))),
      ),
    tiles(view),
    peakLeads && peaks,
    chartSection(view, findings.show, runs.show),
    findings.node,
    !peakLeads && peaks,
    missingSection(view),
    booksSection(view),
    listSection("Blind spots", blind.filter((spot) => !shown.has(spot)).map(prose)),
    listSection(
      "Unused suppressions",
      unused.map(({ line, rule }) => [`Line ${line}: `, html("code", rule)]),
    ),
    runs.node,
  );
}

showReport(JSON.parse(document.getElementById("view").textContent));
