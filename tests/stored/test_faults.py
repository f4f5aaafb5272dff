"""Which results of earlier releases were wrong. Each is one of today's, changed to look as theirs did."""

import pytest

from socialexp.io.files import load_jsonl, write_json, write_jsonl
from socialexp.methods.lhrl_vgr.teaching import Plans
from socialexp.pipeline import store
from socialexp.pipeline.stages import RECORD, in_order
from socialexp.questions.sets.own import QuestionFile
from socialexp.stored.faults import amendments, fault_in
from tests.compose import build
from tests.fakes import FakeModel
from tests.questions.test_evaluation import POLICY, benchmark, echo


def fault_after(stage, name, change):
    store.build([stage])
    rows = load_jsonl(stage.folder / name)
    change(rows[0])
    write_jsonl(stage.folder / name, rows)
    write_json(stage.folder / RECORD, store.record(stage) | {"figures": {}})
    return fault_in(stage, stage.folder) or "none"


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda row: None, "none"),
        (lambda row: row["parts"][0]["askings"][0].update(choice=0), "misread"),
        (lambda row: row["parts"][0]["askings"][0].update(cut_off=True), "misread"),
        (lambda row: row.update(error="the reply ran out of tokens before it began"), "out of the mean"),
    ],
)
def test_answers(change, fault):
    questions = benchmark("[THINK]Perhaps the answer is A. No.[/THINK]B", "A")
    assert fault in fault_after(
        questions.evaluation(FakeModel(respond=echo), POLICY, 0), "answers.jsonl", change
    )


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda row: None, "none"),
        (lambda row: row["turns"][0].update(text="◁think▷80◁/think▷Hi."), "reasoning"),
        (lambda row: row.update(error="turn 1 (seat 0): empty", unparsed=True, seats=[0]), "agent failed"),
        (lambda row: row.update(error="turn 1 (seat 0): empty", unparsed=True, seats=[1]), "none"),
        (lambda row: row.update(error="judge: judge (gpt-4o) answered: 503 down"), "outage"),
        (lambda row: row.update(error="judge: judge (gpt-4o) answered: 400 too long"), "none"),
    ],
)
def test_episodes(change, fault):
    demonstrations = in_order(
        build("method=cloning", "scale=laptop", "model=nano", "method.demonstrations=2").stages
    )[0]
    assert fault in fault_after(demonstrations, "episodes.jsonl", change)


def test_a_plan_that_holds_the_teachers_reasoning():
    chain = in_order(build("method=lhrl_vgr", "scale=laptop", "model=nano", "method.demonstrations=2").stages)
    plans = next(stage for stage in chain if isinstance(stage, Plans))
    assert "reasoning" in fault_after(
        plans, "plans.jsonl", lambda row: row.update(strategy="[THINK]80[/THINK] Hold.")
    )


@pytest.mark.parametrize(
    ("shuffled", "kept", "failed", "fault"),
    [(False, 0, 0, "none"), (True, 4, 0, "none"), (True, 0, 0, "control"), (False, 4, 0.5, "its failures")],
)
def test_the_checkpoint_that_rl_kept(shuffled, kept, failed, fault, tmp_path):
    rl = next(
        stage
        for stage in in_order(build("method=episode_grpo", "model=nano", "scale=laptop").stages)
        if stage.name == "rl"
    )
    inputs = {"objective": {"_class": "WholeEpisodes", "shuffle_rewards": shuffled}}
    inputs["validation"] = {"settings": {"keep_best": True}}
    write_json(tmp_path / RECORD, {"audit": 1, "inputs": inputs, "figures": {"kept_step": kept}})
    write_jsonl(tmp_path / store.CURVES, [{"step": 4, "metrics": {"validation/failed": failed}}])
    assert fault in (fault_in(rl, tmp_path) or "none")


def test_only_a_file_with_the_answer_twice_was_scored_wrongly(tmp_path):
    for answer, amended in (("A", True), ("B", False)):
        (path := tmp_path / f"{answer}.csv").write_text(f"story,question,A,B,C,answer\ns,q,x,y,x,{answer}")
        assert bool(amendments(QuestionFile(path=path))) == amended
