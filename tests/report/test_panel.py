"""The table of runs that each played a panel, with scores worked out by hand."""

import pytest

import socialexp
from socialexp.report import grid
from socialexp.report.write import write_report
from tests.report.folders import panel_run


@pytest.fixture
def sweep(tmp_path):
    """The clone scores 5 with everyone. RL gains with the clone that it met, and loses with itself."""
    for seed in (0, 1):
        panel_run(
            tmp_path / f"runs/a{seed}", {"clone": 5, "held_out": 5, "self": 5}, seed=seed, method="cloning"
        )
        goals = {"clone": 8, "held_out": 6 + seed, "self": 3}
        panel_run(tmp_path / f"runs/b{seed}", goals, before=5, trained={"clone"}, seed=seed)
    return tmp_path / "runs"


def test_the_table_shows_each_partner_and_the_worst_beside_their_gains(sweep, tmp_path):
    table = write_report([sweep], tmp_path).table
    (block,) = grid.blocks(table)
    assert {title: entry.text.replace("*", "") for title, entry in block.rows["savoir"].items()} == {
        **{"Held out": "6.50", "Δ with held out": "+1.50", "Self": "3.00", "Δ with self": "-2.00"},
        **{
            "Clone": "8.00§",
            "Δ with clone": "+3.00",
            "Worst": "3.00",
            "Δ with worst": "-2.00",
            "Runs": "2 seeds",
        },
    }
    assert block.headings[0] == "Held out" and block.at("savoir", "Worst").detail.endswith("] self")
    assert block.at("cloning", "Clone").text == "5.00"
    by_seed = next(grid.seed_blocks(table))
    assert "held_out" in by_seed.title and [e.main for e in by_seed.rows["savoir"].values()] == [
        "+1.00",
        "+2.00",
    ]
    assert "**8.00**§" in (markdown := (tmp_path / "table.md").read_text(encoding="utf-8"))
    assert (
        "§ The row was trained against" in markdown
        and r"\textbf{8.00}\S{}" in (tmp_path / "table.tex").read_text()
    )


def test_python_has_the_same_figures_and_what_the_agent_learned(sweep):
    result = socialexp.load(sweep)
    lines = result.table().set_index(["row", "metric"]).loc["savoir"]
    shown = lines.loc[["goal_held_out", "goal_clone", "goal_worst"]]
    assert shown[["partner", "mean", "difference", "rl_gain", "trained_against"]].values.tolist() == [
        ["held_out", 6.5, 1.5, 1.5, False],
        ["clone", 8, 3, 3, True],
        ["self", 3, -2, -2, False],
    ]
    assert lines.loc["goal", ["partner", "mean"]].tolist() == ["clone", 8]
    metrics = result.select("savoir").metrics
    assert [metrics[name].mean for name in ("goal", "goal_self", "goal_worst")] == [8, 3, 3]
    assert result.by_seed().query("partner == 'held_out'")["difference"].tolist() == [1, 2]

    learned = result.behaviour().query("row == 'savoir' and partner == 'self'").set_index("measure")
    assert learned.loc["ended: no deal", ["before", "after", "change"]].tolist() == [0, 1, 1]
    assert learned.loc["repetition", ["before", "after", "change"]].tolist() == pytest.approx(
        [0.5, 0.3, -0.2]
    )
    assert lines.loc["measure/repetition_self", "rl_gain"] == pytest.approx(-0.2)
    assert result.frame().query("row == 'savoir' and partner == 'clone'")["measure/repetition"].max() == 0.9


def test_measures_of_one_name_are_pooled_only_if_they_are_the_same(tmp_path):
    panel_run(tmp_path / "0", {"self": 2}, seed=0)
    panel_run(tmp_path / "1", {"self": 6}, seed=1, definition="edited")
    found = socialexp.load(tmp_path).behaviour().set_index("measure")["after"]
    assert [found["repetition #1"], found["repetition #2"]] == pytest.approx([0.2, 0.6])
