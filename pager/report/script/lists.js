// Links, reasons and lists of pages, for the panel.

const KINDS = {
  call: "a tool call",
  result: "a tool's result",
  assistant: "the assistant's words",
  user: "the user's words",
  system: "system text",
  thinking: "thinking",
  media: "an image or file",
  document: "the text of a PDF",
  recall: "a recall tool's answer",
  harness: "the harness's text",
  output: "a tool's output",
  compaction: "the provider's summary",
};

function addressOf({ turn, row = null, find = "" }) {
  const page = row === null ? {} : { page: pages[row].id };
  return `#${new URLSearchParams({ turn, ...page, ...(find && { find }) })}`;
}

const link = (text, target) => element("a", { href: addressOf(target) }, text);
const turnLink = (turn) => link(`turn ${whole(turn)}`, { turn });
const pageLink = (page, turn = chosen.turn) => link(`p${page.id}`, { turn, row: rowOf.get(page.id) });
const swatch = (place, ...text) => element("i", { className: PLACES[place] }, ...text);
const note = (...parts) => element("p", {}, ...parts);

function verbOf(page, [turn, place]) {
  const before = placeOf(page, turn - 1);
  if (place === FAULTED) return "faulted in";
  if (place === ABSENT) return "left the history";
  if (page.moves[0][0] === turn) return place === COLD ? "arrived cold" : "arrived";
  if (place === COLD) return before === ABSENT ? "rejoined the history, cold" : "left";
  return `${before > COLD ? "stayed" : "came back"}${place === PARTLY_HOT ? " in part" : ""}`;
}

function reasonOf([turn, , number]) {
  const [text, id] = reasons[number];
  const at = rowOf.has(id) ? text.indexOf(`p${id}`) : -1;
  if (at < 0) return [text];
  return [text.slice(0, at), pageLink(pages[rowOf.get(id)], turn), text.slice(at + `p${id}`.length)];
}

// What happened to a page in one move, and why.
function told(page, move) {
  const verb = verbOf(page, move);
  if (verb === "arrived" && move[1] === HOT) return [verb];
  const age = verb === "left" ? `, ${counted(move[0] - page.moves[0][0], "turn")} after it arrived` : "";
  return [`${verb}${age}: `, ...reasonOf(move)];
}

// Only the first few items are built, as a session may have many thousands. Each press of the button adds more.
function longList(items, build, first) {
  const list = element("ol");
  const more = element("button", { className: "more" });
  const extend = (count) => {
    const added = items.slice(list.children.length, list.children.length + count).map(build);
    list.append(...added);
    more.textContent = `Show more (${whole(items.length - list.children.length)} to go)`;
    more.hidden = list.children.length === items.length;
    return added;
  };
  more.onclick = () => extend(200)[0].querySelector("a").focus();
  extend(first);
  return element("div", {}, list, more);
}

// Pages of one text that made the same move share a line. `moveFor` gives a page's move, if it is to be explained.
function pageList(listed, moveFor = () => null) {
  const lines = [];
  for (const page of listed) {
    const [line, move] = [lines.at(-1), moveFor(page)];
    const joins = line?.run[0].source === page.source && line.move?.[2] === move?.[2] && line.run.length < 24;
    if (joins) line.run.push(page);
    else lines.push({ run: [page], move });
  }
  const build = ({ run, move }) => {
    const tokens = run.reduce((sum, page) => sum + page.tokens, 0);
    const start = oneLine(textOf(run[0].text), 90);
    return element(
      "li",
      {},
      element("div", { className: "name" }, element("strong", {}, run[0].label), ` ${start}`),
      ...run.flatMap((page) => [pageLink(page), " "]),
      element("small", {}, `· ${counted(tokens, "token")}`, ...(move ? [" · ", ...reasonOf(move)] : [])),
    );
  };
  return longList(lines, build, 8);
}

// A part of the panel that opens and closes, and is as the reader left it when the next turn has one of its name.
const isOpen = new Map();
function fold(id, title, body, open = true) {
  const summary = element("summary", { id: `${id}-title` }, title);
  const made = element("details", { id, className: "fold", open: isOpen.get(id) ?? open }, summary, body);
  summary.onclick = () => isOpen.set(id, !made.open);
  return made;
}

// The text with these spans of it, in order, inside elements of the tag.
function marked(text, spans, tag) {
  const made = new DocumentFragment();
  let reached = 0;
  for (const [start, stop] of spans) {
    made.append(text.slice(reached, start), element(tag, {}, text.slice(start, stop)));
    reached = stop;
  }
  made.append(text.slice(reached));
  return made;
}
