import pytest

from socialexp.errors import UserError
from socialexp.report import grid
from socialexp.report.papers import catalogue
from socialexp.report.runs import find_runs
from socialexp.report.table import build_table
from tests.compose import command
from tests.report.folders import episode, make_run

GPT = {"partner": "gpt-4o", "judge": "gpt-4o-2024-08-06"}


@pytest.fixture
def table_of(tmp_path):
    def build(*runs, baseline=None):
        for index, run in enumerate(runs):
            make_run(tmp_path / str(index), **run)
        return build_table(find_runs([tmp_path]), baseline)

    return build


def shown(table, heading, column=0):
    block = grid.blocks(table)[column]
    return [block.at(row, heading) for row in table.rows] if heading in block.headings else None


@pytest.mark.parametrize(
    ("runs", "names"),
    [
        ([{"variant": "savoir/shapley_only"}, {"variant": "savoir/full"}], ["shapley_only", "full"]),
        ([{"variant": "savoir/full"}, {"variant": "sotopia_rl/full"}], ["savoir/full", "sotopia_rl/full"]),
        ([{"method": "none", "data": None}, {"method": "lhrl_vgr", "policy": "tsr"}], ["none", "lhrl_vgr"]),
        ([{"model": "small"}, {"model": "large"}], ["small", "large"]),
        (
            [{"overrides": ["method.group_size=4", f"method.grpo.kl={kl}"]} for kl in (0, 0.1)],
            ["grpo.kl=0", "grpo.kl=0.1"],
        ),
        (
            [{"method": "none"}, {"overrides": [f"method.{key}=1" for key in "abcd"]}],
            ["none", "savoir, a=1, 3 more changes"],
        ),
        (
            [{"model": f"/scratch/study/{name}/model"} for name in "ab"] + [{"model": "Qwen/Qwen3-4B"}],
            ["a/model", "b/model", "Qwen/Qwen3-4B"],
        ),
        (
            [{"overrides": [f"data.path='/scratch/study/{name}.csv'"]} for name in "ab"],
            ["data.path=a.csv", "data.path=b.csv"],
        ),
        (
            [{"overrides": [f"method.{key}={n}" for key in "abcde"]} for n in (1, 2)],
            ["a=1, 4 more changes", "a=2, 4 more changes"],
        ),
        (
            [{"overrides": [f"data.source.{key}={n}"]} for key in ("patience", "price.low") for n in (1, 5)],
            [f"data.source.{key}={n}" for key in ("patience", "price.low") for n in (1, 5)],
        ),
        (
            [{"seed": seed, "results": {"code": code}} for seed, code in enumerate(("", "0123456789ab"))],
            ["code=released", "code=0123456789ab"],
        ),
        (
            [{}, {"overrides": ["credit=uniform"], "results": {"code": "loss@01234567"}}],
            ["savoir", "credit=uniform, code=loss@01234567"],
        ),
        ([{}, {"overrides": ["credit=uniform"]}], ["savoir", "credit=uniform"]),
        (
            [{}, {"seed": 1, "overrides": ["trainer=zero3", "judge.concurrency=4", "analyses=all"]}],
            ["savoir"],
        ),
        (
            [{"seed": seed, "config": {"method": {"samples": n}}} for seed, n in enumerate((8, 16))],
            ["group_size=8", "group_size=16"],
        ),
    ],
)
def test_rows_are_named_by_what_differs(table_of, runs, names):
    assert table_of(*runs).rows == names


def test_a_cell_pools_seeds_and_counts_failures_without_scoring_them(table_of):
    table = table_of({"goals": [4, 6, 8, None]}, {"goals": [2, 4, 6, 5], "seed": 1})
    assert shown(table, "Goal")[0].main == "5.00"
    assert shown(table, "Runs") == [grid.Entry("2 seeds", "1/8 failed", alarming=True)]


