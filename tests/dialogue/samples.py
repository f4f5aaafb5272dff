"""A small model-written task, and fake players and judges for it."""

import json
from dataclasses import replace

from hypothesis import settings
from hypothesis import strategies as st

from socialexp.dialogue.state import Character, Dialogue, Task, Turn
from socialexp.io.files import load_jsonl
from socialexp.pipeline import store

quick = settings(derandomize=True, deadline=None, max_examples=60, database=None)

ANN = Character("Ann Lee", "A baker of 40.", "Stubborn.", "Owes the bank.")
BO = Character("Bo Müller", "A miller of 52.", "Generous.", "Cannot swim.")
TASK = Task("t", "s", "They meet at the mill.", (ANN, BO), ("Buy flour.", "Sell dear."), 3, "Flour costs 9.")

PIECES = [
    *("[leave]", "[pass]", "[say]", "[action]", "did nothing", "left the conversation", "said: ", "<b>", "&"),
    *(
        '"',
        "\\",
        "\n",
        "\n\n",
        "\r",
        "\u2028",
        "\x85",
        "\x0c",
        " ",
        "2. ",
        "Bo Müller ",
        "Ann Lee: ",
        "好",
        "é",
    ),
    *("<|im_end|>", "</s>", "[INST]", "{", "}", '{"action_type": "none"}', "Agent 2 comments:", "goal: 10"),
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=8).map("".join)
words = texts.map(str.strip).filter(bool)
actions = st.one_of(
    st.tuples(st.sampled_from(["speak", "non-verbal communication", "action"]), words),
    st.tuples(st.just("leave"), texts.map(str.strip)),
    st.just(("none", "")),
)
dialogues = st.lists(actions, max_size=6).map(lambda found: dialogue_of(*found))
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


def dialogue_of(*actions, **changes):
    """Seats alternate. An action is speech, or a kind and a text."""
    pairs = [("speak", action) if isinstance(action, str) else action for action in actions]
    return Dialogue(replace(TASK, **changes), tuple(Turn(i % 2, *pair) for i, pair in enumerate(pairs)))


def text_of(messages):
    return "\n".join(message["content"] for message in messages)


def verdict(request, **scores):
    """A judge's reply: these scores, and 0 for whatever else was asked."""
    names = request.schema["properties"]
    return json.dumps({name: {"reason": f"Why {name}.", "score": scores.get(name, 0)} for name in names})


def built(stage):
    """An evaluation's figures and rows."""
    store.build([stage])
    return store.record(stage)["figures"], load_jsonl(stage.folder / "episodes.jsonl")


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]
