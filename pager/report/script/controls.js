// The pointer, the fields and the keys.

const DRAG = 6; // pixels that tell a drag from a click

// Where several pages share the pixel, this is the hottest of them.
function rowUnder({ x, y }) {
  const [turn, exact] = [map.turnAt(x), map.rowAt(y)];
  const reach = map.height / (zoom.y[1] - zoom.y[0]) < 2 ? 1 : 0;
  const rank = (row) => {
    const page = pages[row];
    return !page ? ABSENT : page.recalls.some(([at]) => at === turn) ? FAULTED : placeOf(page, turn);
  };
  let best = exact;
  for (let row = map.rowAt(y - reach); row <= map.rowAt(y + reach); row++) if (rank(row) > rank(best)) best = row;
  return rank(best) === ABSENT ? null : best;
}

function tip(plot, point, event) {
  const number = plot.turnAt(point.x);
  const [turn, page] = [turns[number - 1], plot === map ? pages[rowUnder(point)] : null];
  const about = {
    hits: `cache hits ${percent(turn.hits)}, full history ${percent(turn.fullHits)}`,
    bill: `bill ${money(turn.bill)}, full history ${money(turn.fullBill)}`,
  };
  const text = page ? `p${page.id} is ${PLACE_NAMES[placeOf(page, number)]}: ${page.label}` : about[plot.box.id];
  const box = Object.assign(byId("tip"), { hidden: false, textContent: `turn ${whole(number)}\n${text ?? sizeOf(turn)}` });
  box.style.left = `${Math.min(event.clientX + 14, innerWidth - box.offsetWidth)}px`;
  box.style.top = `${Math.min(event.clientY + 14, innerHeight - box.offsetHeight)}px`;
}

function release({ plot, from, to, moved, tall }) {
  const sorted = (at, axis) => [at(from[axis]), at(to[axis])].sort((a, b) => a - b);
  if (moved) {
    const [[first, last], [top, bottom]] = [sorted(plot.turnAt, "x"), sorted(plot.rowAt, "y")];
    return zoomTo({ x: [first - 1, last], y: plot === map && tall ? [top, bottom + 1] : zoom.y });
  }
  go({ turn: plot.turnAt(from.x), row: plot === map ? rowUnder(from) : null });
}

for (const plot of plots) {
  const pointOf = (event) => {
    const { left, top } = plot.box.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  };
  plot.box.onpointerdown = (event) => {
    if (event.button) return;
    drag = { plot, from: pointOf(event), to: pointOf(event) };
    plot.box.setPointerCapture(event.pointerId);
  };
  plot.box.onpointermove = (event) => {
    const to = pointOf(event);
    tip(plot, to, event);
    if (!drag) return;
    const far = (axis) => Math.abs(to[axis] - drag.from[axis]) > DRAG;
    Object.assign(drag, { to, moved: far("x"), tall: far("y") });
    plot.mark();
  };
  plot.box.onpointerup = () => {
    const ended = drag;
    drag = null;
    if (ended) release(ended);
  };
  plot.box.onpointercancel = () => (drag = null);
  plot.box.onpointerleave = () => (byId("tip").hidden = true);
}

function stepEviction(direction) {
  const turn = evictionAfter(direction);
  if (turn) go({ turn });
  else if (!evictions.length) say("Nothing was evicted in this session.");
  else say(`There is no eviction ${direction > 0 ? "after" : "before"} turn ${whole(chosen.turn)}.`);
}

const stepTurn = (by) => adjust({ turn: clamp(chosen.turn + by, 1, turns.length) });

function stepPage(by) {
  const row = chosen.row === null ? zoom.y[0] : clamp(chosen.row + by, 0, pages.length - 1);
  if (pages.length) adjust({ row, find: "" });
}

function enterTurn({ value }) {
  if (!value) return say("");
  const problem = turnProblem(value);
  return problem ? say(problem) : adjust({ turn: Number(value) });
}

function enterPage({ value }) {
  if (!value) return adjust({ row: null });
  const problem = pageProblem(value);
  return problem ? say(problem) : adjust({ row: rowNamed(value), find: "" });
}

function enterSearch({ value }) {
  const wanted = { row: null, find: value.trim() };
  return chosen.find ? adjust(wanted) : go(wanted);
}

for (const [id, enter] of Object.entries({ turn: enterTurn, page: enterPage, find: enterSearch })) {
  const field = byId(id);
  field.oninput = () => enter(field);
  field.onfocus = () => field.select();
  field.addEventListener("keydown", ({ key }) => key === "Enter" && enter(field));
}
byId("earlier").onclick = () => stepEviction(-1);
byId("later").onclick = () => stepEviction(1);
byId("zoom-in").onclick = () => zoomBy(2);
byId("zoom-out").onclick = () => zoomBy(1 / 2);
byId("reset").onclick = () => zoomTo(everything);

const KEYS = {
  ArrowLeft: () => stepTurn(-1),
  ArrowRight: () => stepTurn(1),
  p: () => stepEviction(-1),
  n: () => stepEviction(1),
  "+": () => zoomBy(2),
  "=": () => zoomBy(2),
  "-": () => zoomBy(1 / 2),
  Escape: () => zoomTo(everything),
  "/": () => byId("find").focus(),
};
const MAP_KEYS = { ArrowUp: () => stepPage(-1), ArrowDown: () => stepPage(1) }; // elsewhere these scroll

document.onkeydown = (event) => {
  if (event.target.tagName === "INPUT" || event.altKey || event.ctrlKey || event.metaKey) return;
  const act = KEYS[event.key] ?? (event.target === map.box && MAP_KEYS[event.key]);
  if (!act) return;
  event.preventDefault();
  act();
};
