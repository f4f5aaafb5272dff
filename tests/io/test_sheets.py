import csv

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from socialexp.errors import UserError
from socialexp.io import sheets
from socialexp.io.sheets import read_sheet, read_table, write_sheet

seeded = settings(
    derandomize=True,
    deadline=None,
    max_examples=80,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
ROWS = [{"full_name": "Zoë, 小红", "note": "NA"}, {"full_name": "007", "note": 'a "b"; c\nd'}]


@pytest.fixture
def read(tmp_path):
    def saved(content):
        path = tmp_path / "sheet.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_sheet(path, lambda names: "full_name" in names, "`full_name`")

    return saved


def sheet(between=",", header="full_name|note", before="", after="", gap=""):
    lines = [header, '"Zoë, 小红"|NA', '007|"a ""b""; c\nd"']
    return "".join(f"{before}{line}{after}\n{gap}".replace("|", between) for line in lines)


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (sheet(), [2, 3]),
        ("\ufeff" + sheet().replace("\n", "\r\n"), [2, 3]),
        (sheet().replace("\n", "\r"), [2, 3]),
        (sheet(";"), [2, 3]),
        (sheet("\t"), [2, 3]),
        (sheet(", "), [2, 3]),
        ("sep=;\n" + sheet(";"), [3, 4]),
        (sheet(header=" Full Name |NOTE"), [2, 3]),
        (sheet(before="|", after="||"), [2, 3]),
        (sheet(gap="\n|\n"), [4, 7]),
        ('"Pilot" questions, spring; draft\n\n' + sheet(";"), [4, 5]),
    ],
)
def test_a_sheet_as_people_save_it_reads_like_the_clean_one(read, text, lines):
    assert read(text) == list(zip(lines, ROWS, strict=True))


def test_a_short_row_ends_in_empty_cells(read):
    assert read("full_name,note\nMo") == [(2, {"full_name": "Mo", "note": ""})]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,note\nMo,x", "no header row with `full_name`. It starts with 'name,note'"),
        ("full_name,note,Note\n", "line 1: two columns are called 'note'"),
        ("full_name,note\n\nMo,yes, surely", "line 3: 3 cells under 2 headings"),
        ('full_name,note\nMo,"open\nIda,x\n', "line 2: not CSV"),
        ("full_name\nZoë".encode("cp1252"), "line 2: this is not UTF-8"),
        ("full_name" + "," * 20_000, "line 1: over the limit of 20,000 columns"),
    ],
    ids=lambda value: value[:20],
)
def test_an_ambiguous_sheet_is_refused_with_its_place(read, content, message):
    with pytest.raises(UserError, match=f"sheet.csv.*{message}"):
        read(content)


def test_a_sheet_past_the_size_limit_is_refused_unread(tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(sheets.MAX_BYTES + 1)
    with pytest.raises(UserError, match="over the limit of 512 MiB"):
        read_sheet(tmp_path / "big.csv", bool, "anything")


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    write_sheet(tmp_path / "out.csv", "abcdef", [["=1+1", " @x", "-2", -2, None, "'tis"]])
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file))[1] == ["'=1+1", "' @x", "'-2", "-2", "", "'tis"]


@seeded
@given(st.lists(st.text("a1é红 ,;\t\n\"'=+-@", max_size=8).map(str.strip), min_size=2, max_size=2))
def test_what_is_written_reads_back(read, tmp_path, cells):
    write_sheet(tmp_path / "out.csv", ["full_name", "x", "y"], [["Mo", *cells]])
    assert read((tmp_path / "out.csv").read_bytes()) == [
        (2, {"full_name": "Mo", "x": cells[0], "y": cells[1]})
    ]


@seeded
@given(st.lists(st.sampled_from(["full_name", "x", ",", ";", "\t", '"', "\n", "\r", "\0", " "])))
def test_any_text_gives_rows_or_a_message(read, pieces):
    try:
        rows = read("".join(pieces))
    except UserError as error:
        assert "sheet.csv" in str(error)
    else:
        assert all("full_name" in row for _, row in rows)


def test_a_table_has_the_columns_and_types_that_were_asked_for(tmp_path):
    text = (
        "\ufeffStock\r\nNote;Item;Asking Price;Weight\r\n;007;20,00;1.5\r\n;;;\r\nold;lamp;-3.0E+00;2e3\r\n"
    )
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert read_table(tmp_path / "t.csv", item=str, asking_price=int, weight=float) == [
        {"item": "007", "asking_price": 20, "weight": 1.5},
        {"item": "lamp", "asking_price": -3, "weight": 2000.0},
    ]


@pytest.mark.parametrize(
    ("text", "kind", "problem"),
    [
        *((f"item;price\na;{cell}", int, "line 2: price is '") for cell in ("$20", "1,200", "1.000", "2.5")),
        *((f"item;price\na;{cell}", float, "line 2: price is '") for cell in ("nan", "1e999", "1,5", "5%")),
        ("item;price\na;1\nb", int, "line 3: price is empty"),
        ("item;price\na;1\nb;2\nTotal;3", int, "line 4: this row is the sum"),
        ("item;cost\na;1", int, "no header row with the columns item, price"),
        ("item;price\n", int, "no rows"),
        ("item;price\na;false", bool, "str, int or float"),
    ],
)
def test_a_table_refuses_what_it_would_have_to_guess(tmp_path, text, kind, problem):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(UserError, match=problem):
        read_table(tmp_path / "t.csv", item=str, price=kind)
