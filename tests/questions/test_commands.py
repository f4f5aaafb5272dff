"""The question benchmarks as a user runs them, against a loopback server."""

from pathlib import Path

from socialexp.io.files import load_json, load_jsonl, write_json
from socialexp.questions.traces import write_trace
from tests import compose

API = ("method=none", "model=api")
EXAMPLE = Path(__file__).parents[2] / "examples" / "questions.csv"


def test_a_users_own_file_is_scored(tmp_path, server):
    server.respond = lambda body: "I cannot tell." if "Wen" in str(body) else "Answer: B"
    folder = compose.run(tmp_path, *API, "benchmark=questions", f"benchmark.path='{EXAMPLE}'")
    results = load_json(folder / "results.json")
    assert results["counts"] == {"planned": 3, "scored": 3, "failed": 0, "unparsed": 1}
    assert [row["metrics"]["accuracy"] for row in load_jsonl(folder / "answers.jsonl")] == [1, 1, 0]
    assert set(results["breakdowns"]["category"]) == {"belief", "intention", "knowledge"}

    # A cached evaluation's intervals may have been worked out otherwise, so they are not passed on.
    (record,) = tmp_path.glob("cache/stages/evaluation-*/stage.json")
    stored = load_json(record)
    stored["figures"]["breakdowns"]["category"]["belief"]["accuracy"] |= {"low": 1, "high": 1}
    write_json(record, stored)
    compose.run(tmp_path, *API, "benchmark=questions", f"benchmark.path='{EXAMPLE}'")
    assert load_json(folder / "results.json")["breakdowns"] == results["breakdowns"]


def test_the_suite_scores_the_sets_at_hand_by_their_own_rules(tmp_path, server, real_data):
    server.respond = lambda body: write_trace(["Option A?", "x", "y", "z"], "B")
    hard = f"benchmark.sets.tombench_hard.path='{EXAMPLE}'"
    suite = ("benchmark=social_r1_suite", "benchmark.limit=2", "policy=four_stage")
    folder = compose.run(tmp_path, *API, *suite, hard)
    results = load_json(folder / "results.json")
    assert (results["headline"], results["missing"]) == ("mean_of_6", ["simpletom", "tactfultom"])
    assert results["counts"] == {"planned": 12, "scored": 12, "failed": 0, "unparsed": 0}
    rules = {name: (one["votes"], one["scoring"]) for name, one in results["protocol"]["sets"].items()}
    assert (rules["tombench"], rules["motivebench"]) == ((5, "majority"), (6, "mean"))
    assert results["analyses"]["hitom option_mentions"]["cues"]["mean"] == 1


def test_a_set_in_the_suite_is_the_benchmark_of_that_name():
    for name, benchmark in compose.build(*API, "benchmark=social_r1_suite").benchmark.sets.items():
        alone = compose.build(*API, f"benchmark={name}").benchmark
        assert (benchmark.source, benchmark.votes, benchmark.scoring) == (
            alone.source,
            alone.votes,
            alone.scoring,
        )
