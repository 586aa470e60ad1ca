// The peaks, and the same view of what was in use each time that memory ran out.

function avoidableBox({ bytes }, { label, fix, stored_place: place, stored_source: source }) {
  return html(
    "div.avoidable",
    html(
      "p",
      html("b", size(bytes)),
      " ",
      html("code", label),
      place && [" stored at ", html("b", place), " ", source && html("code", source)],
    ),
    adviceBox(fix, "Avoidable"),
  );
}

function comparisonParts({ baseline, added_labels: labels }) {
  const lines = baseline.added.map(({ bytes }, at) => ({ what: html("code", labels[at]), bytes }));
  return (
    baseline.contains.length + lines.length > 0 &&
    html(
      "div.columns.added",
      html("div", drawSizes("Added since the baseline", baseline.contains, "var(--bad)")),
      html("div", drawSizes("Added by", lines, "var(--bad)")),
    )
  );
}

function inUseParts(peak) {
  const options = peak.trade_offs.map(({ bytes, advice }) =>
    html("li", html("b", `About ${size(bytes)}: `), prose(advice.replaceAll("\n", " "))),
  );
  const kinds = peak.contains.map(({ what, bytes }) => [what, bytes, kindColour(what)]);
  return [
    kinds.length > 0 && html("div", splitBar(kinds)),
    peak.avoidable.map((item, index) => avoidableBox(item, peak.fixes[index])),
    peak.pieces?.length > 0 && icicle(peak),
    options.length > 0 && titled("Could save", html("ul", options)),
    peak.room && html("p", `There is room ${peak.room}.`),
  ];
}

function peakBody(peak) {
  return html(
    "div.body",
    peak.budget && html("p", `It is ${peak.budget}.`),
    peak.baseline && [html("p", `The baseline had ${peak.comparison}.`), comparisonParts(peak)],
    inUseParts(peak),
    drawStack("Reached at", peak.at),
  );
}

// A closed card is filled as it opens, since each has an icicle graph and there may be many.
function lazyCard(open, summary, makeBody) {
  const complete = () => card.children.length === 1 && card.append(makeBody());
  const heading = html("summary.row", summary);
  const card = html("details.card.finding", { open, ontoggle: complete }, heading);
  if (open) complete();
  return card;
}

function peaksSection({ peaks, out_of_memory: failures }) {
  const cards = peaks.map((peak) => {
    const own = peak.at.find(({ library }) => !library);
    const hasGrown = peak.baseline?.change === "grown";
    const summary = [
      html(`span.badge.${peak.gates ? "bad" : "calm"}`, "peak"),
      hasGrown && html(`span.badge.${peak.gates ? "bad" : "warn"}`, "grown"),
      html("b", peak.title),
      html("span.mono.soft.grow", own && elided(own.place)),
      peak.gates && html("span.soft.small", "fails the gate"),
    ];
    const isOpen = peak.leads && (peak.gates || !failures[0]?.in_use);
    return lazyCard(isOpen, summary, () => peakBody(peak));
  });
  const heading = html("h2", peaks.length > 1 ? "The peaks" : "The peak");
  return peaks.length > 0 && html("section", { id: "peaks" }, heading, cards);
}

function outOfMemoryCard(event, index) {
  const holders = event.holders ?? [];
  const parts = [
    ["left by earlier runs", event.earlier_runs_bytes, "var(--series-0)"],
    ["this run", event.this_run_bytes, "var(--series-3)"],
    ["set-up", event.setup_bytes, "var(--series-5)"],
    ["reserved, not in use", event.reserve_bytes, "var(--kept)"],
    ["other processes and CUDA", event.other_bytes, "var(--other)"],
  ].filter(([, bytes]) => bytes > 0);
  // A memory fraction caps this process alone.
  const capacity = event.limit_bytes + (event.other_bytes ?? 0) || event.capacity_bytes;
  const free = (capacity ?? 0) - sum(parts.map(([, bytes]) => bytes));
  if (free > 0) parts.push(["free", free, "var(--line)"]);
  const held = holders.map(({ bytes, contains = [] }, at) => {
    const contents = contains.map(({ what }) => what).join(", ");
    return { what: [html("code", event.holder_labels[at]), html("div.soft", contents)], bytes };
  });
  return lazyCard(index === 0, html("b.grow", event.title), () =>
    html(
      "div.body",
      event.in_use && inUseParts(event.in_use),
      adviceBox(event.advice),
      titled("The whole GPU", splitBar(parts)),
      html(
        "div.columns",
        html("div", drawStack("Requested at", event.allocated_at ?? [])),
        html("div", drawSizes("Largest holders", held)),
      ),
    ),
  );
}

function outOfMemorySection({ out_of_memory: events = [] }) {
  const rest = events.length - FINDINGS_AT_A_TIME;
  return (
    events.length > 0 &&
    html(
      "section",
      { id: "out-of-memory" },
      html("h2", "Out of memory"),
      events.slice(0, FINDINGS_AT_A_TIME).map(outOfMemoryCard),
      rest > 0 && html("p.soft", `${number(rest)} more in report.json.`),
    )
  );
}