@pytest.mark.parametrize(
    ("one", "other", "names"),
    [
        ({}, {"protocol": {"judge": "o1"}}, ["judge=rules", "judge=o1"]),
        ({}, {"protocol": {"partner": "self"}}, ["partner=rules", "partner=self"]),
        ({}, {"protocol": {"max_turns": 8}}, ["max_turns=20", "max_turns=8"]),
        ({}, {"protocol": {"limit": 4, "tasks": "f" * 12}}, ["limit=null", "limit=4"]),
        ({}, {"protocol": {"tasks": "f" * 12}}, ["tasks=0123456789ab", "tasks=ffffffffffff"]),
        (
            {"protocol": {"rules": "a" * 12}},
            {"protocol": {"rules": "b" * 12}},
            ["rules=" + c * 12 for c in "ab"],
        ),
        (
            {"config": {"benchmark": {"source": {"price": 1, "path": "a"}}}, "protocol": {"tasks": "a" * 12}},
            {"config": {"benchmark": {"source": {"price": 2, "path": "b"}}}},
            ["source.price=1", "source.price=2"],
        ),
        (
            {"config": {"judge": {"scoring": "json", "device": "cpu"}}},
            {"config": {"judge": {"scoring": "probabilities", "device": "cuda"}}},
            ["judge.scoring=json", "judge.scoring=probabilities"],
        ),
    ],
)
def test_other_judges_partners_and_protocols_are_neither_pooled_nor_subtracted(table_of, one, other, names):
    table = table_of(one, other | {"seed": 1}, other | {"method": "none"}, baseline="none")
    assert [column.name for column in table.columns] == [f"bargain ({name})" for name in names]
    assert [len(cell.runs) for _, _, cell in table.cells()] == [1, 1, 1]
    assert [bool(column.cells["savoir"].differences) for column in table.columns] == [False, True]


def test_a_copy_counts_once_and_other_scores_under_its_seed_get_a_row(table_of):
    table = table_of({}, {}, {"goals": [0, 0, 0, 1]})
    assert table.rows == ["savoir", "repeat=2"]
    assert [entry.main for entry in shown(table, "Goal")] == ["5.50", "0.25"]
    assert [entry.main for entry in shown(table, "Runs")] == ["1 seed"] * 2


@pytest.mark.parametrize(("seed", "rows"), [(1, 1), (0, 2)])
def test_an_address_sets_rows_apart_only_if_one_seed_has_two_results(table_of, seed, rows):
    def at(port):
        url = f"http://localhost:{port}/v1"
        return {"overrides": [f"model.base_url={url}"], "config": {"model": {"base_url": url}}}

    table = table_of(at(1), at(2) | {"goals": [1, 2, 3, 4], "seed": seed})
    assert len(table.rows) == rows and len(table.runs) == 2
    assert rows == 1 or table.rows[1] == "model.base_url=http://localhost:2/v1"


def test_rows_can_be_renamed(tmp_path, table_of):
    table_of({"method": "cloning"}, {}, {"overrides": ["method.grpo.kl=0"]})
    runs = find_runs([tmp_path])
    assert build_table(runs, None, {"cloning": "Clone"}).rows == ["Clone", "savoir", "savoir, grpo.kl=0"]
    table = build_table(runs, "Ours", ["Clone", "Ours", "No KL"])
    assert (table.rows, table.baseline) == (["Clone", "Ours", "No KL"], "Ours")
    for names, error in [(["A"], "all 3 rows"), ({"x": "A"}, "x names no row"), (["A"] * 3, "the same name")]:
        with pytest.raises(UserError, match=error):
            build_table(runs, None, names)


BASE = [2, 2, 4, 4, 6, 6, 5, 3] * 10
NOISE = [3, 3, -2, -2, 3, 3, -3, -3] * 10


