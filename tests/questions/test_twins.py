"""Two options with one text are one choice."""

import asyncio

import pytest

from socialexp.errors import UserError
from socialexp.methods.social_r1.rewards import OutcomeReward
from socialexp.models.messages import Reply
from socialexp.questions.asking import Voting, choice_of
from socialexp.questions.item import Item
from socialexp.questions.sets.own import QuestionFile

ITEM = Item("q", "s", "Ann won.", "How does she feel?", ("proud", "tired", "proud", "tired"), 2)


@pytest.mark.parametrize(
    ("reply", "score"), [("A", 1), ("C", 1), ("proud", 1), ("B", 0), ("tired", 0), ("A or B", 0)]
)
def test_the_answers_twin_is_right_in_evaluation_and_in_training(reply, score):
    choice = choice_of(reply, False, ITEM.options, ITEM.answer, range(4))
    assert Voting().score(ITEM, [choice]) == score
    assert asyncio.run(OutcomeReward().score(ITEM, Reply(reply))) == score


def test_twins_do_not_split_a_vote():
    choices = [choice_of(reply, False, ("a", "b", "a"), 1, range(3)) for reply in "BBACC"]
    assert choices == [1, 1, 0, 0, 0]


def test_a_number_with_a_comma_is_not_split_into_two_options(tmp_path):
    (path := tmp_path / "q.csv").write_text('story,question,options,answer\ns,q,"[1,500, 2,500]",B')
    with pytest.raises(UserError, match="line 2: 1,500 would be split"):
        QuestionFile(path=path).load()
