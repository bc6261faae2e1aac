// The conversation's text reaches the page only through textContent.

const PLACES = ["absent", "cold", "partly", "hot", "faulted"]; // Place in trace.py, and the colours in map.css
const PLACE_NAMES = ["not in the history", "cold", "partly hot", "hot", "faulted"];
const [ABSENT, COLD, FAULTED] = [0, 1, 4];
const MARGIN = { left: 50, right: 8, top: 6, bottom: 20 };
const DRAG = 6; // pixels that tell a drag from a click

const byId = (id) => document.getElementById(id);
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0);
const whole = new Intl.NumberFormat("en").format;
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const percent = (share) => `${Math.round(100 * share)}%`;
const tally = (count, noun) => [whole(count), count === 1 ? noun : `${noun}s`];
const counted = (count, noun) => tally(count, noun).join(" ");

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children) made.append(child);
  return made;
}

function* numbers(runs) {
  for (let i = 0; i < runs.length; i += 2) for (let n = runs[i]; n < runs[i + 1]; n++) yield n;
}

// The data

async function load() {
  const binary = atob(byId("data").textContent);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const { session, rates, reported, pieces, messages, pages, turns, events } = await load();
const textOf = (runs) => Array.from(numbers(runs), (n) => pieces[n]).join("");
const rowOf = new Map(pages.map((page, row) => [page.id, row]));
const placeOf = (page, turn) => page.moves.findLast(([since]) => since <= turn)?.[1] ?? ABSENT;

const total = { tokens: 0, cached: 0, cost: 0, fullTokens: 0, fullCached: 0, fullCost: 0 };
for (const turn of turns) {
  for (const name in total) total[name] += turn[name];
  Object.assign(turn, { bill: total.cost, fullBill: total.fullCost, events: [] });
  Object.assign(turn, { hits: total.cached / total.tokens, fullHits: total.fullCached / total.fullTokens });
}
for (const page of pages) page.recalls = [];
for (const event of events) {
  const turn = Math.max(1, event.turn);
  turns[turn - 1].events.push(event);
  if (event.kind !== "fault") continue;
  for (const id of numbers(event.pages)) {
    // A page that a tool returned is quoted in the tool's result, so it makes no move of its own.
    const page = pages[rowOf.get(id)];
    const moved = page?.moves.some(([since, place]) => since === turn && place === FAULTED);
    if (page && !moved) page.recalls.push([turn, FAULTED, `recalled by ${event.reason}`]);
  }
}

// The plots. Along x, turn n runs from n - 1 to n. Along y, the map counts rows of `pages`.

const everything = { x: [0, turns.length], y: [0, Math.max(1, pages.length)] };
let zoom = everything;
const chosen = { turn: turns.length, row: null };
let drag = null;

function ticks(low, high, most, least) {
  const rough = Math.max((high - low) / most, least);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((multiple) => multiple * unit >= rough);
  const found = [];
  for (let n = Math.ceil(low / step); n * step <= high; n++) found.push(n * step);
  return found;
}

class Plot {
  // `range` gives the values at the bottom and at the top. `paint` draws the data. `shift` moves the grid.
  constructor(id, { range, paint, label, least = 1, shift = 0 }) {
    Object.assign(this, { box: byId(id), range, paint, label, least, shift });
    this.layers = [element("canvas"), element("canvas")]; // the data, and the marks that follow the pointer
    this.box.append(...this.layers);
  }

  x = (value) => MARGIN.left + ((value - zoom.x[0]) / (zoom.x[1] - zoom.x[0])) * this.width;
  y = (value) => MARGIN.top + ((this.top - value) / (this.top - this.bottom)) * this.height;
  turnAt = (x) => clamp(Math.ceil(this.along(x - MARGIN.left, this.width, ...zoom.x)), zoom.x[0] + 1, zoom.x[1]);
  rowAt = (y) => clamp(Math.floor(this.along(y - MARGIN.top, this.height, ...zoom.y)), zoom.y[0], zoom.y[1] - 1);
  along = (offset, length, from, to) => from + (offset / length) * (to - from);

  blank(layer) {
    const canvas = this.layers[layer];
    canvas.width = Math.round(this.box.clientWidth * devicePixelRatio);
    canvas.height = Math.round(this.box.clientHeight * devicePixelRatio);
    this.pen = canvas.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    return this.pen;
  }

  clip() {
    this.pen.beginPath();
    this.pen.rect(MARGIN.left, MARGIN.top - 1, this.width, this.height + 2);
    this.pen.clip();
  }

  draw() {
    this.width = this.box.clientWidth - MARGIN.left - MARGIN.right;
    this.height = this.box.clientHeight - MARGIN.top - MARGIN.bottom;
    [this.bottom, this.top] = this.range();
    const pen = this.blank(0);
    const [rule, faint] = [colour("rule"), colour("faint")];
    Object.assign(pen, { font: "11px system-ui, sans-serif", textBaseline: "middle", textAlign: "right" });
    const [low, high] = [Math.min(this.bottom, this.top), Math.max(this.bottom, this.top)];
    for (const value of ticks(low - this.shift, high, Math.max(2, this.height / 26) ** 0.9, this.least)) {
      pen.fillStyle = rule;
      pen.fillRect(MARGIN.left, Math.round(this.y(value + this.shift)), this.width, 1);
      pen.fillStyle = faint;
      pen.fillText(this.label(value), MARGIN.left - 6, this.y(value + this.shift));
    }
    const baseline = MARGIN.top + this.height + 12;
    pen.textAlign = "center";
    for (const turn of ticks(zoom.x[0] + 1, zoom.x[1], this.width / 70, 1)) {
      pen.fillText(whole(turn), Math.min(this.x(turn - 0.5), MARGIN.left + this.width - 8), baseline);
    }
    this.clip();
    this.paint(this);
    this.mark();
  }

  // A rectangle on whole device pixels, never thinner than `least`, so that no page or turn is too small to see.
  block(left, right, top, bottom, least = 1 / devicePixelRatio) {
    const snap = (value) => Math.round(value * devicePixelRatio) / devicePixelRatio;
    const span = (from, to) => {
      const missing = Math.max(0, least - (to - from)) / 2;
      return [snap(from - missing), Math.max(snap(to + missing) - snap(from - missing), least)];
    };
    const [[x, width], [y, height]] = [span(this.x(left), this.x(right)), span(this.y(top), this.y(bottom))];
    this.pen.fillRect(Math.min(x, MARGIN.left + this.width - least), y, width, height);
  }

  bars(name, from, to) {
    this.pen.fillStyle = colour(name);
    for (let n = zoom.x[0]; n < zoom.x[1]; n++) this.block(n, n + 1, to(turns[n]), from(turns[n]));
  }

  line(name, value, dashes = []) {
    Object.assign(this.pen, { strokeStyle: colour(name), lineWidth: 1.75, lineJoin: "round" });
    this.pen.setLineDash(dashes);
    this.pen.beginPath();
    this.pen.moveTo(this.x(zoom.x[0]), this.y(value(turns[zoom.x[0]])));
    for (let n = zoom.x[0]; n < zoom.x[1]; n++) this.pen.lineTo(this.x(n + 0.5), this.y(value(turns[n])));
    this.pen.lineTo(this.x(zoom.x[1]), this.y(value(turns[zoom.x[1] - 1])));
    this.pen.stroke();
  }

  mark() {
    const pen = this.blank(1);
    this.clip();
    Object.assign(pen, { fillStyle: colour("ink"), globalAlpha: 0.55 });
    pen.fillRect(Math.floor(this.x(chosen.turn - 0.5)), MARGIN.top, 1, this.height);
    if (this === map && chosen.row !== null) pen.fillRect(MARGIN.left, Math.floor(this.y(chosen.row + 0.5)), this.width, 1);
    if (drag?.plot !== this || !drag.moved) return;
    const [top, bottom] = this === map && drag.tall ? [drag.from.y, drag.to.y] : [0, this.box.clientHeight];
    pen.globalAlpha = 0.15;
    pen.fillRect(drag.from.x, top, drag.to.x - drag.from.x, bottom - top);
  }
}

function paintMap(plot) {
  const rows = pages.slice(...zoom.y);
  const pixelsPerRow = (plot.height * devicePixelRatio) / rows.length;
  for (let place = COLD; place <= FAULTED; place++) {
    plot.pen.fillStyle = colour(PLACES[place]);
    // Pages that share a pixel blend, so that a few hot ones among many cold do not look like many.
    plot.pen.globalAlpha = place === COLD || place === FAULTED ? 1 : clamp(3 * pixelsPerRow, 0.05, 1);
    const least = place === FAULTED ? 2 : undefined;
    rows.forEach(({ moves, recalls }, offset) => {
      const row = zoom.y[0] + offset;
      const paint = (from, to) => to > zoom.x[0] && from < zoom.x[1] && plot.block(from, to, row, row + 1, least);
      moves.forEach(([since, now], i) => now === place && paint(since - 1, (moves[i + 1]?.[0] ?? turns.length + 1) - 1));
      if (place === FAULTED) for (const [turn] of recalls) paint(turn - 1, turn);
    });
  }
}

const peak = (value) => largest(turns.slice(...zoom.x).map(value)) || 1;
const map = new Plot("map", {
  range: () => [zoom.y[1], zoom.y[0]],
  shift: -0.5,
  label: (count) => (pages[count - 1] ? `p${pages[count - 1].id}` : ""),
  paint: paintMap,
});
const plots = [
  map,
  new Plot("size", {
    // The full history soon leaves the picture: this plot is about the budget.
    range: () => [0, 1.25 * peak((turn) => Math.max(turn.tokens, Math.min(turn.budget, 4 * turn.fullTokens)))],
    label: short,
    paint(plot) {
      plot.bars("cached", () => 0, (turn) => turn.cached);
      plot.bars("written", (turn) => turn.cached, (turn) => turn.tokens);
      plot.line("full", (turn) => turn.fullTokens);
      plot.line("budget", (turn) => turn.budget || NaN, [5, 4]); // a canvas skips NaN
    },
  }),
  new Plot("hits", {
    range: () => [0, 1],
    least: 0.5,
    label: percent,
    paint(plot) {
      plot.line("full", (turn) => turn.fullHits);
      plot.line("ours", (turn) => turn.hits);
    },
  }),
  new Plot("bill", {
    range: () => [0, 1.05 * peak((turn) => Math.max(turn.bill, turn.fullBill))],
    label: short,
    paint(plot) {
      plot.line("full", (turn) => turn.fullBill);
      plot.line("ours", (turn) => turn.bill);
    },
  }),
];

const drawAll = () => plots.forEach((plot) => plot.draw());

function zoomTo(wanted) {
  zoom = wanted;
  byId("reset").hidden = zoom === everything;
  byId("hint").hidden = zoom !== everything;
  drawAll();
}

// The side panel

function show(tab, ...parts) {
  for (const name of ["turn", "page"]) byId(`${name}-tab`).classList.toggle("current", name === tab);
  byId("turn").value = chosen.turn;
  byId("page").value = pages[chosen.row]?.id ?? "";
  byId("detail").replaceChildren(...parts);
  byId("detail").scrollTop = 0;
  plots.forEach((plot) => plot.mark());
}

function sizeOf(turn) {
  const budget = turn.budget ? ` of ${whole(turn.budget)}` : "";
  return `${whole(turn.tokens)} tokens${budget}, ${percent(turn.cached / turn.tokens)} from the cache`;
}

function showTurn(number) {
  chosen.turn = clamp(number, 1, turns.length);
  const turn = turns[chosen.turn - 1];
  const happened = turn.events.map(({ kind, reason, pages: moved }) => {
    const text = `${kind}${moved.length ? `, ${counted([...numbers(moved)].length, "page")}` : ""}: ${reason}`;
    return element("li", {}, element("i", { className: kind === "fault" ? "faulted" : "cold", textContent: text }));
  });
  const prompt = element("div", { id: "prompt" });
  for (const n of numbers(turn.prompt)) {
    const { role, tokens, text } = messages[n];
    const heading = element("summary", { textContent: tokens ? `${role} · ${counted(tokens, "token")}` : role });
    prompt.append(element("details", { open: role !== "tools" }, heading, element("pre", { textContent: textOf(text) })));
  }
  show(
    "turn",
    element("h2", { textContent: `The prompt of turn ${whole(chosen.turn)}` }),
    element("p", { textContent: `${sizeOf(turn)}. The full history takes ${whole(turn.fullTokens)}.` }),
    element("ol", {}, ...happened),
    prompt,
  );
}

function showPage(row) {
  if (!pages.length) return;
  chosen.row = clamp(row, 0, pages.length - 1);
  const page = pages[chosen.row];
  const moves = [...page.moves, ...page.recalls].sort((a, b) => a[0] - b[0]).map(([turn, place, reason]) => {
    const link = element("button", { textContent: `turn ${whole(turn)}`, onclick: () => showTurn(turn) });
    return element("li", {}, link, element("i", { className: PLACES[place], textContent: reason }));
  });
  const now = `On turn ${whole(chosen.turn)} it is ${PLACE_NAMES[placeOf(page, chosen.turn)]}.`;
  show(
    "page",
    element("h2", { textContent: `p${page.id} · ${page.label}` }),
    element("p", { textContent: `${counted(page.tokens, "token")} of message ${page.message}. ${now}` }),
    element("ol", {}, ...moves),
    element("pre", { textContent: textOf(page.text) }),
  );
}

// The pointer and the keys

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
    bill: `bill ${short(turn.bill)}, full history ${short(turn.fullBill)}`,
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
  chosen.turn = plot.turnAt(from.x);
  const row = plot === map ? rowUnder(from) : null;
  return row === null ? showTurn(chosen.turn) : showPage(row);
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

byId("turn").max = turns.length;
byId("turn").onclick = ({ target }) => (showTurn(chosen.turn), target.select());
byId("turn").oninput = ({ target }) => turns[target.value - 1] && showTurn(Number(target.value));
byId("page").onclick = ({ target }) => (showPage(chosen.row ?? 0), target.select());
byId("page").oninput = ({ target }) => rowOf.has(Number(target.value)) && showPage(rowOf.get(Number(target.value)));
byId("reset").onclick = () => zoomTo(everything);
document.onkeydown = (event) => {
  if (event.key === "Escape") zoomTo(everything);
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step && event.target.tagName !== "INPUT" && !event.altKey) showTurn(chosen.turn + step);
};

// The heading

const eventsOf = (kind) => events.filter((event) => event.kind === kind).length;
const totals = [
  tally(turns.length, "turn"),
  tally(pages.length, "page"),
  tally(eventsOf("evict"), "eviction"),
  tally(eventsOf("fault"), "fault"),
  [short(peak((turn) => turn.tokens)), `largest prompt (history ${short(peak((turn) => turn.fullTokens))})`],
  [percent(total.cached / total.tokens), "cache hits"],
  ...(reported.tokens ? [[percent(reported.cached / reported.tokens), "as the provider reports"]] : []),
  [`${(total.cost / total.fullCost).toFixed(2)}×`, "the full history's bill"],
];
for (const [value, name] of totals) {
  byId("totals").append(element("div", {}, element("dt", { textContent: name }), element("dd", { textContent: value })));
}
byId("session").textContent = session;
document.title = `${session} · page map`;
byId("rates").textContent = `In tokens, with cache reads at ${rates.read}× and writes at ${rates.write}×`;

drawAll();
showTurn(chosen.turn);
new ResizeObserver(drawAll).observe(map.box);
matchMedia("(prefers-color-scheme: dark)").onchange = drawAll;
