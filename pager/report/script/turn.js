// The panel for a turn: what moved, and the prompt with its changes since the turn before.

function sizeOf(turn) {
  const budget = turn.budget ? ` of ${whole(turn.budget)}` : "";
  return `${whole(turn.tokens)} tokens${budget}, ${percent(turn.cached / turn.tokens)} from the cache`;
}

// On a turn without an eviction nearly everything stays, and only a page that is cut from its message leaves.
function movesOn(number, evicts) {
  const [left, back, stayed] = [[], [], []];
  for (const page of pages) {
    const [before, now] = [placeOf(page, number - 1), placeOf(page, number)];
    if (now <= COLD && (before > COLD || (before === ABSENT && now === COLD))) left.push(page);
    else if (evicts && now > COLD && before !== ABSENT) (before === COLD ? back : stayed).push(page);
  }
  const group = (id, name, place, listed, open) => {
    const title = swatch(place, `${name}: ${listed.length ? counted(listed.length, "page") : "nothing"}`);
    return fold(id, title, pageList(listed, (page) => moveOf(page, number)), open);
  };
  if (!evicts) return left.length ? [group("left", "Left", COLD, left)] : [];
  // The open list is last, so that the three titles are seen together.
  return [
    group("stayed", "Stayed", HOT, stayed, false),
    group("back", "Came back", HOT, back, false),
    group("left", "Left", COLD, left),
  ];
}

function eventOn(number, { kind, reason, pages: runs }, index) {
  const moved = pagesIn(runs);
  if (kind !== "fault") {
    const title = `${kind[0].toUpperCase()}${kind.slice(1)}: ${reason}`;
    return moved.length ? fold(`${kind}-${index}`, title, pageList(moved), false) : note(title);
  }
  const fault = (page) =>
    [...page.moves, ...page.recalls].find(([turn, place]) => turn === number && place === FAULTED);
  return fold(`fault-${index}`, swatch(FAULTED, `Fault: ${counted(moved.length, "page")}`), pageList(moved, fault));
}

// Each message of a prompt as "same", "new" or "changed", with those that are "gone" where they stood.
function compared(before, after) {
  const nameOf = (n) => (messages[n].ids[0] ?? `${messages[n].head} ${messages[n].role}`);
  const [had, has] = [new Set(before), new Set(after)];
  const earlier = new Map(before.filter((n) => !has.has(n)).map((n) => [nameOf(n), n]));
  const lines = after.map((n) => {
    if (had.has(n)) return { state: "same", n, was: n };
    const was = earlier.get(nameOf(n));
    earlier.delete(nameOf(n));
    return { state: was === undefined ? "new" : "changed", n, was };
  });
  const positions = new Map(lines.map((line, position) => [line.was, position]));
  const shown = new Set(after.flatMap((n) => messages[n].ids)); // a message may have been joined to another
  const goneAfter = new Map();
  let position = -1;
  for (const n of before) {
    if (positions.has(n)) position = positions.get(n);
    else if (!shown.has(messages[n].ids[0])) goneAfter.set(position, (goneAfter.get(position) ?? 0) + 1);
  }
  const gone = (at) => (goneAfter.has(at) ? [{ state: "gone", count: goneAfter.get(at) }] : []);
  return [...gone(-1), ...lines.flatMap((line, at) => [line, ...gone(at)])];
}

// In a changed message, the lines that are not among those `known` are marked.
function messageOf({ state, n }, known) {
  const { role, tokens, text: runs } = messages[n];
  const text = textOf(runs);
  const summary = element("summary", {}, tokens ? `${role} · ${counted(tokens, "token")} ` : `${role} `);
  if (state !== "same") summary.append(element("em", {}, state));
  const lines = state === "changed" ? [...text.matchAll(/[^\n]+/g)] : [];
  const added = lines.filter(([line]) => !known.has(line)).map(spanOf);
  const body = element("pre", {}, marked(text, added, "ins"));
  return element("details", { className: `message ${state}`, open: role !== "tools" }, summary, body);
}

function promptOf(number) {
  const before = [...numbers(turns[number - 2]?.prompt ?? [])];
  const lines = compared(before, [...numbers(turns[number - 1].prompt)]);
  const known = new Set(before.flatMap((n) => textOf(messages[n].text).split("\n")));
  const prompt = element("div", { id: "prompt" });
  let unchanged = null;
  for (const line of lines) {
    if (line.state === "same") {
      unchanged ??= prompt.appendChild(fold(`same-${prompt.children.length}`, "", element("div"), false));
      unchanged.lastChild.append(messageOf(line));
      unchanged.firstChild.textContent = `${counted(unchanged.lastChild.children.length, "message")} as before`;
      continue;
    }
    unchanged = null;
    if (line.state !== "gone") prompt.append(messageOf(line, known));
    else prompt.append(element("p", { className: "gone" }, `${counted(line.count, "message")} taken out here`));
  }
  return prompt;
}

function turnPanel(number) {
  const turn = turns[number - 1];
  const eviction = turn.events.find((event) => event.kind === "evict");
  const which = eviction ? ` · eviction ${evictions.indexOf(number) + 1} of ${evictions.length}` : "";
  const cause = eviction ? `Cause: ${eviction.reason}. ` : "";
  const block = "A memory block stands for the older messages: it quotes some pages, and has stubs for the rest.";
  return [
    element("h2", {}, `Turn ${whole(number)}${which}`),
    note(`${cause}The prompt has ${sizeOf(turn)}. The full history takes ${whole(turn.fullTokens)}.`),
    ...(eviction && blocks[turn.block].length ? [note(block)] : []),
    ...turn.events.filter((event) => event !== eviction).map((event, index) => eventOn(number, event, index)),
    ...movesOn(number, Boolean(eviction)),
    element("h3", {}, number > 1 ? `The prompt, with its changes since turn ${whole(number - 1)}` : "The prompt"),
    promptOf(number),
  ];
}
