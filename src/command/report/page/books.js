// The books: all that a process has of a GPU, as one bar.

// In the order of books_part.
const PART_COLOURS = ["series-3", "series-5", "kept", "series-1", "series-2", "series-4", "other"];

// Each part is [label, bytes, colour].
function splitBar(parts, width = 100) {
  const shown = parts.filter(([, bytes]) => bytes > 0);
  const bars = shown.map(([label, bytes, colour]) =>
    html("div", { title: label, style: `flex: ${bytes}; background: ${colour}` }),
  );
  const keys = shown.map(([label, bytes, colour]) =>
    html("span", swatch(colour), html("b", size(bytes)), label),
  );
  return [html("div.split", { style: `width: ${width}%` }, bars), html("div.row.legend", keys)];
}

function booksRow(view, books, index, most) {
  const parts = Object.values(books.parts).map((bytes, part) => [
    view.part_names[part],
    bytes,
    `var(--${PART_COLOURS[part]})`,
  ]);
  const owner = books.rank === undefined ? `process ${books.pid}` : `rank ${books.rank}`;
  return html(
    "div.books",
    html(
      "div.row",
      html("b", `GPU ${view.gpu_numbers[index]}`),
      html("span.soft.small.grow", owner),
      html("b", `${books.reconciled ? "" : "at least "}${size(books.bytes)}`),
    ),
    splitBar(parts, (100 * books.bytes) / most),
  );
}

function booksSection(view) {
  const most = largest(view.books.map(({ bytes }) => bytes)) || 1;
  const heading = `GPU memory by part, ${view.still_running ? "now" : "at its fullest"}`;
  return (
    view.books.length > 0 &&
    html(
      "section.card.padded",
      { id: "books" },
      html("h2", heading),
      view.books.map((books, index) => booksRow(view, books, index, most)),
    )
  );
}
