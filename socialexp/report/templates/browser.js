"use strict";
// Finding transcripts. The page's address holds the whole view, so a link or the Back button brings it back.

const LISTED_AT_ONCE = 100;
const DEFAULTS = { category: "", outcome: "all", lowest: "", highest: "", order: "run", search: "", beside: "" };
const anyTurn = (test) => (item) => item.turns.some(test);
// Each filter has its words and its test. A source offers those that it has items for, and its endings.
const OUTCOMES = {
  all: ["Any outcome", () => true],
  wrong: ["Wrong answers", (item) => item.wrong],
  no_deal: ["No deal", (item) => item.noDeal],
  invalid: ["With an invalid move", anyTurn((turn) => turn.invalid || turn.rejected)],
  cut_off: ["With a cut-off turn", anyTurn((turn) => turn.cut_off)],
  unparsed: ["With an unparsed reply", (item) => item.unparsed],
  scored: ["Scored only", (item) => !item.error],
  failed: ["Failed only", (item) => item.error],
};
const EVERY_OTHER = "all";

const sources = JSON.parse(byId("sources").textContent);
const blocks = document.querySelectorAll("script.items");
let source, outcomes, found, position;

const itemsOf = (one) => (one.items ??= JSON.parse(blocks[sources.indexOf(one)].textContent));
const peers = () => sources.filter((other) => other !== source && source.tasks && other.tasks === source.tasks);
const categoriesOf = (item) => Object.entries(item.categories).map(([name, value]) => `${name}: ${value}`);

function choose(select, value) {
  select.value = value;
  if (select.selectedIndex < 0) select.selectedIndex = 0;
}

// Fill the controls that depend on the source. Each keeps its value if it can.
function load(outcome = byId("outcome").value) {
  source = sources[byId("source").value];
  const counts = new Map();
  for (const name of itemsOf(source).flatMap(categoriesOf)) counts.set(name, (counts.get(name) ?? 0) + 1);
  const categories = [...counts.keys()].sort().map((name) => [`${name} (${counts.get(name)})`, name]);
  const endings = [...new Set(itemsOf(source).map((item) => item.ended).filter(Boolean))].sort();
  outcomes = new Map([
    ...Object.entries(OUTCOMES),
    ...endings.map((name) => [`ended: ${name}`, [`Ended: ${name}`, (item) => item.ended === name]]),
  ]);
  // The chosen filter stays even if it finds nothing here, so that two rows can be compared by it.
  const offered = [...outcomes]
    .map(([value, [words, test]]) => [value, words, itemsOf(source).filter(test).length])
    .filter(([value, , count]) => count || [outcome, "all"].includes(value));
  offer(byId("outcome"), offered.map(([value, words, count]) => [value === "all" ? words : `${words} (${count})`, value]));
  const others = peers().map(({ name }) => [name, name]);
  offer(byId("category"), [["Any category", ""], ...categories]);
  offer(byId("beside"), [["nothing", ""], ...(others.length ? [["all others with this task", EVERY_OTHER]] : []), ...others]);
  byId("category").hidden = !categories.length;
  byId("beside").parentNode.hidden = !others.length;
}

function offer(select, options) {
  const value = select.value;
  select.replaceChildren(...options.map((option) => new Option(...option)));
  choose(select, value);
}

function searched(item) {
  return (item.searched ??= [
    ...[item.id, item.title, item.error, item.ended, ...categoriesOf(item), ...item.context.map(([, text]) => text)],
    ...item.turns.flatMap((turn) => [item.seats && turn.who, turn.text, turn.strategy, turn.thinking, turn.verdict]),
    ...item.ratings.flatMap(([who, ratings]) => [who, ...ratings.map(([, , reason]) => reason)]),
  ].join("\n").toLowerCase());
}

function filter() {
  const [category, outcome, lowest, highest, order, search] = Object.keys(DEFAULTS).map((id) => byId(id).value.trim());
  const items = itemsOf(source);
  found = items.filter(
    (item) =>
      outcomes.get(outcome)[1](item) &&
      (!category || categoriesOf(item).includes(category)) &&
      (lowest === "" || (item.score !== null && item.score >= Number(lowest))) &&
      (highest === "" || (item.score !== null && item.score <= Number(highest))) &&
      (!search || searched(item).includes(search.toLowerCase())),
  );
  const direction = { best: -1, worst: 1 }[order];
  if (direction) found.sort((a, b) => (a.score === null) - (b.score === null) || direction * (a.score - b.score));
  const sample = items.length < source.total ? `, a sample of the ${source.total} in the run folder (${source.sizedBy} sets its size)` : "";
  byId("count").textContent = `${found.length} of ${items.length}${sample}. The score is ${source.metric}.`;
  byId("list").replaceChildren();
  listThrough(0);
}

