// The heading: the budget, the two bills and the counts.

function budgetFigure() {
  const budgets = [...new Set(turns.map((turn) => turn.budget))].filter(Boolean).sort((a, b) => a - b);
  const biggest = `largest prompt ${whole(largest(turns.map((turn) => turn.tokens)))}`;
  if (!budgets.length) return ["Budget", "none", biggest];
  const size = budgets.length > 1 ? `${whole(budgets[0])} to ${whole(budgets.at(-1))}` : whole(budgets[0]);
  const over = turns.flatMap((turn, index) => (turn.budget && turn.tokens > turn.budget ? [index + 1] : []));
  const held = turns.every((turn) => turn.budget) ? "held on every turn" : "held on every turn that had one";
  const verdict = over.length ? [`exceeded on ${counted(over.length, "turn")}, first on `, turnLink(over[0])] : [held];
  return ["Budget", auto ? `auto, with a ceiling of ${size}` : `${size} tokens`, ...verdict, `; ${biggest}`];
}

function showHeading() {
  const bill = (cost) => (rates.dollars === null ? `${money(cost)} tokens` : money(cost));
  const hits = (cached, tokens) => `${percent(cached / tokens)} cache hits`;
  const asReported = reported.tokens ? ` (${percent(reported.cached / reported.tokens)} as the provider reports)` : "";
  const ratio = `${(total.cost / total.fullCost).toFixed(2)}× the full history's`;
  const longest = `largest prompt ${whole(largest(turns.map((turn) => turn.fullTokens)))}`;
  const [pagedHits, fullHits] = [hits(total.cached, total.tokens), hits(total.fullCached, total.fullTokens)];
  const figures = {
    "budget-figure": budgetFigure(),
    "paged-figure": ["Input bill, estimated", bill(total.cost), `${ratio}; ${pagedHits}${asReported}`],
    "full-figure": ["With the full history", bill(total.fullCost), `${fullHits}; ${longest}`],
  };
  for (const [id, [name, value, ...remark]] of Object.entries(figures)) {
    const below = element("dd", { className: "remark" }, ...remark);
    byId("totals").append(element("div", { id }, element("dt", {}, name), element("dd", {}, value), below));
  }
  const firstOf = (found, noun) =>
    found.length ? link(counted(found.length, noun), { turn: found[0] }) : counted(0, noun);
  byId("counts").append(`${counted(turns.length, "turn")} · ${counted(pages.length, "page")} · `);
  byId("counts").append(firstOf(evictions, "eviction"), " · ", firstOf(turnsWith("fault"), "fault"));
  const unit = rates.dollars === null ? ", in tokens at the plain input price (no dollar price is known)" : "";
  byId("rates").textContent =
    `Bills are estimates from token counts${unit}. Cache reads count ${rates.read}× and writes ${rates.write}×.`;
  byId("session").textContent = session;
  document.title = `${session} · page map`;
}
