"""The public sets, read from their real files."""

import csv
import json
import re
import shutil
from collections import Counter

import pytest

from socialexp.errors import UserError
from socialexp.questions.answers import read_answer
from socialexp.questions.item import LETTERS
from socialexp.questions.sample import Sample, by_question, refuse_shared
from socialexp.questions.sets.bigtom import BigToM
from socialexp.questions.sets.emobench import EmoBench
from socialexp.questions.sets.hitom import HiToM
from socialexp.questions.sets.motivebench import MotiveBench
from socialexp.questions.sets.socialiqa import SocialIQA
from socialexp.questions.sets.tombench import ToMBench, ToMBenchFalseBelief

pytestmark = pytest.mark.usefixtures("real_data")


def by_id(source):
    return {item.id: item for item in source.load()}


def tally(source, category):
    return Counter(parts[0].categories[category] for parts in by_question(source.load()).values())


def records(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


@pytest.mark.parametrize(
    ("source", "questions", "option_counts"),
    [
        (ToMBench(), 2860, {2, 4}),
        (ToMBench(language="zh"), 2860, {2, 4}),
        (EmoBench(), 400, {4, 6}),
        (EmoBench(language="zh"), 400, {4, 6, 7}),
        (HiToM(), 600, {15}),
        (MotiveBench(), 600, {6}),
        (SocialIQA(), 1954, {3}),
        (BigToM(split="all"), 800, {2}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_every_question_is_there_and_its_right_option_can_be_read(source, questions, option_counts):
    items = source.load()
    assert len(by_question(items)) == questions
    assert len({item.id for item in items}) == len(items)
    assert {len(item.options) for item in items} == option_counts
    for item in items:
        assert item.question
        assert all(option and not re.match(r"[A-O][.:：、]", option) for option in item.options)
        reply = f"{LETTERS[item.answer]}. {item.options[item.answer]}"
        assert read_answer(reply, item.options) == item.answer


def test_tombench_quirks(real_data):
    english, chinese = by_id(ToMBench()), by_id(ToMBench(language="zh"))
    assert sum(len(item.options) == 2 for item in english.values()) == 483

    untidy = records(real_data / "tombench" / "Knowledge-Attention Links.jsonl")[10]
    assert (untidy["答案\nANSWER"], english["Knowledge-Attention Links/11"].answer) == ("A. ", 0)
    assert english["Percepts-Knowledge Links/25"].options[0] == "A cup"  # An article is no letter.

    mixed_up = "Strange Story Task/293"
    assert (len(english[mixed_up].options), len(chinese[mixed_up].options)) == (4, 2)
    assert "line 293" in ToMBench().notes()[0]
    assert ToMBench(language="zh").notes() == []


def test_tombench_by_task_and_by_ability():
    assert len(tally(ToMBench(), "task")) == 20
    assert tally(ToMBench(), "ability") == {
        "belief": 882,
        "desire": 180,
        "emotion": 420,
        "intention": 340,
        "knowledge": 290,
        "non-literal communication": 748,
    }
    assert tally(ToMBench(), "specific_ability")["information-knowledge links"] == 200


@pytest.mark.parametrize("language", ["en", "zh"])
def test_emobench_understanding_is_an_emotion_and_its_cause(real_data, language):
    source = EmoBench(language=language)
    assert tally(source, "task") == {"EA": 200, "EU": 200}
    questions = by_question(source.load())
    for record in records(real_data / "emobench" / "EU.jsonl"):
        if record["language"] == language:
            parts = questions[f"EU/{record['qid']}"]
            labels = [record["emotion_label"].strip(), record["cause_label"].strip()]
            assert [part.options[part.answer] for part in parts] == labels
            assert all(record["subject"] in part.question for part in parts)
    assert {len(parts) for parts in by_question(Sample(source=source, limit=20).load()).values()} == {1, 2}
    assert len(by_question(Sample(source=source, limit=20).load())) == 20


def test_hitom_takes_the_cotp_answers_and_states_the_rules(real_data):
    rows = json.loads((real_data / "hitom" / "Hi-ToM_data.json").read_text())["data"]
    ours, others = ([row for row in rows if row["prompting_type"] == kind] for kind in ("CoTP", "VP"))
    items = HiToM().load()
    answers = [item.options[item.answer] for item in items]
    assert answers == [row["answer"] for row in ours]
    assert sum(answer != row["answer"] for answer, row in zip(answers, others, strict=True)) == 138
    assert tally(HiToM(), "order") == dict.fromkeys("01234", 120)
    assert len({item.story_id for item in items}) == 120
    for item in items:
        assert all(re.fullmatch(r"[a-z_]+", option) for option in item.options)
        assert all(rule in item.story for rule in ("until they leave", "may lie", "later", "private talk"))


def test_motivebench_has_three_questions_a_record(real_data):
    first = json.loads((real_data / "motivebench" / "Amazon_questions.json").read_text())[0]
    items = MotiveBench().load()
    assert set(Counter(item.story_id for item in items).values()) == {3}
    assert set(tally(MotiveBench(), "type").values()) == {200}
    for number, item in enumerate(items[:3], 1):
        assert LETTERS[item.answer] == first[f"Correct Answer {number}"]
        assert item.options == tuple(option[3:] for option in first[f"Options {number}"])


def test_socialiqa_labels_count_from_one(real_data):
    labels = (real_data / "socialiqa" / "dev-labels.lst").read_text().split()
    assert [str(item.answer + 1) for item in SocialIQA().load()] == labels


def test_tombenchs_false_belief_task_tells_true_beliefs_from_false():
    """A belief is true if its answer is that of the story's first question, which asks what is so."""
    items = ToMBenchFalseBelief(language="zh").load()
    facts = {item.story_id: item.options[item.answer] for item in reversed(items)}
    found = Counter((i.categories["condition"], i.options[i.answer] == facts[i.story_id]) for i in items)
    assert found == {
        **{("fact", True): 100, ("fact", False): 100},
        **{("true belief", True): 100, ("false belief", False): 300},
    }


def test_bigtom_questions_follow_the_columns(real_data):
    with (real_data / "bigtom" / "bigtom.csv").open(encoding="utf-8") as file:
        rows = [[cell.strip() for cell in row] for row in csv.reader(file, delimiter=";")]
    items = by_id(BigToM(split="all"))
    columns = {
        "belief/true": (1, 5, 8),
        "belief/false": (2, 5, 11),
        "action/true": (1, 7, 10),
        "action/false": (2, 7, 13),
    }
    for number, row in enumerate(rows, 1):
        for name, (percept, question, answer) in columns.items():
            item = items[f"bigtom/{number}/{name}"]
            assert item.story.endswith(row[percept])
            assert (item.question, item.options[item.answer]) == (row[question], row[answer])
            assert item.distracted_story.startswith(f"{item.story} {row[14]}")
    assert Counter(item.answer for item in items.values()) == {0: 400, 1: 400}
    assert "believes" not in items["bigtom/1/belief/false"].story
    assert BigToM(split="all", state_belief=True).load()[0].story.startswith(rows[0][0])


def test_bigtom_is_split_by_template():
    train, test = BigToM(split="train").load(), BigToM(split="test").load()
    assert (len(train), len(test)) == (600, 200)
    assert not {item.story_id for item in train} & {item.story_id for item in test}
    refuse_shared(train, test, "bigtom")
    with pytest.raises(UserError, match="600 of the training questions"):
        refuse_shared(train, BigToM(split="all", state_belief=True).load(), "bigtom")


def test_a_users_copy_is_read_and_a_wrong_one_is_placed(real_data, tmp_path):
    copy = shutil.copytree(real_data / "socialiqa", tmp_path / "copy", copy_function=shutil.copyfile)
    assert SocialIQA(path=copy).load() == SocialIQA().load()
    (copy / "dev-labels.lst").write_text("1\n2\n")
    with pytest.raises(UserError, match="for each of the 1954 questions"):
        SocialIQA(path=copy).load()
    with pytest.raises(UserError, match=r"should be a folder that holds EA\.jsonl"):
        EmoBench(path=copy).load()
    with pytest.raises(UserError, match=r"dev\.jsonl, line 1, is not laid out as the set was published"):
        BigToM(path=copy / "dev.jsonl", split="all").load()
