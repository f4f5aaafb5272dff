"""What tables add for games: the people's row, points, episodes spent, and differences by seed."""

import csv
from dataclasses import asdict

import pytest
from rich.console import Console

from socialexp.errors import UserError
from socialexp.evaluation.statistics import summarise
from socialexp.io.files import load_json, write_json
from socialexp.pipeline.usage import Tally
from socialexp.report import costs, grid
from socialexp.report.formats import print_table
from socialexp.report.write import write_report
from tests.report.folders import episode, make_run


def played(goals):
    rows = [episode(index, goal) for index, goal in enumerate(goals)]
    for row, goal in zip(rows, goals, strict=True):
        row["metrics"] |= {"points": goal, "partner_points": 3, "agreed": float(goal > 0)}
        row["metrics"] |= {"pareto": float(goal > 4)} if goal else {}
    return rows


def stages(**played):
    figures = {name: {} if count is None else {"episodes_played": count} for name, count in played.items()}
    return [{"name": n, "key": n, "usage": {}, "seconds": 1, "figures": f} for n, f in figures.items()]


@pytest.fixture
def report(tmp_path):
    people = summarise(played([7, 7, 7, 8, 0, 8, 8, 8]))
    for seed in (0, 1):
        goals = [0, 2, 3, 4, 5, 6, 6, 6] * 6
        results = {"people": people, "stages": stages(cloning=None)}
        make_run(tmp_path / f"a{seed}", seed=seed, method="cloning", rows=played(goals), results=results)
        gained = [goal + 3 * seed + index % 8 % 3 - 1 + (not goal) for index, goal in enumerate(goals)]
        results = {"people": people, "stages": stages(episodes=100, credit=1000 + 200 * seed, rl=None)}
        make_run(tmp_path / f"b{seed}", seed=seed, rows=played(gained), results=results)
    return write_report([tmp_path], tmp_path / "out")


def test_people_are_a_last_row_in_every_format(report, tmp_path):
    console = Console(width=90, record=True)
    print_table(report.table, console)
    texts = [(tmp_path / "out" / name).read_text() for name in ("table.md", "table.tex", "report.html")]
    for text in (console.export_text(), *texts):
        assert all(words in text for words in (grid.PEOPLE, "6.62", "not a model", "Pareto optimal"))
    with (tmp_path / "out/table.csv").open(encoding="utf-8-sig") as file:
        lines = {(line["row"], line["metric"]): line for line in csv.DictReader(file)}
    assert (lines[grid.PEOPLE, "agreed"]["mean"], lines[grid.PEOPLE, "goal"]["difference"]) == ("0.875", "")
    assert float(lines["savoir", "goal"]["episodes_played"]) == 1200
    assert [row for row, _ in grid.lines(report.table.rows, grid.blocks(report.table))][-1] == grid.PEOPLE


def test_people_are_never_the_baseline(report, tmp_path):
    assert report.table.rows == ["cloning", "savoir"]
    with pytest.raises(UserError, match="names no row"):
        write_report([tmp_path], tmp_path / "out", baseline="people")


def test_people_have_no_interval_from_a_run_that_recorded_no_scales(tmp_path):
    people = summarise(played([7, 7, 7, 8, 0, 8, 8, 8]))
    stored = load_json(path := make_run(tmp_path / "a", results={"people": people}) / "results.json")
    del stored["scales"]
    write_json(path, stored)
    shown = write_report([tmp_path], tmp_path / "out").table.columns[0].people["goal"]
    assert (shown["mean"], shown["low"], shown["high"]) == (53 / 8, None, None)
    make_run(tmp_path / "b", seed=1, results={"people": people})
    assert write_report([tmp_path], tmp_path / "out").table.columns[0].people == people


def test_the_columns_of_a_game(report):
    (block,) = grid.blocks(report.table)
    clone = {title: entry.main for title, entry in block.rows["cloning"].items()}
    assert clone == {
        **{"Goal": "4.00", "Δ baseline": "baseline", "Points": "4.00", "Partner's points": "3.00"},
        **{"Agreed": "0.875", "Pareto optimal": "0.571", "Episodes": "0", "Runs": "2 seeds"},
    }
    assert block.at("savoir", "Episodes").main == "1,200"


