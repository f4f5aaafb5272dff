import csv
import re

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from socialexp.errors import UserError
from socialexp.report.formats import print_table
from socialexp.report.write import write_report
from tests.compose import build, run
from tests.report.folders import MARKUP, make_run


@pytest.fixture
def sweep(tmp_path):
    """A model's name and a failure's cause hold markup of every kind."""
    folder = tmp_path / "sweep"
    make_run(folder / "0", [1, 2, 3, 4, 5, 6, 7, 8] * 10, model="plain")
    make_run(folder / "1", [3, 4, 5, 7, 7, 8, 9, 9] * 10, model=f"={MARKUP}")
    make_run(folder / "2", model="broken", status="failed", error=f"It wrote\n\x1b[2J{MARKUP}")
    return folder


@pytest.fixture
def report(sweep):
    return write_report([sweep], sweep)


def test_markdown_renders_as_one_table_whose_names_are_text(sweep, report):
    tokens = MarkdownIt("commonmark").enable("table").parse((sweep / "table.md").read_text())
    inline = [token.children for token in tokens if token.type == "inline"]
    texts = ["".join(child.content for child in children) for children in inline]
    assert texts[:4] == ["bargain", "Goal", "Δ baseline", "Runs"]
    assert texts[8] == f"={MARKUP}" and texts[-1].endswith(MARKUP)
    assert re.fullmatch(r"\+2\.00\* \[\+\S+, \+\S+\]", texts[10])
    assert texts[12:16] == ["broken", "failed", "", "0 seeds (1 job failed)"]
    assert {child.type for children in inline for child in children} == {
        "text",
        "strong_open",
        "strong_close",
    }


def test_latex_has_every_special_character_escaped(sweep, report):
    text = (sweep / "table.tex").read_text()
    assert r"a\textbar{}b \& 50\% \$x\_1\$ \textbackslash{}input\{f\} {[}red{]}" in text
    assert "+2.00$^*$" in text and r"\input" not in text and "\x1b" not in text


def test_the_sheet_holds_numbers_as_numbers_and_no_formula(sweep, report):
    with (sweep / "table.csv").open(encoding="utf-8-sig", newline="") as file:
        plain, marked_up, broken = csv.DictReader(file)
    assert marked_up["row"] == f"'={MARKUP}"
    assert [float(marked_up[key]) for key in ("mean", "difference", "seeds")] == [6.5, 2, 1]
    assert float(plain["low"]) < 4.5 < float(plain["high"])
    assert (broken["mean"], broken["failed_jobs"]) == ("", "1")


def test_the_terminal_gets_no_markup_or_control_code(report, capsys):
    report.show()
    printed = capsys.readouterr().out
    assert "[red]z[/red]" in printed and "+2.00*" in printed and "\x1b" not in printed


def test_every_format_names_the_best_row_and_says_whether_it_leads(tmp_path, capsys):
    for method, goals in {"cloning": [4, 6, 5, 7] * 20, "savoir": [6, 8, 7, 9] * 20}.items():
        make_run(tmp_path / method, goals, method=method)
    write_report([tmp_path], tmp_path).show()
    texts = [(tmp_path / name).read_text() for name in ("table.md", "table.tex", "report.html")]
    for text in (capsys.readouterr().out, *texts):
        assert "Best goal on bargain: savoir. It leads the second, cloning, by +2.00" in text
    assert "| savoir | **7.50** " in texts[0] and "| cloning | 5.50 " in texts[0]
    with (tmp_path / "table.csv").open(encoding="utf-8-sig") as file:
        line = next(csv.DictReader(file))
    assert [line[key] for key in ("best", "second", "lead", "leads")] == ["savoir", "cloning", "2.0", "True"]


def test_a_narrow_terminal_gets_the_table_in_parts_with_no_interval_broken(tmp_path, capsys):
    for method, goals in {"cloning": [4, 6, 5, 7], "savoir": [5, 8, 5, 8]}.items():
        make_run(tmp_path / method, goals, method=method)
    print_table(write_report([tmp_path], tmp_path).table, Console(width=40))
    printed = capsys.readouterr().out
    assert len(re.findall(r"\[\S+, \S+\]", printed)) == 4 and printed.count("bargain") == 3


def test_task_report_compares_any_folders_with_a_chosen_baseline(tmp_path):
    first = make_run(tmp_path / "runs" / "a", [4, 6, 5, 7], method="cloning")
    second = make_run(tmp_path / "b", [5, 8, 5, 8])
    folders = f"report.folders=['{first.parent}','{second}','{first}']"
    out = run(tmp_path, "task=report", folders, "report.baseline=savoir", "report.names={cloning:Clone}")
    assert re.search(r"\| Clone \| 5\.50 .* \| -1\.00 .*\| 1 seed", (out / "table.md").read_text())
    assert {"report.html", "table.tex", "table.csv"} <= {path.name for path in out.iterdir()}
    # The report's own folder is no run.
    assert write_report([tmp_path], tmp_path / "all").table.rows == ["savoir", "cloning"]
    with pytest.raises(UserError, match="needs folders"):
        build("task=report").check()
