"""Sets with no pinned files, on small model-written files in their documented layouts."""

import json

import huggingface_hub
import pytest

from socialexp.errors import UserError
from socialexp.questions.sets import published
from socialexp.questions.sets.columns import Columns
from socialexp.questions.sets.published import Unavailable
from socialexp.questions.sets.simpletom import KINDS, SimpleToM
from socialexp.questions.sets.tactfultom import FILES, TactfulToM
from socialexp.questions.sets.tombench_hard import ToMBenchHard, ToMBenchHardTraining

HEADER = "STORY,QUESTION,OPTION-A,OPTION-B,ANSWER,ABILITY\n"
TEST = HEADER + "Mo hid a cake.,Who knows?,Ida,Mo,B,Belief\n"
TRAIN = HEADER + "Al lost a key.,Who frets?,Al,Pat,A,Emotion\n"


@pytest.fixture(autouse=True)
def data_folder(tmp_path, monkeypatch):
    """An empty SOCIALEXP_DATA, so that nothing is downloaded."""
    monkeypatch.setenv("SOCIALEXP_DATA", str(tmp_path))
    return tmp_path


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("source", "remedy"),
    [
        (ToMBenchHard(), r"ToMBench_Hard_val\.csv.*benchmark\.path"),
        (ToMBenchHardTraining(), "may not be public.*data=bigtom"),
        (SimpleToM(), "hf download allenai/SimpleToM"),
        (TactfulToM(), "no licence.*nii-cl/tactful-tom"),
    ],
)
def test_a_missing_set_says_how_to_get_it(source, remedy):
    with pytest.raises(Unavailable, match=remedy):
        source.load()


def test_the_hub_is_asked_without_a_data_folder_and_an_earlier_download_serves_offline(tmp_path, monkeypatch):
    save(tmp_path / "snapshot" / "data" / "test.csv", TEST)
    online, downloaded = False, set()

    def repo_info(repository, **_):
        if not online:
            raise ConnectionError

    def snapshot_download(repository, repo_type, local_files_only=False, **_):
        if local_files_only and (repository, repo_type) not in downloaded:
            raise FileNotFoundError
        downloaded.add((repository, repo_type))
        return str(tmp_path / "snapshot")

    monkeypatch.delenv("SOCIALEXP_DATA")
    monkeypatch.setattr(huggingface_hub, "repo_info", repo_info)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    monkeypatch.setattr(published, "hub_snapshot", published.hub_snapshot.__wrapped__)
    with pytest.raises(Unavailable, match="could not be fetched"):
        ToMBenchHard().load()
    for online in (True, False):  # noqa: B007
        assert [item.story for item in ToMBenchHard().load()] == ["Mo hid a cake."]
    assert downloaded == {("Jincenzi/ToMBench_Hard", "dataset")}


def test_tombench_hard_columns_are_matched_by_name_or_by_a_mapping(tmp_path):
    save(tmp_path / "tombench_hard" / "ToMBench_Hard_val.csv", TEST)
    (item,) = ToMBenchHard().load()
    assert (item.options, item.answer, item.categories) == (("Ida", "Mo"), 1, {"category": "belief"})

    other = save(tmp_path / "other.csv", TEST.replace(HEADER, "text,ask,first,second,gold,skill\n"))
    with pytest.raises(UserError, match=r"benchmark\.columns.*starts with 'text,ask"):
        ToMBenchHard(path=other).load()
    columns = Columns(
        story="text", question="ask", options=("first", "second"), answer="gold", category="skill"
    )
    assert ToMBenchHard(path=other, columns=columns).load() == [item]


def test_tombench_hard_training_split_must_not_hold_a_test_question(tmp_path):
    train, test = save(tmp_path / "set" / "train.csv", TRAIN), save(tmp_path / "set" / "val.csv", TEST)
    assert [item.story for item in ToMBenchHardTraining(path=train.parent).load()] == ["Al lost a key."]
    with pytest.raises(Unavailable, match=r"data\.test_path"):
        ToMBenchHardTraining(path=train).load()

    save(train, TRAIN + "MO hid  a cake,Who knows ?,Mo,Ida,A,Belief\n")
    with pytest.raises(UserError, match=r"1 of the training questions .* tombench_hard \(question 2\)"):
        ToMBenchHardTraining(path=train, test_path=test).load()


def test_simpletom_reads_its_three_configs(tmp_path):
    folder = tmp_path / "simpletom"
    card = [
        {"config_name": f"{k}-qa", "data_files": [{"split": "test", "path": f"{k}/test.jsonl"}]}
        for k in KINDS
    ]
    save(folder / "README.md", f"---\nconfigs: {json.dumps(card)}\n---\n")
    for kind, key in zip(KINDS, "ABA", strict=True):
        choices = {"text": ["Yes", "No"], "label": ["A", "B"]}
        record = {
            "id": "x",
            "story": "The milk is off.",
            "question": kind,
            "choices": choices,
            "answerKey": key,
        }
        save(folder / kind / "test.jsonl", json.dumps(record))

    items = SimpleToM().load()
    assert [(item.categories["type"], item.question, item.options[item.answer]) for item in items] == [
        ("mental-state", "mental-state", "Yes"),
        ("behavior", "behavior", "No"),
        ("judgment", "judgment", "Yes"),
    ]
    assert (len({item.id for item in items}), len({item.story_id for item in items})) == (3, 1)
    with pytest.raises(UserError, match="behavior"):
        SimpleToM(path=folder / "behavior").load()


def test_tactfultom_takes_wrong_answers_as_a_list_or_as_one_text(tmp_path):
    def entry(wrong):
        return {"question": "Why?", "correct_answer": "To be kind.", "wrong_answer": wrong}

    conversation = {
        "full_context": "Mo: Lovely hat!",
        "beliefQAs": [entry(["To mock.", "By mistake."]), entry("To mock.")],
        "justificationQA": [entry(["To mock."])],
        "fact_truthQA": [entry([])],
    }
    for name in FILES:
        save(tmp_path / "clone" / "dataset" / "final_set" / name, json.dumps([conversation] * 2))

    source = TactfulToM(path=tmp_path / "clone")
    items = source.load()
    assert [(item.categories["type"], len(item.options)) for item in items] == [
        ("belief", 3),
        ("belief", 2),
        ("justification", 2),
    ] * 10
    assert {item.options[item.answer] for item in items} == {"To be kind."}
    assert {item.answer for item in items} == {0, 1, 2}
    assert (len({item.id for item in items}), len({item.story_id for item in items})) == (30, 10)
    assert "less 10 that offer no wrong answer" in source.notes()[0]

    broken = save(tmp_path / "one.json", json.dumps([conversation, {"beliefQAs": [entry("No.")]}]))
    with pytest.raises(UserError, match=r"one\.json, conversation 2, .* no 'full_context'"):
        TactfulToM(path=broken).load()
