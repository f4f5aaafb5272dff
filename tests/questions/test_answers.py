import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from socialexp.questions.answers import read_answer
from socialexp.questions.item import LETTERS

seeded = settings(derandomize=True, deadline=None, max_examples=150)
OPTIONS = ("A cup", "the red box", "the red box upstairs", "She feels proud.")
FIFTEEN = tuple(f"crate_{number}" for number in range(10, 25))


def letter(reply, options=OPTIONS):
    choice = read_answer(reply, options)
    return None if choice is None else LETTERS[choice]


@pytest.mark.parametrize(
    "reply",
    [
        *(
            "B",
            "b",
            "B.",
            "(b)",
            "[[B]]",
            "**B**",
            "`B`",
            "Ｂ",
            "B) the red box",
            "B: the red box",
            "Option B",
        ),
        *(
            "Answer: B",
            "answer:b",
            "**Answer:** B",
            "The answer is (B).",
            "Final answer\nB",
            "## Answer\n\n**B**",
        ),
        *(
            '{"answer": "B"}',
            "<answer>B</answer>",
            "<ANSWER> b </ANSWER>",
            "<answer>B",
            r"$\boxed{\text{B}}$",
        ),
        *("答案：B", "答案是B。", "我选B", "所以正确选项是B项"),
        *("the red box", "The Red Box.", "Answer: the red box", "She would look in the red box, surely."),
        "I think B fits best.",
        "A careful reader would pick B.",
        "Not A. It has to be B.",
        "A is wrong, and so I go with B",
        "Answer: A\nWait, that is wrong. Answer: B",
        "<answer>A</answer> No: <answer>B</answer>",
        "Option A is tempting, and so is C. The answer is B because D is odd.",
        "The answer is B. A wrong answer is C.",
        "Answer: B\n\nA. no\nB. yes\nC. no",
        "<think>The answer is A.</think>B",
        "The answer is A.</think>\n\nB",
        "<answer>B</answer> Option C was close.",
        "[THINK]Perhaps the answer is A. No.[/THINK]B",
        "Answer: B\nIf she had seen Tom, the answer would be A.",
        "B\nHad she seen Tom, the answer would be A.",
        "So the answer is B. The answer would be A if she had seen Tom.",
        "Answer: B (if she had seen Tom, she would know, so the answer would be A)",
        "The answer is B, but if she saw Tom, the answer is A.",
        "<answer>B</answer> For Tom, the answer would be A.",
        "Answer: B. Otherwise I would choose A.",
        "答案：B\n如果她看到了汤姆，答案就是A。",
        "If I had to guess, I would choose B.",
        "Option A is tempting. If she left, the answer would be B.",
        "One may think the answer is A. The correct answer would be B.",
        "Answer: A\nWait. If she left, the answer is B.",
        "Answer: A\nActually, the answer would be B.",
        "B\n\nExplanation: a cup was never there, unlike in C.",
        "答案：B\n解析：小明不应该选择A。",
        "答案：B\n不应选A",
        "Answer: B. A tempting answer is A, but she left.",
        "Answer: B\nI would not choose A. Nor would I choose C.",
    ],
)
def test_a_reply_that_chooses_b(reply):
    assert letter(reply) == "B"


@pytest.mark.parametrize(
    "reply",
    [
        *(
            "",
            " \n",
            "E",
            "Answer: E",
            "<answer></answer>",
            "Answer:",
            "Because.",
            "BAD",
            "I'd guess, e.g. so.",
        ),
        *(
            "A or B",
            "Answer: A, B",
            "<answer>A/B</answer>",
            "答案是A或B",
            "Both B and C fit.",
            "It is not B.",
        ),
        "A person could feel many things.",
        "The answer is a mystery.",
        "I cannot answer this.",
        "A. A cup\nB. the red box\nC. the red box upstairs",
        "<think>The answer is B",
        "<think>The answer is B.</think>",
        "Either a cup or the red box.",
        "Answer: B\n<answer>none of them</answer>",
    ],
)
def test_a_reply_that_chooses_nothing_or_several(reply):
    assert letter(reply) is None


@pytest.mark.parametrize(
    ("reply", "options", "expected"),
    [
        ("The answer is A because it fell.", OPTIONS, "A"),
        ("A cup", ("a jar", "A cup"), "B"),
        ("the red box upstairs", OPTIONS, "C"),
        ("I think it is in crate_24.", FIFTEEN, "O"),
        ("I do not know.", FIFTEEN, None),
        ("Answer: I", FIFTEEN, "I"),
        ("Answer: I am not sure", FIFTEEN, None),
        ("I. crate_18", FIFTEEN, "I"),
        ("No.", ("Yes", "No"), "B"),
        ("No idea at all", ("Yes", "No"), None),
        ("不是", ("是", "不是"), "B"),
        ("答案：是", ("是", "不是"), "A"),
        ("Answer: 12", ("1", "12", "120"), "B"),
        ("ok", ("fine", "ok", "ok"), "B"),
    ],
)
def test_words_are_not_letters_and_an_options_text_counts(reply, options, expected):
    assert letter(reply, options) == expected


@pytest.mark.parametrize(
    "reply", ["Answer: B\nShe was away when", "B. Wait, if", "She left. <answer>B</answer> Or"]
)
def test_a_reply_that_is_cut_off_has_given_no_answer(reply):
    assert (read_answer(reply, OPTIONS), read_answer(reply, OPTIONS, cut_off=True)) == (1, None)


def test_a_reply_that_repeats_itself_without_end_is_read():
    assert letter("The answer is not clear, a b. " * 3000 + "Answer: C") == "C"


PIECES = st.sampled_from(
    [
        *"ABCDEIab.()[]:*\n é答",
        "answer",
        " is ",
        " or ",
        "the red box",
        "<answer>",
        "</answer>",
        "\\boxed{",
        "}",
    ]
)
NOISE = st.lists(PIECES, max_size=20).map("".join)
FORMS = st.sampled_from(["Answer: {}", "<answer>{}</answer>", "The answer is **{}**.", "[[{}]]", "答案：{}"])


@seeded
@given(NOISE, NOISE, FORMS, st.integers(0, 14), st.booleans())
def test_the_last_explicit_answer_wins_over_anything_before_it(thought, prose, form, index, lower):
    answer = form.format(LETTERS[index].lower() if lower else LETTERS[index])
    assert read_answer(f"<think>{thought}</think>{prose}\n{answer}", FIFTEEN) == index


@seeded
@given(NOISE, NOISE)
def test_reasoning_never_changes_what_is_read(thought, reply):
    assert read_answer(f"<think>{thought}</think>{reply}", OPTIONS) == read_answer(reply, OPTIONS)
    assert read_answer(f"<think>{thought}", OPTIONS) is None


@seeded
@given(st.lists(st.text("abcdABCD", min_size=2, max_size=5), max_size=8))
def test_no_letter_is_taken_out_of_a_word(words):
    assert read_answer("Answer: " + " ".join(words), OPTIONS) is None


@seeded
@given(st.text() | NOISE, st.lists(st.text(min_size=1), min_size=2, max_size=5))
def test_any_reply_gives_one_of_the_options_or_none(reply, options):
    assert read_answer(reply, options) in (None, *range(len(options)))
