// The panel for a page: its moves, what stands in its place, and its text.

function standIns(page, turn) {
  if (![COLD, PARTLY_HOT].includes(placeOf(page, turn))) return [];
  const found = blocks[turns[turn - 1].block].filter((piece) => holds(piece.pages, page.id));
  const text = found.map((piece) => textOf(piece.text)).join("");
  return text ? [element("h3", {}, `In its place on turn ${whole(turn)}`), element("pre", { id: "stub" }, text)] : [];
}

function pagePanel(page, turn) {
  const moves = [...page.moves, ...page.recalls].sort((a, b) => a[0] - b[0]);
  const line = (move) => element("li", {}, turnLink(move[0]), " ", swatch(move[1], ...told(page, move)));
  const what = `${counted(page.tokens, "token")} of ${KINDS[page.kind] ?? page.kind}, in message ${page.message}.`;
  const text = textOf(page.text);
  const sought = byId("find").value.trim();
  const found = sought ? Array.from(text.matchAll(patternOf(sought)), spanOf) : [];
  return [
    element("h2", {}, `p${page.id} · ${page.label}`),
    note(`${what} On `, turnLink(turn), ` it is ${PLACE_NAMES[placeOf(page, turn)]}.`),
    moves.length ? element("ol", { id: "moves" }, ...moves.map(line)) : note("No prompt has had it."),
    ...standIns(page, turn),
    element("h3", {}, "Its text"),
    element("pre", { id: "text" }, marked(text, found, "mark")),
  ];
}
