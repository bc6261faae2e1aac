// Search: every place where the conversation has some words, and what became of them.

const MOST_HITS = 2000;
const CONTEXT = 70; // characters on either side of a hit

// Case and spacing do not count, so text that was copied with other line ends is found.
const patternOf = (words) => new RegExp(words.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+"), "gi");
const spanOf = (match) => [match.index, match.index + match[0].length];

// The pages of one text are joined as they were cut, so that a hit may span them.
let corpus = null;
function gather() {
  const [parts, texts] = [[], []];
  let length = 0;
  const add = (owner, text) => {
    parts.push({ ...owner, start: length });
    length += text.length;
    texts.push(text);
  };
  messages.forEach((message, n) => message.head && add({ head: n }, `${textOf(message.text)}\n`));
  pages.forEach((page, row) => {
    // The text of a call lacks the tool's name.
    const name = page.kind === "call" && page.id === page.source ? `${page.label}\n` : "";
    const goesOn = pages[row + 1]?.id === page.id + 1 && pages[row + 1].source === page.source;
    add({ page }, `${name}${textOf(page.text)}${goesOn ? "" : "\n"}`);
  });
  return { parts, text: texts.join("") };
}

// The first hit that starts in each page, with all the parts that it touches.
function hitsOf(words) {
  const { parts, text } = (corpus ??= gather());
  const [pattern, hits] = [patternOf(words), []];
  let first = 0;
  for (let match; hits.length < MOST_HITS && (match = pattern.exec(text)); ) {
    const [start, stop] = spanOf(match);
    while (parts[first + 1]?.start <= start) first++;
    let last = first;
    while (parts[last + 1]?.start < stop) last++;
    hits.push({ start, stop, parts: parts.slice(first, last + 1) });
    pattern.lastIndex = Math.max(stop, parts[first + 1]?.start ?? text.length);
  }
  return hits;
}

// The last time that the page left, or else was cut to some of its lines, and where it has been since.
function fateOf(page) {
  if (!page.moves.length) return [note(pageLink(page), " No prompt has had it.")];
  const changes = page.moves.filter(([, place], i) => place !== page.moves[i - 1]?.[1]);
  const left = changes.findLastIndex(([, place]) => place <= COLD);
  const first = left < 0 ? changes.findIndex(([, place]) => place === PARTLY_HOT) : left;
  if (first < 0) return [note(pageLink(page), " ", swatch(HOT, "in every prompt since ", turnLink(changes[0][0])))];
  return changes.slice(first).map((move) => {
    const subject = move[1] === FAULTED ? " it was " : " it ";
    return note(pageLink(page, move[0]), " ", swatch(move[1], "on ", turnLink(move[0]), subject, ...told(page, move)));
  });
}

function fateOfHead(n) {
  const has = (turn) => holds(turn.prompt, n);
  const [first, last] = [turns.findIndex(has) + 1, turns.findLastIndex(has) + 1];
  const end = last < turns.length ? [". On ", turnLink(last + 1), " the caller changed or removed it."] : ["."];
  return [note("Never paged out: it opens the prompt from ", turnLink(first), ...end)];
}

function hitOf({ start, stop, parts }) {
  const { page, head } = parts[0];
  const from = Math.max(parts[0].start, start - CONTEXT);
  const snippet = marked(corpus.text.slice(from, stop + CONTEXT), [[start - from, stop - from]], "mark");
  return element(
    "li",
    {},
    element("div", { className: "name" }, element("strong", {}, page?.label ?? messages[head].role)),
    element("blockquote", {}, snippet),
    ...parts.flatMap((part) => (part.page ? fateOf(part.page) : fateOfHead(part.head))),
  );
}

// A page can be cold while a stub or a quotation has the words, and hot while the prompt escapes them.
function isInPrompt(words, hits, turn) {
  const isHot = ({ page }) => page && placeOf(page, turn) >= HOT;
  const hasWords = (n) => patternOf(words).test(textOf(messages[n].text));
  return hits.some((hit) => hit.parts.every(isHot)) || [...numbers(turns[turn - 1].prompt)].some(hasWords);
}

function searchPanel(words, turn) {
  const hits = hitsOf(words);
  if (!hits.length) return [element("h2", {}, "Not found"), note(`The conversation does not have “${words}”.`)];
  const verdict = isInPrompt(words, hits, turn) ? " has these words." : " does not have these words.";
  return [
    element("h2", {}, `Found in ${counted(hits.length, "place")}${hits.length === MOST_HITS ? " or more" : ""}`),
    element("p", { id: "verdict" }, "The prompt of ", turnLink(turn), verdict),
    element("div", { id: "hits" }, longList(hits, hitOf, 20)),
  ];
}
