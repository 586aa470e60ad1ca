// A card for each finding.

const FINDINGS_AT_A_TIME = 20;
const OPEN_FINDINGS = 3;

const MEANINGS = {
  leak: "This memory stays allocated, and piles up.",
  cycle:
    "Nothing reaches these objects, but they refer to each other, so they wait for the collector.",
  orphan: "A process outlived its run and keeps its memory alive.",
  late: "This memory is released, but only after the next run has allocated its own.",
  kept: "This memory is still held, but was not seen to pile up.",
  lingered: "Nothing reached these objects any more, but only the collector could free them.",
};

const isQuiet = (finding) => finding.suppressed || (finding.verdict === "kept" && !finding.lingered);

function codeBlock(lines) {
  const block = html("pre");
  block.textContent = lines.map(printable).join("\n");
  return block;
}

// Lines indented by four spaces are code.
function adviceBox(advice, heading = "Fix") {
  if (!advice) return null;
  const blocks = [];
  for (const line of advice.split("\n").filter((each) => each.trim())) {
    if (!line.startsWith("    ")) blocks.push(line);
    else if (Array.isArray(blocks.at(-1))) blocks.at(-1).push(line.slice(4));
    else blocks.push([line.slice(4)]);
  }
  const parts = blocks.map((block) =>
    Array.isArray(block) ? codeBlock(block) : html("p", prose(block)),
  );
  return html("div.callout.tint.good", html("h3", heading), parts);
}

// Each step is drawn as the arrow that takes it and the object that it reaches.
function drawChain(steps, { notes = [], cut = -1, ring = false } = {}) {
  const nodes = steps.map((step, index) => {
    const isCut = index === cut && !(ring && index === 0);
    return html(
      isCut ? "li.cut" : "li",
      (index > 0 || isCut) && html("div.link", isCut && "✂ cut here"),
      html("div.node", html("code", step), notes[index] && html("span.soft", notes[index])),
    );
  });
  const back = cut === 0 ? html("li.back.cut", "✂ cut here") : html("li.back", "back to the start");
  return html(ring ? "ol.chain.ring" : "ol.chain", nodes, ring && back);
}

function holderParts(finding) {
  const { held_by: steps = [], also_held_by: others = [], frees_bytes: frees, process } = finding;
  if (process) {
    return titled(
      "Held by",
      html(
        "p",
        `Process ${process.pid}${process.host ? ` on ${process.host}` : ""}, `,
        process.ended ? "since ended" : "still running",
      ),
      html("p.mono", process.command),
    );
  }
  const ring = finding.verdict === "cycle";
  const freed = frees
    ? `Cutting that link frees ${size(Math.min(frees, finding.bytes))}.`
    : "Cutting that link alone frees nothing.";
  return [
    steps.length > 0 &&
      titled(
        ring ? "The cycle" : "Held by",
        drawChain(steps, { notes: finding.notes, cut: finding.cut, ring }),
        frees !== undefined && html("p.soft.small", freed),
      ),
    others.map((other, index) => {
      const isCycle = finding.second_cycles[index];
      const heading = isCycle ? "Also held by a reference cycle" : "Also held by";
      return html("div.second", html("h3", heading), drawChain(other, { ring: isCycle }));
    }),
  ];
}

function frameLine(frame) {
  return html(
    "div.frame",
    html("div.mono", { title: frame.file || frame.module || "" }, frame.place),
    frame.source && html("pre", frame.source),
  );
}

// Innermost first, with each stretch of library frames folded.
function drawStack(heading, frames) {
  if (!frames.length) return null;
  const stretches = [];
  for (const frame of frames) {
    if (frame.library && stretches.at(-1)?.[0].library) stretches.at(-1).push(frame);
    else stretches.push([frame]);
  }
  const parts = stretches.map((stretch) => {
    if (!stretch[0].library) return frameLine(stretch[0]);
    const packages = new Set(stretch.map((frame) => frame.place.split(/[/: ]/)[0]).filter(Boolean));
    const names = packages.size ? ` (${[...packages].slice(0, 3).join(", ")})` : "";
    return html(
      "details.folded",
      { open: stretches.length === 1 },
      html("summary", counted(stretch.length, "library frame") + names),
      stretch.map(frameLine),
    );
  });
  return titled(heading, parts);
}

