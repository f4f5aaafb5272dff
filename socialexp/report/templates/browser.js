"use strict";

const LISTED_AT_ONCE = 100;
const byId = (id) => document.getElementById(id);
let source;

// Strings become text nodes, so whatever a model wrote is never read as markup.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

const rounded = (number) => String(Math.round(number * 100) / 100);
const signed = (number) => (number > 0 ? "+" : "") + number.toFixed(2);

function load() {
  source = JSON.parse(document.querySelectorAll("script.source")[byId("source").selectedIndex].textContent);
  filter();
}

function matches(item) {
  const [lowest, highest, outcome] = ["lowest", "highest", "outcome"].map((id) => byId(id).value);
  const words = byId("search").value.toLowerCase();
  const texts = () => [item.id, item.title, item.error, ...item.turns.flatMap((t) => [t.text, t.strategy])];
  return (
    (outcome === "all" || (outcome === "failed") === Boolean(item.error)) &&
    (lowest === "" || (item.score !== null && item.score >= Number(lowest))) &&
    (highest === "" || (item.score !== null && item.score <= Number(highest))) &&
    (!words || texts().some((text) => text?.toLowerCase().includes(words)))
  );
}

function filter() {
  const items = source.items.filter(matches);
  const direction = Number(byId("order").value);
  if (direction) items.sort((a, b) => (a.score === null) - (b.score === null) || direction * (a.score - b.score));
  const held = source.items.length;
  const sample = held < source.total ? `, a sample of the ${source.total} in the run folder` : "";
  byId("count").textContent = `${items.length} of ${held}${sample}. The score is ${source.metric}.`;
  byId("list").replaceChildren();
  byId("list").scrollTop = 0;
  list(items);
  if (items.length) byId("list").firstChild.click();
  else byId("item").replaceChildren(element("p", "caption", "Nothing matches these filters."));
}

function list(items) {
  for (const item of items.slice(0, LISTED_AT_ONCE)) {
    const label = item.error ? "failed" : item.score === null ? "–" : rounded(item.score);
    const score = element("b", item.error ? "score failed" : "score", label);
    const button = element("button", "entry", score, element("span", "", item.title));
    button.onclick = () => {
      byId("list").querySelector(".chosen")?.classList.remove("chosen");
      button.classList.add("chosen");
      show(item);
    };
    byId("list").append(button);
  }
  if (items.length > LISTED_AT_ONCE) {
    const more = element("button", "more", `${items.length - LISTED_AT_ONCE} more`);
    more.onclick = () => {
      more.remove();
      list(items.slice(LISTED_AT_ONCE));
    };
    byId("list").append(more);
  }
}

function show(item) {
  const largest = Math.max(0, ...item.turns.map((turn) => Math.abs(turn.credit?.value ?? 0)));
  const pairs = item.context.flatMap(([name, text]) => [element("dt", "", name), element("dd", "", text)]);
  const parts = [
    element("p", "caption", item.id),
    element("p", "title", item.title),
    item.error && element("p", "failure", `Failed: ${item.error}`),
    element("dl", "", ...pairs),
    largest && element("p", "caption", "Green utterances earned credit and orange ones lost it; deeper is more."),
    ...item.turns.map((turn) => bubble(turn, largest)),
    ...item.ratings.map(verdict),
  ];
  byId("item").replaceChildren(...parts.filter(Boolean));
  byId("item").scrollTop = 0;
}

function bubble(turn, largest) {
  const node = element(
    "div",
    turn.own ? "turn own" : "turn",
    element("div", "who", turn.who + (turn.kind === "speak" ? "" : ` (${turn.kind})`), creditLabel(turn.credit)),
    turn.thinking && element("details", "private", element("summary", "", "Thinking"), turn.thinking),
    turn.strategy && element("p", "private strategy", element("b", "", "Strategy "), turn.strategy),
    turn.text && element("p", "said", turn.text),
    turn.verdict && element("p", "private", element("b", "", turn.right ? "Right " : "Wrong "), turn.verdict),
  );
  const strength = turn.verdict ? (turn.right ? 0.5 : -0.5) : largest && (turn.credit?.value ?? 0) / largest;
  if (strength) {
    node.classList.add(strength > 0 ? "gain" : "loss");
    node.style.setProperty("--strength", Math.abs(strength));
  }
  return node;
}

function creditLabel(credit) {
  if (!credit) return null;
  const error = credit.stderr ? ` ± ${credit.stderr.toFixed(2)}` : "";
  const reward = credit.reward == null ? "" : ` · reward ${credit.reward.toFixed(1)}`;
  return element("b", "credit", `credit ${signed(credit.value)}${error}${reward}`);
}

function verdict([who, ratings]) {
  const rows = ratings.map(([name, score, reason]) =>
    element("tr", "", element("th", "", name.replaceAll("_", " ")), element("td", "", rounded(score)), element("td", "reason", reason)),
  );
  return element("div", "verdict", element("h3", "", `The judge on ${who}`), element("table", "", ...rows));
}

byId("filters").oninput = (event) => (event.target.id === "source" ? load() : filter());
byId("filters").onsubmit = (event) => event.preventDefault();
load();
