// The baseline's findings that this report does not have.

function missingRow({ verdict, amount, holder, because }) {
  return html(
    "div.card.finding.row.missing",
    html(`span.badge.${because ? "warn" : "good"}`, because ? "not seen" : "gone"),
    html("span", `${verdict}, ${amount}`),
    html("span.mono.soft.grow", elided(holder)),
    because && html("span.soft.small", `It may still be there: ${because}.`),
  );
}

function missingSection({ missing = [] }) {
  return (
    missing.length > 0 &&
    html("section", { id: "missing" }, html("h2", "Only in the baseline"), missing.map(missingRow))
  );
}