function drawSizes(heading, items, colour = "var(--kept)") {
  const most = largest(items.map(({ bytes }) => bytes)) || 1;
  const rows = items.map(({ what, bytes }) => [
    html("div.row.small", html("span.grow", what), html("b", size(bytes))),
    html("div.meter", { style: `width: ${(100 * bytes) / most}%; background: ${colour}` }),
  ]);
  return items.length > 0 && titled(heading, rows);
}

function findingBody(finding, names) {
  const { runs = [], allocated_inside: inside = [], allocated_at: at = [] } = finding;
  const named = runs
    .slice(0, 5)
    .map((id) => names.get(id) ?? id)
    .join(", ");
  const rest = runs.length > 5 ? ` and ${number(runs.length - 5)} more` : "";
  return html(
    "div.body",
    finding.comparison && html("p", `The baseline had ${finding.comparison}.`),
    finding.stored_place &&
      html("p", "Stored at ", html("b", finding.stored_place), " ", html("code", finding.stored_source)),
    finding.library_place && html("p", "Stored in ", html("b", finding.library_place)),
    adviceBox(finding.fix, finding.verdict === "kept" ? "Advice" : "Fix"),
    finding.suppression &&
      html(
        `div.callout.tint.${finding.suppressed ? "calm" : "warn"}`,
        html("h3", finding.suppressed ? "Suppressed" : "Over its cap"),
        finding.suppression,
      ),
    html(
      "div.columns",
      html("div", holderParts(finding)),
      html(
        "div",
        drawStack("Allocated at", [...inside, ...at]),
        drawSizes("Contains", finding.contains ?? [], finding.colour),
      ),
    ),
    html(
      "div.foot.soft.small",
      html(
        "p",
        MEANINGS[finding.lingered ? "lingered" : finding.verdict],
        runs.length > 0 && !finding.within_run && ` Left by ${named}${rest}.`,
        finding.forecast && ` ${finding.forecast}`,
      ),
      finding.gates
        ? html(
            "p",
            "To accept it, add to your suppressions: ",
            html("code", `fingerprint ${finding.fingerprint} # your reason`),
          )
        : html("p", "Fingerprint ", html("code", finding.fingerprint)),
    ),
  );
}

function findingCard(finding, names, open) {
  const quiet = isQuiet(finding);
  const contents = finding.plain_holder && finding.contains.map(({ what }) => what).join(", ");
  const status = finding.gates ? "fails the gate" : finding.suppressed ? "suppressed" : contents;
  return html(
    "details.card.finding",
    { open },
    html(
      "summary.row",
      swatch(finding.colour),
      html(`span.badge.${finding.gates ? "bad" : quiet ? "calm" : "warn"}`, finding.verdict),
      finding.change && html(`span.badge.${finding.gates ? "bad" : "calm"}`, finding.change),
      html("b", finding.amount),
      html("span.mono.soft.grow", elided(finding.label)),
      status && html("span.soft.small.clip", status),
    ),
    findingBody(finding, names),
  );
}

function findingsSection(view) {
  const names = new Map(view.runs.map((run) => [run.id, runName(run)]));
  const list = html("div");
  const more = html("button", { onclick: () => extend(list.children.length + FINDINGS_AT_A_TIME) });

  function extend(count) {
    for (const finding of view.findings.slice(list.children.length, count)) {
      const index = list.children.length;
      const notable = index === 0 && !isQuiet(finding);
      list.append(
        findingCard(finding, names, notable || (index < OPEN_FINDINGS && !!finding.gates)),
      );
    }
    const left = view.findings.length - list.children.length;
    fill(more, `Show more (${number(left)} left)`).hidden = left === 0;
  }
  function show(finding) {
    const index = view.findings.indexOf(finding);
    extend(index + 1);
    list.children[index].open = true;
    list.children[index].scrollIntoView();
  }
  extend(FINDINGS_AT_A_TIME);
  const heading = view.findings.every((each) => each.plain_holder) ? "Largest holders" : "Findings";
  const node = html("section", { id: "findings" }, html("h2", heading), list, more);
  return { node: view.findings.length > 0 && node, show };
}
