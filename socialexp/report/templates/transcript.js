"use strict";
// Drawing one task, with its transcript from one source or from several.

// Strings become text nodes, so whatever a model wrote is never read as markup.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

const rounded = (number) => String(Math.round(number * 100) / 100);
const signed = (number) => (number > 0 ? "+" : "") + number.toFixed(2);

const caption = (text) => text && element("p", "caption", text);
const scoreLabel = (item) => (item.error ? "failed" : item.score === null ? "–" : rounded(item.score));
const speaker = (turn) => turn.who + (turn.kind === "speak" ? "" : ` (${turn.kind})`) + (turn.mark ? ` · ${turn.mark}` : "");

// Each of `shown` is a source, with its item for this task if it has one.
function task(item, shown) {
  const facts = [...item.context, ...Object.entries(item.categories)];
  const more = shown.length > 3 ? ` · ${shown.length} transcripts: scroll to see them all` : "";
  return [
    caption(item.id + more),
    element("p", "title", item.title),
    element("dl", "", ...facts.flatMap(([name, text]) => [element("dt", "", name), element("dd", "", text)])),
    element("div", "panes", ...shown.map(([source, its]) => pane(source, its))),
  ];
}

function pane(source, item) {
  const name = element("h3", "", source.name);
  if (!item) return element("div", "pane", name, caption("This task is not among its transcripts."));
  const ended = item.ended ? ` · Ended: ${item.ended}` : "";
  const header = element("header", "", caption(cast(source, item)), caption(`Score (${source.metric}): ${scoreLabel(item)}${ended}`));
  const largest = Math.max(0, ...item.turns.map((turn) => Math.abs(turn.credit?.value ?? 0)));
  return element(
    "div",
    "pane",
    name,
    header,
    item.error && element("p", "failure", `Failed: ${item.error}`),
    caption(item.note),
    largest && caption("Credit is how much an utterance helped its speaker. Green ones gained and orange ones lost; deeper is more. The reward is the credit on a scale from 0 to 10."),
    ...item.turns.map((turn) => bubble(turn, largest)),
    ...item.ratings.map(verdict),
  );
}

function cast(source, item) {
  const seats = item.seats?.join(" and ");
  if (source.kind === "training") return `Training data for ${source.model}. The credit is for ${seats}.`;
  const model = `Model: ${source.model}${source.kind === "before RL" ? ", before RL" : ""}.`;
  return seats ? `${model} Tested as ${seats}. Partner: ${source.partner}.` : model;
}

function bubble(turn, largest) {
  const node = element(
    "div",
    turn.own ? "turn own" : "turn",
    element("div", "who", speaker(turn), creditLabel(turn.credit)),
    turn.thinking && element("details", "private", element("summary", "", "Thinking"), turn.thinking),
    turn.strategy && element("p", "private strategy", element("b", "", "Strategy "), turn.strategy),
    ...(turn.rejected ?? []).map((attempt) => element("div", "rejected", ...spoken(attempt))),
    ...spoken(turn),
    turn.verdict && element("p", "private", element("b", "", turn.right ? "Right " : "Wrong "), turn.verdict),
  );
  const strength = turn.verdict ? (turn.right ? 0.5 : -0.5) : largest && (turn.credit?.value ?? 0) / largest;
  if (strength) {
    node.classList.add(strength > 0 ? "gain" : "loss");
    node.style.setProperty("--strength", Math.abs(strength));
  }
  return node;
}

function spoken(turn) {
  const fault = (name, cause = "") => element("p", "private failure", element("b", "", `${name} `), cause);
  return [
    turn.text && element("p", "said", turn.text),
    turn.cut_off && fault("Cut off at the token limit"),
    turn.invalid && fault("Invalid move", turn.invalid),
    turn.forfeit && fault("Forfeit", turn.forfeit),
  ];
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
