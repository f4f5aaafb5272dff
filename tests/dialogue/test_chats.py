"""A user's own dialogues: their formats, their split, whose turns are cloned, and the held-out loss."""

import json
from pathlib import Path

import pytest

from socialexp.dialogue.chat_files import Chat, read_chats
from socialexp.dialogue.chats import Chats
from socialexp.dialogue.prompts import agent_messages
from socialexp.errors import UserError
from socialexp.io.files import load_json, load_jsonl
from tests.compose import build, run

EXAMPLE = Path(__file__).parents[2] / "examples/chats.jsonl"
CHATS = ("data=chats", f"data.path='{EXAMPLE}'")
HEADER = "dialogue,speaker,text\n"
SAID = [("system", "Be brief."), ("user", "Café?"), ("user", "1.10"), ("assistant", 'No, "tea".')]


def openai(*said, **keys):
    return json.dumps({"messages": [{"role": role, "content": text, **keys} for role, text in said]}) + "\n"


def written(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    return tmp_path / name


SHAREGPT = [{"from": {"user": "human"}.get(role, "gpt"), "value": text} for role, text in SAID[1:]]
FORMS = {
    "openai.jsonl": openai(*SAID),
    "parts.jsonl": openai(*((role, [{"type": "text", "text": text}]) for role, text in SAID)),
    "sharegpt.json": json.dumps([{"system": "Be brief.", "conversations": SHAREGPT}], indent=1),
    "rows.jsonl": "\n".join(json.dumps({"dialogue_id": 0, "speaker": s, "text": t}) for s, t in SAID),
    "plain.csv": HEADER + '1,system,Be brief.\n1,user,Café?\n1,user,1.10\n1,assistant,"No, ""tea""."',
    "excel.csv": "\ufeffMy chats\r\n\r\nConversation ID;Role;Message;\r\n1;System;Be brief.;\r\n"
    '1;User;Cafe\u0301?;\r\n;;;\r\n1;USER ;1.10;\r\n1;Assistant;"No, ""tea"".";\r\n',
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_reads_alike(name, tmp_path):
    turns = ("user", "Café?\n1.10"), ("assistant", 'No, "tea".')
    assert read_chats(written(tmp_path, name, FORMS[name])) == [Chat("Be brief.", turns)]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.jsonl", openai(*SAID) + '{"messages": [', "line 2: not JSON"),
        ("a.jsonl", openai(*SAID) + '{"prompt": "Hi"}', "line 2: expected a list of messages.* has prompt"),
        ("a.jsonl", '{"messages": ["Hi"]}', "line 1, message 1: expected a JSON object"),
        ("a.jsonl", openai(("user", "Hi"), ("assistant", None)), "line 1, message 2: the text is missing"),
        ("a.jsonl", openai(("user", [{"type": "image_url"}])), "message 1: .* only text"),
        ("a.jsonl", openai(("assistant", None), tool_calls=[{}]), "message 1: a tool's call"),
        ("a.jsonl", openai(("assistant", "Hi"), weight=0), "message 1: it has the weight 0"),
        ("a.csv", HEADER + "1,Ann,Hi\n,Bo,Hello", "line 3: the dialogue is missing"),
        ("a.csv", HEADER + "1,Ann,Hi\n1,Bo,Hi\n1,Cy,Hi", "line 4: .* has Ann, Bo, Cy"),
        ("a.csv", HEADER + "1,USER,Hi\n1,SYSTEM,Hello", "line 3: .* rename it"),
        ("a.csv", HEADER + "1,Ann,Well, no", "line 2: 4 cells"),
        ("a.csv", "dialogue,turn,speaker,text\n1,10,Ann,Bye\n1,9,Bo,Hi", "line 3: turn 9 follows turn 10"),
        ("a.csv", "speaker,text\nAnn,Hi", "no header row with the columns dialogue, speaker and text"),
        ("a.csv", HEADER, "holds no dialogues"),
        ("a.csv", HEADER + "1,Ann,Hi\n2,Bo,Hi", "None of the 2 dialogues .* has two speakers"),
        ("a.csv", HEADER + "1,Ann,Hi\n1,Bo,Hi", "1 distinct dialogues to clone, and none is left"),
        ("a.xlsx", "", "Save a spreadsheet as CSV"),
    ],
)
def test_a_bad_file_gets_its_line_and_cause(name, text, cause, tmp_path):
    with pytest.raises(UserError, match=cause):
        Chats(path=written(tmp_path, name, text), split="train").check()


def test_a_dialogue_lies_in_one_split_with_its_copies_and_beginnings(tmp_path):
    talks = [[("user", f"Is it {n}?"), ("assistant", "Yes."), ("user", "Sure?")] for n in range(30)]
    lines = [openai(*said) for talk in talks for said in (talk, talk, talk[:2])]

    def openings(name, lines):
        path = written(tmp_path, name, "".join(lines))
        splits = (Chats(path=path, split=split).demonstrations() for split in ("train", "validation", "test"))
        return [{episode.turns[0].text for episode in split} for split in splits]

    found = openings("a.jsonl", lines)
    assert [*map(len, found), len(set.union(*found))] == [24, 3, 3, 30]
    assert openings("b.jsonl", reversed(lines)) == found


