"""One episode or answer in the common format of the page's transcripts and W&B's sample tables."""

import re
import string
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from socialexp.report.runs import Run

Item = dict[str, Any]
Row = Mapping[str, Any]

LABEL_LENGTH = 200
_OF_SOME_TURNS = ("strategy", "thinking", "cut_off", "invalid", "rejected", "forfeit")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")


def training_item(row: Row) -> Item:
    """Return a credited episode. Its score is the sum of its credit, since not every rule scores episodes."""
    total = sum(entry["value"] for entry in row["credit"]) if row["credit"] else None
    return episode_item(row, total, "credited")


def evaluation_item(run: Run, row: Row) -> Item:
    protocol = run.results["protocol"]
    its_set = _set_of(protocol, row)
    score = row["metrics"].get(its_set or run.results["headline"])
    if "turns" in row:
        item = episode_item(row, score, "tested")
    elif "parts" in row:
        item = _question(row, score, protocol["sets"].get(its_set, {}) if its_set else protocol)
    else:  # A benchmark from outside the package promises no more than these keys.
        item = _item(row, score, str(row["id"]), [(name, f"{v:g}") for name, v in row["metrics"].items()])
    return item | {"categories": _categories(row, its_set)}


def labelled(items: Sequence[Item]) -> list[Item]:
    """Label each item for a list, by its title and goal less what all of them say, such as the rules."""
    texts = [_SENTENCE_END.split(f"{item['title']}\n{item.get('goal', '')}") for item in items]
    shared = set.intersection(*map(set, texts)) if texts else set()
    seen: Counter[str] = Counter()
    found = []
    for item, sentences in zip(items, texts, strict=True):
        label = (" ".join(one for one in sentences if one not in shared) or item["title"])[:LABEL_LENGTH]
        seen[label] += 1
        found.append(item | {"label": label if seen[label] == 1 else f"#{seen[label]} {label}"})
    return found


def graded(protocol: Row, rows: Sequence[Row]) -> list[Row]:
    """Return the scored questions among these rows, each with its accuracy and its categories."""
    found: list[Row] = []
    for row in rows if "votes" in protocol or "sets" in protocol else ():
        its_set = _set_of(protocol, row)
        if (score := row["metrics"].get(its_set or "accuracy")) is not None:
            found.append({**row, "metrics": {"accuracy": score}, "categories": _categories(row, its_set)})
    return found


def _set_of(protocol: Row, row: Row) -> str | None:
    """Return the set of a suite's item, which names its score. The headline is only a share of the mean."""
    return row.get("categories", {}).get("set") if "sets" in protocol else None


def _categories(row: Row, its_set: str | None) -> dict[str, str]:
    """Return an item's categories, under the names that the run's `breakdowns` give them."""
    return {
        f"{its_set} {name}" if its_set and name != "set" else name: str(value)
        for name, value in row.get("categories", {}).items()
    }


def _item(row: Row, score: float | None, title: str, context: list[Any]) -> Item:
    known = {"id": str(row["id"]), "score": score, "error": row["error"], "title": title}
    empty: Item = {"categories": {}, "turns": [], "ratings": []}
    return known | empty | {"context": [pair for pair in context if pair[1]]}


def episode_item(row: Row, score: float | None, marked_as: str) -> Item:
    task = row["task"]
    names = [character["name"] for character in task["characters"]]
    seats = row.get("seats") or [row["seat"]]
    context = []
    for seat, name in enumerate(names):
        context += [
            (f"{name}'s goal", task["goals"][seat]),
            (f"{name}'s secret", task["characters"][seat]["secret"]),
        ]
    item = _item(row, score, task["scenario"], context)
    item |= {"seats": [names[seat] for seat in seats], "goal": task["goals"][seats[0]]}
    item |= {"unparsed": bool(row.get("unparsed")), "ended": row.get("outcome")}
    item["noDeal"] = row.get("metrics", {}).get("agreed") == 0
    for turn in row["turns"]:
        private = {key: turn[key] for key in _OF_SOME_TURNS if turn.get(key)}
        said = {"who": names[turn["seat"]], "kind": turn["kind"], "text": turn["text"]}
        mark = {"mark": marked_as} if turn["seat"] in seats else {}
        item["turns"].append(said | private | mark | {"own": turn["seat"] == seats[-1]})
    for credit in row.get("credit") or ():
        item["turns"][credit["turn"]]["credit"] = credit
    for seat in seats if row["scores"] else ():
        rated = [(name, one["score"], one["reason"]) for name, one in row["scores"][seat].items()]
        item["ratings"].append((names[seat], rated))
    return item


def _question(row: Row, score: float | None, protocol: Row) -> Item:
    item = _item(row, score, row["parts"][0]["question"], [("Story", row["story"])])
    item["wrong"] = score is not None and score < 1
    item["unparsed"] = any(one["choice"] is None for part in row["parts"] for one in part["askings"])
    item["note"] = _how_scored(row, protocol.get("scoring"))
    for part in row["parts"]:
        options = part["options"]
        for asking in part["askings"]:
            # List the options in the order that the model saw, so that the letters in its reply match.
            shown = [
                f"{letter}. {options[i]}"
                for letter, i in zip(string.ascii_uppercase, asking["order"], strict=False)
            ]
            asked = {"who": "Question", "kind": "speak", "text": "\n".join([part["question"], *shown])}
            reply = {"who": "Model", "kind": "speak", "text": asking["reply"].strip(), "own": True}
            right = asking["choice"] == part["answer"]
            unread = "Unparsed: cut off" if asking.get("cut_off") else "Unparsed: it names no single option"
            read = unread if asking["choice"] is None else f"Read as: {options[asking['choice']]}"
            verdict = read if right else f"{read} · Right answer: {options[part['answer']]}"
            item["turns"] += [asked, reply | {"right": right, "verdict": verdict}]
    return item


def _how_scored(row: Row, scoring: str | None) -> str:
    """Return how several replies became one score, or nothing if there was only one."""
    sentences = []
    if (votes := len(row["parts"][0]["askings"])) > 1:
        sentences.append(f"Asked {votes} times, with the options reordered.")
        if scoring == "mean":
            sentences.append("The score is the share of right replies.")
        else:
            sentences.append("The most frequent choice is the answer, and the earliest wins a tie.")
    if (parts := len(row["parts"])) > 1:
        sentences.append(f"It has {parts} parts, whose scores are multiplied.")
    return " ".join(sentences)
