import json
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from socialexp.errors import UserError
from socialexp.questions.item import LETTERS
from socialexp.questions.sets.columns import Columns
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
        "story,question,options,answer\nZoë 有 pens.,How many?,['None' '007' \"1.10\"],B",
        'story,question,options,answer\nZoë 有 pens.,How many?,"[""None"", ""007"", 1.10]",B',
        "故事,问题,选项,答案\nZoë 有 pens.,How many?,（A）None，（B）007；（C）1.10,（B）",
        "故事,问题,选项Ａ,选项 B,选项C,答案\nZoë 有 pens.,How many?,None,007,1.10,Ｂ",
        "Story,Question,ChoiceA,ChoiceB,ChoiceC,CorrectAnswer\nZoe\u0308 有 pens.,How many?,None,007,1.10,B",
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
        ("q.json", '[\n\n {"story": "s"}]', "line 3, entry 1: there is no column `question`"),
        ("q.json", '{"A": 1}\n{"A": 2}', r"line 2: not JSON .* should end in \.jsonl"),
        ("q.jsonl", '{"answer": "A", "answer": "B"}', "line 1: answer is there twice"),
        ("q.jsonl", '{"answer": "A", "Answer": "B"}', "line 1: two keys are called 'answer'"),
        ("q.json", "{}", "expected a JSON object"),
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


def test_json_numbers_stay_as_typed_and_an_id_may_be_zero(tmp_path):
    line = '{"id": 0, "story": "s", "question": "q", "options": [1.1, 1.10, 1e3], "answer": 1.10}'
    (tmp_path / "q.jsonl").write_text(line)
    (item,) = QuestionFile(path=tmp_path / "q.jsonl").load()
    assert (item.id, item.options, item.answer) == ("0", ("1.1", "1.10", "1e3"), 1)


@pytest.mark.parametrize("answer", ["cafe\u0301 noir", "Café\xa0noir", "b. CAFÉ NOIR", "B。"])
def test_an_answer_may_differ_from_its_option_in_what_nobody_sees(answer):
    assert answer_index(answer, ["thé", "café noir"]) == 1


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


@seeded
@given(st.lists(st.text("xé红 ,'\"\\\n[]", min_size=1).map(str.strip).filter(bool), min_size=2, max_size=4))
def test_a_list_in_one_cell_reads_back_whichever_program_wrote_it(options):
    for cell in (json.dumps(options), str(options), "[" + "\n ".join(map(repr, options)) + "]"):
        assert Columns().read_options({"options": cell}) == tuple(options)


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
