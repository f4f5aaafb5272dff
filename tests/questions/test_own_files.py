import json
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from socialexp.core.errors import UserError
from socialexp.questions.item import LETTERS
from socialexp.questions.sets.options import answer_index, split_lettered, without_letters
from socialexp.questions.sets.own import QuestionFile

seeded = settings(
    derandomize=True,
    deadline=None,
    max_examples=80,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
ASKED = {"story": "Zoë 有 pens.", "question": "How many?"}
OPTIONS = ["None", "007", "1.10"]
READ = [(*ASKED.values(), tuple(OPTIONS), 1)]
HEADER = "story,question,A,B,C,answer\n"


@pytest.fixture
def read(tmp_path):
    def saved(name, text=None):
        if text is not None:
            (tmp_path / name).write_text(text, encoding="utf-8")
        return [(i.story, i.question, i.options, i.answer) for i in QuestionFile(path=tmp_path / name).load()]

    return saved


def test_the_example_file():
    items = QuestionFile(path=Path(__file__).parents[2] / "examples" / "questions.csv").load()
    assert [item.options[item.answer] for item in items] == ["In the fridge", "1", "To spare her feelings"]
    assert [item.categories["category"] for item in items] == ["belief", "knowledge", "intention"]
    assert items[0].story_id == items[1].story_id != items[2].story_id


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "Zoë 有 pens.,How many?,None,007,1.10,B",
        HEADER + "Zoë 有 pens.,How many?,None,007,1.10,007",
        HEADER + "Zoë 有 pens.,How many?,A. None,B) 007,(C) 1.10,(b)",
        "Pilot\n\nContext;Question;Option A;Option B;Option C;Option D;Correct answer\n"
        "Zoë 有 pens.;How many?;None;007;1.10;;B. 007",
        "story,question,options,answer\nZoë 有 pens.,How many?,\"['None', '007', '1.10']\",b",
        "story,question,choices,answer\nZoë 有 pens.,How many?,A. None B. 007 C. 1.10,b",
    ],
)
def test_cells_that_look_like_numbers_or_missing_values_stay_text(read, text):
    assert read("q.csv", text) == READ


@pytest.mark.parametrize(
    "options",
    [
        {"options": OPTIONS},
        {"choices": {"text": OPTIONS, "label": ["A", "B", "C"]}},
        {"options": dict(zip("ABC", OPTIONS, strict=True))},
        dict(zip("ABCD", [*OPTIONS, None], strict=True)),
    ],
)
def test_json_and_parquet_read_alike(read, tmp_path, options):
    record = {**ASKED, **options, "answer": "B"}
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([record]), tmp_path / "q[1].parquet")
    assert read("q.jsonl", f"\ufeff\r\n{json.dumps(record)}\r\n\r\n") == READ
    assert read("q.json", json.dumps([record])) == READ
    assert read("q[1].parquet") == READ


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("q.csv", HEADER, "holds no questions"),
        ("q.csv", HEADER + "s,q,x,y,,C", "line 2: the answer 'C' is neither a letter from A to B nor"),
        ("q.csv", HEADER + "s,q,x,y,z,2", "line 2: the answer '2' is neither"),
        ("q.csv", HEADER + "s,q,x,y,z,", "line 2: the answer '' is neither"),
        ("q.csv", HEADER + "s,q,B,A,z,A", "line 2: the answer 'A' could be option A or B"),
        ("q.csv", HEADER + "s,q,x,,z,A", "line 2: option B is empty"),
        ("q.csv", HEADER + "s,q,x,,,A", "line 2: a question needs 2 to 26 options"),
        ("q.csv", HEADER + "s,,x,y,z,A", "line 2: the question is empty"),
        ("q.csv", HEADER + "s,q,x,y,z,A\n,r,x,y,z,A", "line 3: the story is empty"),
        ("q.csv", "tale,question,A,B,answer\ns,q,x,y,A", r"no column `story` .*benchmark\.columns\.story"),
        (
            "q.csv",
            "story,question,options,answer\ns,q," + "[" * 50_000 + ",A",
            "line 2: the options should be",
        ),
        (
            "q.csv",
            "story,question,options,answer\ns,q," + "[" * 200_000 + ",A",
            "limit of 100,000 characters",
        ),
        ("q.jsonl", '{"story": ["s"], "question": "q"}', "line 1: story should be text"),
        ("q.jsonl", "\n" + "[" * 100_000, "line 2: nested too deeply"),
        ("q.json", "{}", "should hold a list"),
        ("q.parquet", "not Parquet", "as Parquet"),
        ("q.xlsx", "", "Save a spreadsheet as CSV"),
        ("absent.csv", None, "No such file"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_faulty_file_is_refused_with_its_place_and_cause(read, name, text, message):
    with pytest.raises(UserError, match=message) as refusal:
        read(name, text)
    assert name in str(refusal.value)


WORDS = st.lists(
    st.text("xyzé红 '", min_size=1).map(str.strip).filter(bool), min_size=2, max_size=26, unique=True
)


@seeded
@given(WORDS, st.sampled_from(["{}. ", "({}) ", "{}：", "{})"]), st.sampled_from([" ", ", ", "\n"]))
def test_lettered_options_read_back(options, mark, between):
    lettered = [mark.format(letter) + option for letter, option in zip(LETTERS, options, strict=False)]
    assert split_lettered(between.join(lettered)) == without_letters(lettered) == tuple(options)
    for index, option in enumerate(lettered):
        assert answer_index(option, options) == index


VALUES = st.recursive(
    st.none() | st.integers(0, 2) | st.floats() | st.sampled_from(["", "A", "x", "['x', 'y']", "A. x B. y"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["A", "B", "text"]), inner),
    max_leaves=4,
)


@seeded
@given(st.dictionaries(st.sampled_from(["story", "options", "A", "B", "answer", "id", "category"]), VALUES))
def test_any_record_gives_a_question_or_a_message(read, changes):
    try:
        ((_, _, options, answer),) = read(
            "q.jsonl", json.dumps(ASKED | {"A": "x", "B": "y", "answer": "A"} | changes)
        )
    except UserError as error:
        assert "q.jsonl, line 1" in str(error)
    else:
        assert all(options)
        assert 0 <= answer < len(options)