def test_each_seed_has_its_own_difference(report, tmp_path):
    (block,) = grid.seed_blocks(report.table)
    shown = {title: (entry.main, entry.marked) for title, entry in block.rows["savoir"].items()}
    assert shown == {"Seed 0": ("+0.00", False), "Seed 1": ("+3.00", True)}
    assert "| bargain: Δ baseline by seed | Seed 0 | Seed 1 |" in (tmp_path / "out/table.md").read_text()
    assert "Seed 1" in report.page.read_text()


def test_tables_show_how_games_ended_and_the_turns_that_went_wrong(tmp_path, capsys):
    counts = {"planned": 4, "scored": 4, "failed": 0, "unparsed": 0, "forfeited": 1}
    counts |= {"invalid_moves": 7, "cut_off_turns": 0, "partner_invalid_moves": 0, "partner_cut_off_turns": 2}
    for seed, endings in enumerate([{"deal": 3, "forfeit": 1}, {"turn limit": 2, "deal": 1, "forfeit": 1}]):
        make_run(tmp_path / f"a{seed}", seed=seed, results={"counts": counts, "endings": endings})
    make_run(tmp_path / "b", method="uncounted")
    write_report([tmp_path], tmp_path).show()
    md, *others = ((tmp_path / name).read_text() for name in ("table.md", "table.tex", "report.html"))
    assert "| Deal | Forfeit | Turn limit | Invalid moves | Cut-off turns |" in md
    assert "| savoir | 50.0% (4 of 8) | 25.0% (2 of 8) | 25.0% (2 of 8) | 14 | 0 (partner 4) |\n\n" in md
    for text in (capsys.readouterr().out, *others):
        assert all(words in text for words in ("Invalid moves", "4 of 8", "partner 4", "2 forfeited"))
    with (tmp_path / "table.csv").open(encoding="utf-8-sig") as file:
        found = [(line["invalid_moves"], line["endings"]) for line in csv.DictReader(file)]
    assert found == [("14", "deal: 4; forfeit: 2; turn limit: 2"), ("", "")]


def test_rl_is_known_by_its_figures_and_not_by_its_name(tmp_path):
    usage = {"model": asdict(Tally(calls=5))}
    for name, figures in {"counting": {"episodes_played": 64}, "silent": {}}.items():
        stage = {
            "name": "ppo",
            "key": name,
            "usage": usage,
            "seconds": 1,
            "figures": {"on_policy": True} | figures,
        }
        make_run(tmp_path / name, method=name, results={"stages": [stage]})
    table = write_report([tmp_path], tmp_path / "out").table
    assert [row["Episodes"].main for row in grid.blocks(table)[0].rows.values()] == ["64", ""]
    assert list(costs.by_model("", table.runs).rows) == ["model in RL: Qwen/Qwen2.5-7B-Instruct"]


def test_runs_that_counted_nothing_show_nothing(tmp_path):
    make_run(tmp_path / "a", results={"stages": stages(rl=None)})
    make_run(tmp_path / "b", method="cloning")
    table = write_report([tmp_path], tmp_path / "out").table
    (block,) = grid.blocks(table)
    assert (
        "Episodes" not in block.headings
        and grid.PEOPLE not in block.rows
        and not any(grid.seed_blocks(table))
    )

    make_run(tmp_path / "c", method="episode_grpo", results={"stages": stages(rl=64)})
    (block,) = grid.blocks(write_report([tmp_path], tmp_path / "out").table)
    assert [row["Episodes"].main for row in block.rows.values()] == ["", "0", "64"]


def test_training_on_questions_gets_no_column_of_episodes(tmp_path):
    make_run(tmp_path / "a", method="social_r1", results={"stages": stages(rl=0)})
    table = write_report([tmp_path], tmp_path / "out").table
    (block,) = grid.blocks(table)
    assert "Episodes" not in block.headings and "Episodes" not in " ".join(grid.legend(table))
