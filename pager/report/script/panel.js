// What the panel shows, kept in step with the fields, the plots and the address.

const SETTLE = 120; // milliseconds; browsers ignore a page that changes its address at every repeat of a key
const detail = byId("detail");
const say = (message) => (byId("message").textContent = message);
const evictionAfter = (direction) =>
  direction > 0 ? evictions.find((turn) => turn > chosen.turn) : evictions.findLast((turn) => turn < chosen.turn);
const rowNamed = (text) => rowOf.get(Number(text.trim().replace(/^p/i, "")));

function turnProblem(text) {
  return turns[Number(text) - 1] ? "" : `There is no turn ${text}. Turns run from 1 to ${turns.length}.`;
}

function pageProblem(text) {
  if (rowNamed(text) !== undefined) return "";
  if (!pages.length) return "This session has no pages.";
  const [first, last] = [pages[0].id, pages.at(-1).id];
  const gaps = last - first >= pages.length ? ", less those that were dropped" : "";
  return `There is no page ${text}. Pages run from ${first} to ${last}${gaps}.`;
}

function render() {
  const { turn, row, find } = chosen;
  const focused = detail.contains(document.activeElement) ? document.activeElement : null;
  if (find) detail.replaceChildren(...searchPanel(find, turn));
  else detail.replaceChildren(...(row === null ? turnPanel(turn) : pagePanel(pages[row], turn)));
  detail.scrollTop = 0;
  // The element that had the focus is gone. Its like takes over, or else the panel, from which Tab leads on.
  if (focused) (byId(focused.id) ?? detail).focus();
  // A field that already means its value is left as it was typed.
  if (Number(byId("turn").value) !== turn) byId("turn").value = turn;
  if (rowNamed(byId("page").value) !== row) byId("page").value = pages[row]?.id ?? "";
  if (find && byId("find").value.trim() !== find) byId("find").value = find;
  byId("earlier").ariaDisabled = !evictionAfter(-1);
  byId("later").ariaDisabled = !evictionAfter(1);
  byId("spoken").textContent = detail.firstChild.textContent;
  say("");
  keepChosenInView();
}

let settling = null;

// A small step, which the browser's Back button does not retrace.
function adjust(change) {
  Object.assign(chosen, change);
  render();
  clearTimeout(settling);
  settling = setTimeout(() => history.replaceState(null, "", addressOf(chosen)), SETTLE);
}

// `link` is the position of the link that is followed, so that Back can return to it.
function go(target, link = null) {
  clearTimeout(settling);
  history.replaceState({ link }, "", addressOf(chosen));
  Object.assign(chosen, { row: null, find: "" }, target);
  if (addressOf(chosen) !== location.hash) history.pushState(null, "", addressOf(chosen));
  render();
}

// What an address asks for, and what is wrong with it.
function parsed(address) {
  const { turn = `${turns.length}`, page, find = "" } = Object.fromEntries(new URLSearchParams(address.slice(1)));
  const row = rowNamed(page ?? "") ?? null;
  const target = { turn: turnProblem(turn) ? turns.length : Number(turn), row, find: find.trim() };
  return [target, [turnProblem(turn), page === undefined ? "" : pageProblem(page)].join(" ").trim()];
}

function followAddress() {
  clearTimeout(settling);
  const [target, problem] = parsed(location.hash);
  Object.assign(chosen, target);
  render();
  say(problem);
  detail.querySelectorAll("a")[history.state?.link]?.focus();
}

window.onpopstate = followAddress;
document.onclick = (event) => {
  const followed = event.target.closest("a");
  if (!followed || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(parsed(followed.hash)[0], [...detail.querySelectorAll("a")].indexOf(followed));
};