// Draw the list far enough to hold this position, a hundred entries at a time.
function listThrough(wanted) {
  const list = byId("list");
  list.querySelector(".more")?.remove();
  const end = Math.min(found.length, (Math.floor(wanted / LISTED_AT_ONCE) + 1) * LISTED_AT_ONCE);
  for (let at = list.children.length; at < end; at++) {
    const score = element("b", found[at].error ? "score failed" : "score", scoreLabel(found[at]));
    const ended = found[at].ended && element("small", "", found[at].ended);
    const entry = element("div", "entry", score, element("div", "", element("span", "", found[at].label), ended));
    entry.id = `entry-${at}`;
    entry.role = "option";
    entry.onclick = () => {
      go(at);
      reveal();
    };
    list.append(entry);
  }
  const drawn = list.children.length;
  if (drawn < found.length) {
    list.append(element("div", "more", `${found.length - drawn} more`));
    list.lastChild.onclick = () => listThrough(drawn);
  }
}

function show(at) {
  position = Math.max(0, Math.min(at, found.length - 1));
  byId("linked").textContent = "";
  byId("previous").ariaDisabled = position === 0;
  byId("next").ariaDisabled = position >= found.length - 1;
  const item = found[position];
  if (!item) return byId("item").replaceChildren(caption("Nothing matches these filters."));
  mark();
  const beside = peers().filter((other) => [EVERY_OTHER, other.name].includes(byId("beside").value));
  const shown = [source, ...beside].map((one) => [one, one === source ? item : itemsOf(one).find(({ id }) => id === item.id)]);
  byId("item").replaceChildren(...task(item, shown));
  byId("item").scrollTop = 0;
}

// Mark the chosen entry, and scroll to it within the list, but not the page.
function mark() {
  listThrough(position);
  const [list, entry] = [byId("list"), byId(`entry-${position}`)];
  list.querySelector("[aria-selected]")?.removeAttribute("aria-selected");
  entry.ariaSelected = true;
  list.setAttribute("aria-activedescendant", entry.id);
  list.scrollTop = Math.min(entry.offsetTop, Math.max(list.scrollTop, entry.offsetTop + entry.offsetHeight - list.clientHeight));
}

// On a narrow screen, the transcript is below the list. Both come into view.
function reveal() {
  if (byId("reader").offsetTop > byId("list").offsetTop) byId("list").parentNode.scrollIntoView();
}

function address() {
  const view = new URLSearchParams({ show: source.name });
  for (const [id, usual] of Object.entries(DEFAULTS)) if (byId(id).value !== usual) view.set(id, byId(id).value);
  if (found.length) view.set("item", found[position].id);
  return new URL(`#${view}`, location.href).href;
}

function go(at) {
  show(at);
  history.replaceState(null, "", address());
}

// Set every control from the address, and return whether it names a view.
function restore() {
  const view = new URLSearchParams(location.hash.slice(1));
  if (source && !view.has("show")) return false;
  const index = sources.findIndex(({ name }) => name === view.get("show"));
  choose(byId("source"), index);
  load(view.get("outcome"));
  for (const [id, usual] of Object.entries(DEFAULTS)) choose(byId(id), view.get(id) ?? usual);
  filter();
  const at = found.findIndex(({ id }) => id === view.get("item"));
  show(at);
  if ((view.has("show") && index < 0) || (view.has("item") && at < 0)) {
    byId("item").replaceChildren(element("p", "failure", "This page does not hold the transcript that the link names."));
  }
  return view.has("show");
}

function arrive() {
  if (!restore()) return;
  const view = new URLSearchParams(location.hash.slice(1));
  const section = byId(view.get("section"));
  if (section) return enter(section);
  byId("browser").scrollIntoView();
  byId("list").focus({ preventScroll: true });
  if (view.has("item")) reveal();
}

function enter(section) {
  section.tabIndex = -1;
  section.scrollIntoView();
  section.focus({ preventScroll: true });
}

// A link to a section keeps the view in the address. A link to a view works even if it is the address already.
document.onclick = (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const section = byId(link.hash.slice(1));
  history.pushState(null, "", section ? `${address()}&section=${section.id}` : link.href);
  if (section) enter(section);
  else arrive();
};

byId("filters").oninput = ({ target }) => {
  // Another source opens at the same task, unless its list is sorted by score.
  const kept = target.id === "source" && byId("order").value === "run" ? found[position]?.id : undefined;
  if (target.id === "source") load();
  filter();
  go(found.findIndex(({ id }) => id === kept));
};
byId("filters").onsubmit = (event) => event.preventDefault();
byId("list").onkeydown = (event) => {
  const moves = { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };
  if (event.key in moves) go(position + moves[event.key]);
  else if (event.key === "Enter") {
    byId("item").focus({ preventScroll: true });
    reveal();
  } else return;
  event.preventDefault();
};
byId("item").onkeydown = (event) => event.key !== "Escape" || byId("list").focus();
byId("previous").onclick = () => go(position - 1);
byId("next").onclick = () => go(position + 1);
byId("beside").oninput = () => go(position);
byId("link").onclick = () => copy(address(), byId("linked"));
addEventListener("hashchange", arrive);
arrive();