@pytest.mark.parametrize(
    ("gains", "verdict"),
    [
        ([[0] * 80, [2] * 80, [0, 1] * 40], "1. It leads the second, 2, by +1.50 [+"),
        ([[0] * 80, NOISE], "1. It does not clearly lead the second, 0: +0.25 [-"),
        (
            [[1, 0] * 40, [1, 2] * 40, [3, 3, -2, -2, 3, 3, -3, -3] * 2 + [None] * 64],
            "does not clearly lead 2.",
        ),
    ],
)
def test_the_best_row_is_named_and_leads_only_if_it_beats_every_other(table_of, gains, verdict):
    rows = (
        [None if gain is None else base + gain for base, gain in zip(BASE, row, strict=True)] for row in gains
    )
    table = table_of(*({"method": str(i), "goals": goals} for i, goals in enumerate(rows)))
    [said] = grid.verdicts(table.columns)
    assert said.startswith("Best goal on bargain: 1.") and verdict in said
    assert [entry.best for entry in shown(table, "Goal")] == [row == "1" for row in table.rows]


def test_a_difference_is_marked_only_if_its_paired_interval_excludes_zero(table_of):
    base = [0, 0, 2, 2, 4, 4, 6, 6, 8, 8, 1, 1] * 5
    steady = [goal + gain for goal, gain in zip(base, [1, 1, 2, 1] * 15, strict=True)]
    erratic = [10, 10, 0, 0, 10, 10, 0, 0, 8, 8, 2, 2] * 5
    table = table_of(*({"method": str(i), "goals": goals} for i, goals in enumerate((base, steady, erratic))))
    differences = [(entry.main, entry.marked) for entry in shown(table, "Δ baseline")]
    assert differences == [("baseline", False), ("+1.25", True), ("+1.50", False)]
    # The pairing is what shows it: the two rows' own intervals overlap.
    first, second, _ = (cell.estimates["goal"] for _, _, cell in table.cells())
    assert second["low"] < first["high"]


def test_the_gain_by_rl_is_paired_with_the_runs_own_start(table_of):
    before = [episode(index, goal) for index, goal in enumerate((3, 4, 5, 6))]
    table = table_of({"results": {"before": {"counts": {}}}, "files": {"before/episodes.jsonl": before}})
    assert shown(table, "Δ by RL")[0].main == "+1.00"


def test_jobs_without_results_show_in_their_cells_with_their_causes(table_of):
    broken = {"status": "failed", "error": "Out of memory."}
    table = table_of({}, broken | {"seed": 1}, broken | {"method": "a"}, {"method": "b", "status": "stopped"})
    assert [entry.main for entry in shown(table, "Goal")] == ["5.50", "failed", "unfinished"]
    details = ["0/4 failed, 1 job failed", "1 job failed", "1 job unfinished"]
    assert [entry.detail for entry in shown(table, "Runs")] == details
    assert "savoir, seed 1, failed: Out of memory." in grid.caveats(table)


def test_a_note_names_its_rows_unless_all_have_it(table_of):
    table = table_of(
        {"results": {"notes": ["Both."]}}, {"method": "a", "results": {"notes": ["Both.", "One."]}}
    )
    assert grid.caveats(table) == ["Both.", "a: One."]


def test_a_note_about_one_seed_names_it(table_of):
    noted = [{"seed": seed, "results": {"notes": ["All.", f"Of {min(seed, 1)}."]}} for seed in range(3)]
    assert grid.caveats(table_of(*noted)) == ["All.", "savoir, seed 0: Of 0.", "savoir, seeds 1 and 2: Of 1."]


def test_stored_notes_on_a_few_failures_that_do_not_lean_are_dropped(table_of):
    lean = " They do not clearly lean toward long prompts: 1,204.5 characters on average, against 1,180.0."
    few, many = (f"In rl, {n} of 1,000 requests to train_judge failed, and gave no result." for n in (3, 300))
    assert grid.caveats(table_of({"results": {"notes": [few + lean, many + lean]}})) == [many]


def test_a_failed_job_with_another_judge_gets_a_column_of_its_own(table_of):
    table = table_of({}, {"status": "failed", "overrides": ["judge=api"]})
    assert [column.name for column in table.columns] == ["bargain", "bargain (judge=api)"]


def test_bad_folders_and_baselines_are_explained(tmp_path, table_of):
    with pytest.raises(UserError, match="There is no run in"):
        find_runs([tmp_path])
    with pytest.raises(UserError, match="is not a folder"):
        find_runs([tmp_path / "typo"])
    with pytest.raises(UserError, match=r"names no row\. The rows: savoir"):
        table_of({}, baseline="clone")
    (tmp_path / "0" / "episodes.jsonl").unlink()
    with pytest.raises(UserError, match=r"has no episodes\.jsonl"):
        table_of()