def test_speakers_are_chosen_by_name_in_either_seat(tmp_path):
    rows = "1,Ann,a\n2,Bo,c\n1,Bo,b\n2,ann,d\n3,Bo,e\n3,Cy,f\n4,Ann,g"
    path = written(tmp_path, "a.csv", HEADER + rows)

    def cloned(chats):
        turns = ((chats.cloned_seat(one.task), turn) for one in chats.demonstrations() for turn in one.turns)
        return sorted(turn.text for seat, turn in turns if seat in (None, turn.seat))

    assert cloned(Chats(path=path, split="all")) == list("abcdef")
    assert cloned(ann := Chats(path=path, split="all", speakers="ANN")) == ["a", "d"]
    assert ann.notes() == [
        "1 of 4 dialogues have fewer than two speakers, and are left out.",
        "1 of 4 dialogues have none of the speakers to clone, and are left out.",
    ]
    with pytest.raises(UserError, match=r"no speaker Anne\. Its speakers include Bo"):
        Chats(path=path, split="all", speakers=["Anne"]).check()


def test_a_run_clones_the_assistant_and_reports_the_loss_that_transformers_gives(tiny_model, tmp_path):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder = run(tmp_path, "method=cloning", *CHATS, f"model.name='{tiny_model()}'", "model.lora=null")
    results = load_json(folder / "results.json")
    (cloning,) = (stage["figures"] for stage in results["stages"] if stage["name"] == "cloning")
    assert (cloning["examples"], cloning["steps"]) == (6, 3)  # Three dialogues of two replies, three times.

    (episode,) = Chats(path=EXAMPLE, split="test").demonstrations()
    network = AutoModelForCausalLM.from_pretrained(folder / "model")
    tokenizer, losses = AutoTokenizer.from_pretrained(folder / "model"), []
    for index, turn in enumerate(episode.turns):
        if episode.task.characters[turn.seat].name == "assistant":
            seen = agent_messages(episode.dialogue.before(index), turn.seat)
            assert episode.task.goals[turn.seat] in seen[0]["content"]
            prompt = tokenizer.apply_chat_template(seen, add_generation_prompt=True, return_dict=False)
            reply = tokenizer.encode(turn.text + tokenizer.eos_token, add_special_tokens=False)
            logits = network(torch.tensor([prompt + reply])).logits[0, len(prompt) - 1 : -1]
            losses += torch.nn.functional.cross_entropy(
                logits, torch.tensor(reply), reduction="none"
            ).tolist()
    loss = sum(losses) / len(losses)
    assert results["metrics"]["loss"]["mean"] == pytest.approx(loss, abs=1e-4)
    assert results["metrics"][results["headline"]]["mean"] == pytest.approx(-loss, abs=1e-4)
    assert [row["id"] for row in load_jsonl(folder / "episodes.jsonl")] == [episode.id]
    assert "| Loss |" in (folder / "table.md").read_text()


@pytest.mark.parametrize("kept", [2, 3, 4], ids=["beginning", "copy", "continuation"])
def test_another_file_may_not_hold_a_dialogue_that_is_trained_on(kept, tmp_path):
    talk = [("user", "Tea?"), ("assistant", "Yes."), ("user", "Milk?"), ("assistant", "No.")]
    other = openai(("user", "Tea?"), ("assistant", "No."))
    trained = written(tmp_path, "a.jsonl", openai(*talk[:3]))

    def check(lines):
        test = (f"benchmark.path='{written(tmp_path, 'b.jsonl', lines)}'", "benchmark.source.split=all")
        task = build(
            "method=cloning", "data=chats", f"data.path='{trained}'", "data.source.held_out=0", *test
        )
        task.benchmark.refuse_overlap(task.method.data)

    check(other)
    with pytest.raises(UserError, match=r"opens with 'Tea\?' is both trained on"):
        check(other + openai(*talk[:kept]))


def test_the_command_line_wins_over_its_model_and_benchmark():
    bare = build("method=cloning", *CHATS)
    assert (bare.model.name, bare.benchmark.name) == ("HuggingFaceTB/SmolLM2-135M-Instruct", "chats")
    own = build("method=cloning", *CHATS, "model=qwen7b", "benchmark=bargain", "score_on=validation")
    assert (own.model.name, own.benchmark.name) == ("Qwen/Qwen2.5-7B-Instruct", "bargain")
    assert own.scored_benchmark.source.split == "validation"


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("method=savoir", "Clone it with method=cloning"),
        ("method=sdpo", "Clone it with method=cloning"),
        ("method=lhrl_vgr", "Clone it with method=cloning"),
        ("method=cloning benchmark.source.split=all", "both trained on and in benchmark=chats"),
        ("method=cloning data.source.held_out=0", "No dialogue is held out"),
    ],
)
def test_a_run_that_could_tell_nothing_is_refused(overrides, cause, tiny_model):
    with pytest.raises(UserError, match=cause):
        build(*CHATS, f"model.name='{tiny_model()}'", *overrides.split()).check()
