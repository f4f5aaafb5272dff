"""Run folders with scores that a test chooses."""

from statistics import mode

import yaml

from socialexp.dialogue.episodes import Episode
from socialexp.dialogue.state import Character, Task, Turn
from socialexp.evaluation.panel import named
from socialexp.evaluation.questions import breakdowns, count_rows
from socialexp.evaluation.statistics import summarise
from socialexp.io.files import write_json, write_jsonl
from socialexp.models.rating import Rating

MARKUP = "</script><img src=x onerror=\"document.title='run'\">"
MARKUP += " **b** [l](x) a|b & 50% $x_1$ \\input{f} [red]z[/red]"
PROTOCOL = {"tasks": "0123456789ab", "limit": None, "seats": "both", "max_turns": 20}


def episode(index, goal, text="I can offer 40.", strategy="", turns=4, reason="A fair price."):
    """A failed one if `goal` is None. Two episodes share a scenario."""
    people = (Character("Ana"), Character("Ben"))
    task = Task(f"t{index}", f"s{index // 2}", f"Sale {index}.", people, ("Buy low.", "Sell high."))
    said = tuple(
        Turn(1, "speak", "No.") if at % 2 else Turn(0, "speak", text, "Private thought.", strategy)
        for at in range(turns)
    )
    scores = None if goal is None else ({"goal": Rating(goal, reason)},) * 2
    record = Episode(f"e{index}", task, said, scores, None if scores else "judge: no reply").record()
    return record | {"cluster": task.scenario_id, "seats": [0], "metrics": {"goal": goal} if scores else {}}


def credited(index, values, **said):
    credit = [
        {"turn": 2 * at, "value": value, "stderr": 0.05, "reward": 5 + 5 * value}
        for at, value in enumerate(values)
    ]
    return episode(index, 5, turns=2 * len(values), **said) | {"seat": 0, "credit": credit}


def make_run(
    folder, goals=(4, 6, 5, 7), *, seed=0, overrides=(), status="done", error=None, scale="paper",
    protocol=(), config=None, results=(), files=(), rows=None, **labels,
):  # fmt: skip
    usual = {
        "method": "savoir",
        "model": "Qwen/Qwen2.5-7B-Instruct",
        "data": "sotopia_pi",
        "benchmark": "bargain",
    }
    job = {"labels": usual | labels, "seed": seed, "overrides": [*overrides, f"seed={seed}"], "scale": scale}
    write_json(folder / "job.json", job | {"status": status, "error": error})
    if config:
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
    if status != "done":
        return folder
    rows = rows or [episode(index, goal) for index, goal in enumerate(goals)]
    failed = sum(bool(row["error"]) for row in rows)
    roles = {"benchmark": job["labels"]["benchmark"], "partner": "rules", "judge": "rules"}
    figures = {
        "counts": {"planned": len(rows), "scored": len(rows) - failed, "failed": failed, "unparsed": 0},
        "metrics": summarise(rows),
        "headline": "goal",
        "scales": {},
        "protocol": roles | PROTOCOL | dict(protocol),
    }
    write_json(folder / "results.json", job | figures | dict(results))
    for name, records in {"episodes.jsonl": rows, **dict(files)}.items():
        write_jsonl(folder / name, records)
    return folder


def answer(index, ability, choices, story="Sam hid the key."):
    """A question whose right option is the first. A choice of None is an unreadable reply."""
    askings = [
        {"order": [0, 1], "reply": "AB?"[2 if c is None else c], "cut_off": False, "choice": c}
        for c in choices
    ]
    part = {"question": f"Question {index}?", "options": ["box", "bag"], "answer": 0, "askings": askings}
    metrics = {"accuracy": float(mode(choices) == 0), "unparsed": choices.count(None) / len(choices)}
    row = {"id": f"q{index}", "cluster": f"s{index}", "metrics": metrics, "error": None}
    return row | {"categories": {"ability": ability}, "story": story, "parts": [part]}


def question_run(folder, rows, **run):
    results = {"headline": "accuracy", "breakdowns": breakdowns(rows), "counts": count_rows(rows)}
    protocol = {"votes": len(rows[0]["parts"][0]["askings"]), "scoring": "majority"}
    return make_run(folder, rows=rows, benchmark="tombench", results=results, protocol=protocol, **run)


def panel_run(folder, goals, before=None, trained=(), definition="same", **run):
    """`goals` is the mean with each partner. Under 4 there is no deal, and repetition is a tenth of it."""

    def played(means):
        rows = []
        for place, (name, mean) in enumerate(means.items()):
            for index, goal in enumerate((mean - 1, mean + 1, mean, mean)):
                metrics = named({"goal": goal}, name, first=place == 0)
                own = {
                    "id": f"e{index}@{name}",
                    "partner": name,
                    "outcome": "deal" if mean >= 4 else "no deal",
                }
                rows.append(episode(index, goal) | own | {"metrics": metrics})
        values = [
            {"id": row["id"], "measures": {"repetition": max(row["metrics"].values()) / 10}} for row in rows
        ]
        return rows, values

    rows, values = played(goals)
    files = {"measures.jsonl": values}
    results = {
        "partners": {name: {"label": name, "trained_against": name in trained} for name in goals},
        "measures": {
            "repetition": {"definition": definition, "scale": [0, 1], "meaning": "", "people": None}
        },
    }
    if before:
        files["before/episodes.jsonl"], files["before/measures.jsonl"] = played(dict.fromkeys(goals, before))
        results["before"] = {"metrics": summarise(files["before/episodes.jsonl"])}
    return make_run(folder, rows=rows, files=files, results=results, **run)
