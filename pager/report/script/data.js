// What trace.py has gathered, and where a page is on a turn.

const PLACES = ["absent", "cold", "partly", "hot", "faulted"]; // Place in moves.py, and the colours in map.css
const PLACE_NAMES = ["not in the history", "cold", "partly hot", "hot", "faulted in"];
const [ABSENT, COLD, PARTLY_HOT, HOT, FAULTED] = PLACES.keys();

function* numbers(runs) {
  for (let i = 0; i < runs.length; i += 2) for (let n = runs[i]; n < runs[i + 1]; n++) yield n;
}

async function load() {
  const binary = atob(byId("data").textContent);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const { session, auto, rates, reported, pieces, messages, blocks, reasons, pages, turns, events } = await load();
const textOf = (runs) => Array.from(numbers(runs), (n) => pieces[n]).join("");
const rowOf = new Map(pages.map((page, row) => [page.id, row]));
const moveOf = (page, turn) => page.moves.findLast(([since]) => since <= turn); // [turn, place, number of a reason]
const placeOf = (page, turn) => moveOf(page, turn)?.[1] ?? ABSENT;
const pagesIn = (runs) => Array.from(numbers(runs), (id) => pages[rowOf.get(id)]).filter(Boolean);
const holds = (runs, n) => runs.some((start, i) => i % 2 === 0 && start <= n && n < runs[i + 1]);
const turnsWith = (kind) => events.filter((event) => event.kind === kind).map((event) => Math.max(1, event.turn));
const evictions = turnsWith("evict");

// A cost is in tokens at the plain input price.
function money(cost) {
  if (rates.dollars === null) return short(cost);
  const dollars = cost * rates.dollars;
  const digits = dollars && dollars < 0.1 ? { maximumSignificantDigits: 2 } : {};
  return dollars.toLocaleString("en", { style: "currency", currency: "USD", ...digits });
}

// What the panel shows: the results for `find`, else the page in `row` of `pages`, else the turn.
const chosen = { turn: turns.length, row: null, find: "" };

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
  const reason = reasons.push([`it was recalled by ${event.reason}`, 0]) - 1;
  for (const page of pagesIn(event.pages)) {
    // A page that a tool returned is quoted in the tool's result, so it makes no move of its own.
    const moved = page.moves.some(([since, place]) => since === turn && place === FAULTED);
    if (!moved) page.recalls.push([turn, FAULTED, reason]);
  }
}
