// The plots. Along x, turn n runs from n - 1 to n. Along y, the map counts rows of `pages`.

const MARGIN = { left: 50, right: 8, top: 6, bottom: 20 }; // map.css hatches the map inside these
const everything = { x: [0, turns.length], y: [0, Math.max(1, pages.length)] };
let zoom = everything;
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
  // `range` gives the values at the bottom and at the top. `paint` draws the data. `shift` moves the grid,
  // whose lines fall on round numbers of `unit`.
  constructor(id, { range, paint, label, least = 1, shift = 0, unit = 1 }) {
    Object.assign(this, { box: byId(id), range, paint, label, least, shift, unit });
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
    const most = Math.max(2, this.height / 26) ** 0.9;
    for (const tick of ticks((low - this.shift) / this.unit, high / this.unit, most, this.least / this.unit)) {
      const value = tick * this.unit;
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
    unit: rates.dollars ? 1 / rates.dollars : 1,
    label: money,
    paint(plot) {
      plot.line("full", (turn) => turn.fullBill);
      plot.line("ours", (turn) => turn.bill);
    },
  }),
];

const drawAll = () => plots.forEach((plot) => plot.draw());

function zoomTo(wanted) {
  zoom = wanted;
  const isWhole = ["x", "y"].every((axis) => zoom[axis][1] - zoom[axis][0] === everything[axis][1]);
  byId("reset").ariaDisabled = byId("zoom-out").ariaDisabled = isWhole;
  drawAll();
}

// The part of an axis that has this length and is as nearly centred on `middle` as the ends allow.
function around(axis, middle, length) {
  const kept = clamp(Math.round(length), 1, everything[axis][1]);
  const start = clamp(Math.round(middle - kept / 2), 0, everything[axis][1] - kept);
  return [start, start + kept];
}

// Without a chosen page the rows follow the newest one of the turn, so that zooming never ends on blank space.
function zoomBy(factor) {
  const row = chosen.row ?? pages.findLastIndex((page) => placeOf(page, chosen.turn) !== ABSENT);
  const scaled = (axis, middle) => around(axis, middle, Math.max(4, (zoom[axis][1] - zoom[axis][0]) / factor));
  zoomTo({ x: scaled("x", chosen.turn - 0.5), y: scaled("y", row + 0.5) });
}

function keepChosenInView() {
  const follow = (axis, index) => {
    const [start, stop] = zoom[axis];
    return index === null || (start <= index && index < stop) ? zoom[axis] : around(axis, index + 0.5, stop - start);
  };
  const [x, y] = [follow("x", chosen.turn - 1), follow("y", chosen.row)];
  if (x !== zoom.x || y !== zoom.y) zoomTo({ x, y });
  else plots.forEach((plot) => plot.mark());
}