@pytest.mark.parametrize(
    ("run", "figure"),
    [
        ({}, "7.18"),
        ({"variant": "savoir/shapley_only"}, "6.96"),
        ({"variant": "savoir/sotopia_rl", "method": "sotopia_rl"}, "6.68"),
        ({"method": "sotopia_rl"}, "7.17"),
        ({"overrides": ["method.utterances=2000"]}, "6.23"),
        ({"benchmark": "sotopia"}, "8.42"),
        ({"protocol": GPT | {"partner": "self"}}, "7.93"),
        ({"method": "none", "model": "gpt-4o"}, "6.97"),
        ({"model": "smol"}, "7.18†"),
        ({"protocol": GPT | {"limit": 4}}, "7.18†"),
        ({"overrides": ["method.grpo.steps=2"]}, "7.18†"),
        ({"benchmark": "bargain"}, None),
        ({"benchmark": "scenarios"}, None),
        ({"protocol": GPT | {"judge": "gpt-4o-mini"}}, "7.18‡"),
        ({"protocol": GPT | {"partner": "gemini-3-pro"}}, None),
        ({"overrides": ["credit=uniform"]}, None),
        ({"method": "lhrl_vgr"}, None),
        ({"method": "sotopia_rl", "protocol": GPT | {"partner": "clone"}}, "7.81"),
        ({"method": "sotopia_rl", "protocol": GPT | {"partner": "models/cyclone"}}, None),
    ],
)
def test_a_papers_figure_stands_only_beside_its_method_benchmark_and_partner(table_of, run, figure):
    table = table_of({"benchmark": "sotopia_hard", "protocol": GPT} | run)
    column = shown(table, "Paper")
    assert (column and column[0].main) == figure
    assert shown(table, "Goal")[0].main == "5.50"
    legend = " ".join(grid.legend(table))
    assert ("arXiv" in legend, "†" in legend) == (figure is not None, "†" in str(figure))


@pytest.mark.parametrize(("headline", "figure"), [("mean", "0.727"), ("mean_of_6", None)])
def test_the_mean_of_eight_sets_does_not_stand_beside_a_mean_of_fewer(table_of, headline, figure):
    run = {"method": "social_r1", "model": "Qwen/Qwen3-8B", "data": "tombench_hard"}
    column = shown(
        table_of(
            run
            | {
                "benchmark": "social_r1_suite",
                "results": {"headline": headline, "protocol": {"benchmark": "social_r1_suite"}},
            }
        ),
        "Paper",
    )
    assert (column and column[0].main) == figure


def test_the_ablations_own_jobs_find_the_papers_figures(tmp_path):
    for job in command("experiment=savoir_ablation").jobs:
        described = job.description()
        roles = {role: job.config[role]["name"] for role in ("partner", "judge")}
        protocol = roles | {key: job.config["benchmark"][key] for key in ("limit", "seats", "max_turns")}
        folder = tmp_path / str(job.number)
        make_run(folder, overrides=job.overrides, protocol=protocol, config=job.config, **described["labels"])
    table = build_table(find_runs([tmp_path]))
    assert [entry.main for entry in shown(table, "Paper")] == ["6.68", "6.89", "6.96", "7.18"]


def test_every_figure_has_a_source_and_no_two_claim_one_place():
    known = catalogue()
    for key, section in {"source": "sources", "row": "rows", "setting": "settings"}.items():
        assert {figure[key] for figure in known["figures"]} == set(known[section])
    assert len({(figure["row"], figure["setting"]) for figure in known["figures"]}) == len(known["figures"])


def test_an_end_that_rounds_to_zero_stays_on_its_side_of_zero():
    entry = grid.change({"mean": -0.05, "low": -0.094, "high": -0.0001}, "accuracy")
    assert (entry.detail, entry.marked) == ("[-0.094, -0.000]", True)
