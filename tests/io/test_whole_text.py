"""No text in a user's YAML is cut short in silence, and entries may stand under their ids."""

import json

import pytest
import yaml

from socialexp.errors import UserError
from socialexp.io.entries import placed_records


@pytest.fixture
def read(tmp_path):
    def saved(text, name="f.yaml"):
        (tmp_path / name).write_bytes(text.encode())
        return [record for _, record in placed_records(tmp_path / name)]

    return saved


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("goals:\n- Get room #4 for 300.\n- y", "line 2: .*'#4 for 300.' for a comment.*only 'Get room'"),
        ("id: a\r\nscenario: Post it with #1 today\r\n", "line 2: .*#1"),
        ("id: a\nname: Room #4", "line 2: .*#4"),
        ("secret: #1 fan of their rivals\nname: Bo", "line 1: .*#1 fan"),
        ("goals:\n- x\n- #1 is the price", "line 3: .*#1 is"),
        ("scenario: They argue about room\n  #4 and who pays\nid: a", "line 2: .*#4 and"),
        ("id: a\ngoals: [Sell it for $1,800]", r"line 2: .*'Sell it for \$1' and '800'"),
        ("- {name: Ann, secret: She is broke, and hides it}", "line 1: .*'She is broke' and 'and hides it'"),
        ("goals:\n- !urgent Sell it", "line 2: .*drops !urgent"),
        ("id: a\ntext: Ask for the # of seats", "line 2: .*only 'Ask for the'"),
        ("id: a\ntext: friends #close", "line 2: .*#close"),
        ("id: a\ntext: [Sell it, but keep the lamp]", "line 2: .*'Sell it' and 'but keep the lamp'"),
        ("id: a\ntext: &co is hiring", "line 2: .*drops &co"),
    ],
)
def test_a_text_that_yaml_would_cut_is_refused_with_its_line(read, text, message):
    with pytest.raises(UserError, match=rf"f\.yaml, {message}.*quotation marks"):
        read(text)


def test_quoted_texts_and_plain_comments_pass_in_silence(read, capsys):
    text = """\
#1 is a comment
a: "Get room #4 for $1,800" #2
b: Learn C# now.  # 2 spaces
c: ["$1,800", Sell it, Buy it]
d: |
  Room #4
e: # a list
- &same x
- *same
f: !!str [1,200]
g: 20 # turns
"""
    texts = {"a": "Get room #4 for $1,800", "b": "Learn C# now.", "d": "Room #4\n", "g": "20"}
    assert read(text) == [texts | {"c": ["$1,800", "Sell it", "Buy it"], "e": ["x", "x"], "f": ["1", "200"]}]
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(("name", "write"), [("f.json", json.dumps), ("f.yaml", yaml.safe_dump)])
def test_entries_may_stand_under_their_ids(read, name, write):
    entries = {"a": {"text": "x: {1}"}, "b": {"id": "own", "text": "y"}}
    assert read(write(entries), name) == [{"id": "a", "text": "x: {1}"}, {"id": "own", "text": "y"}]


def test_an_id_that_is_there_twice_is_refused(read):
    with pytest.raises(UserError, match="line 3: a is there twice"):
        read('{\n"a": {"x": 1},\n"a": {"x": 2}}', "f.json")
