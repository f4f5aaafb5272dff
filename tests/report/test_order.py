"""Which rows cannot be told apart, and their scores against the episodes that they took."""

import pytest

from socialexp.evaluation.statistics import summarise
from socialexp.report import charts, grid
from socialexp.report.write import write_report
from tests.report.folders import episode, make_run


def stage(name, played=None, **scores):
    """Each of `scores` is a validation, as at_STEP=score."""
    figures = {"episodes_played": played} if played else {}
    if scores:
        figures["validation"] = [{"step": int(at[3:]), "score": score} for at, score in scores.items()]
    return {"name": name, "key": name, "usage": {}, "seconds": 1, "figures": figures}


@pytest.fixture
def report(tmp_path):
    """The two trained rows are 3 points above the clone, and differ by noise."""
    for seed in (0, 1):
        rounds = [stage("episodes", 300), stage("rl", at_0=4, at_5=5), stage("episodes", 100 + 200 * seed)]
        rows = {
            "cloning": ([3, 5] * 40, [stage("cloning")]),
            "episode_grpo": ([6, 6, 8, 8] * 20, [stage("rl", 600, at_0=4, at_1=5 + seed, at_3=7)]),
            "savoir": ([8, 8, 6, 6.4] * 20, [*rounds, stage("rl", at_0=5, at_9=6)]),
        }
        for method, (goals, stages) in rows.items():
            results, files = {"stages": stages}, {}
            if method != "cloning":
                files["before/episodes.jsonl"] = [episode(*pair) for pair in enumerate(rows["cloning"][0])]
                results["before"] = {"metrics": summarise(files["before/episodes.jsonl"])}
            make_run(
                tmp_path / f"{method}{seed}", goals, seed=seed, method=method, results=results, files=files
            )
    return write_report([tmp_path], tmp_path / "out")


def test_the_order_says_which_rows_cannot_be_told_apart(report, tmp_path):
    (order,) = grid.order_blocks(report.table)
    assert {row: (entries["Goal"].main, entries["Goal"].detail) for row, entries in order.rows.items()} == {
        "savoir": ("1", "tied with 2"),
        "episode_grpo": ("2", "tied with 1"),
        "cloning": ("3", ""),
    }
    for name in ("table.md", "table.tex", "report.html"):
        assert "tied with 2" in (tmp_path / "out" / name).read_text()


def test_every_row_is_drawn_against_the_episodes_that_it_had_used(report):
    tested, validated = (
        {line.name: line.points for line in c.lines} for c in charts.by_episodes(report.table)
    )
    assert tested == {
        "cloning": [(0, 4)],
        "episode_grpo": [(0, 4), (600, 7)],
        "savoir": [(0, 4), (500, pytest.approx(7.1))],
    }
    assert validated == {
        "episode_grpo": [(0, 4), (200, 5.5), (600, 7)],
        "savoir": [(0, 4), (300, 5), (500, 6)],
    }
    assert report.page.read_text().count('data-unit="episodes"') == 2
