"""`run`, `plan` and `load`, as a script or a notebook calls them."""

import asyncio
import json
import os
import shutil
import signal
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import hydra
import pytest
import yaml
from hydra.core.global_hydra import GlobalHydra

import socialexp
from socialexp import Stopped, UserError
from socialexp.io.files import load_json, load_jsonl
from socialexp.pipeline.blocking import LoopThread
from tests.server import KEY

STORED = Path(__file__).parents[1] / "fixtures/format_1/run"
OWN_JUDGE = "judge._target_=__main__.Mine"
JUDGE = """
@component
class Mine(JudgeRole):
    async def score(self, dialogue, seat):
        return {"goal": Rating(await verdict())}
"""


def in_a_loop(call):
    """Call it as a notebook's kernel does: inside a running loop, with Python's own handler for SIGINT."""

    async def work():
        return call()

    with closing(asyncio.new_event_loop()) as loop:
        return loop.run_until_complete(work())


def test_a_run_returns_what_it_stored_wherever_it_is_called_and_changes_nothing_else(play, tmp_path):
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)]
        return dict(os.environ), Path.cwd(), handlers, GlobalHydra.instance().hydra, hydra.version.getbase()

    (tmp_path / "theirs.yaml").write_text("mine: 1")
    forced = (*play, "force=evaluation", "hydra.job.chdir=true", f"cache_dir='{tmp_path / 'cache'}'")
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.2"), ThreadPoolExecutor(1) as thread:
        before = state()
        result = in_a_loop(lambda: socialexp.run(*forced))
        again = thread.submit(socialexp.run, *forced).result()
        assert state() == before
        assert hydra.compose("theirs").mine == 1

    stored, rows = load_json(result.folder / "results.json"), load_jsonl(result.folder / "episodes.jsonl")
    assert vars(result.metrics["goal"]) == stored["metrics"]["goal"]
    assert again.metrics == result.metrics == socialexp.load(result.folder).metrics
    assert [result.counts[name] for name in ("planned", "scored", "failed")] == [3, 3, 0]
    assert result.frame()["turns"].tolist() == [len(row["turns"]) for row in rows]
    assert [episode.turns[0].text for episode in again.episodes] == [row["turns"][0]["text"] for row in rows]
    with pytest.raises(UserError, match=r"gives \.episodes"):
        _ = again.answers


def test_an_experiment_of_ones_own_is_planned_and_gives_rows_and_seeds(play, server, tmp_path):
    (own := tmp_path / "conf/experiment/mine.yaml").parent.mkdir(parents=True)
    own.write_text("# @package _global_\nhydra: {mode: MULTIRUN, sweeper: {params: {model.name: 'a,b'}}}")
    asked = (
        *play,
        "experiment=mine",
        "seed=0,1",
        "benchmark=false_belief",
        "model.price={prompt:1,completion:1}",
    )

    planned = socialexp.plan(*asked, config_dir=tmp_path / "conf")
    assert (planned.jobs, [stage.cached for stage in planned.stages], server.requests) == (4, [False] * 4, [])
    assert planned.costs["model", "a"].calls == 6
    assert planned.dollars == pytest.approx(
        sum(c.prompt_tokens + c.completion_tokens for c in planned.costs.values()) / 1e6
    )

    sweep = socialexp.run(*asked, config_dir="conf")
    frame, row = sweep.frame(), sweep.rows[1]
    assert (len(sweep.rows), len(sweep.runs), len(frame)) == (2, 4, 12)
    assert socialexp.load(sweep.folder).frame().equals(frame)
    with pytest.raises(UserError, match=r"2 cells\. Choose one with \.select"):
        _ = sweep.metrics
    pooled = sweep.select(row).metrics["accuracy"]
    assert (pooled.mean, pooled.n) == (pytest.approx(frame[frame["row"] == row]["accuracy"].mean()), 6)
    assert sweep.table().set_index(["row", "metric"])["low"][row, "accuracy"] == pooled.low

    one = sweep.select(row, seed=1)
    for answer in one.answers:
        (part,) = answer.parts
        assert answer.metrics["accuracy"] == (part.choices[0].option == part.answer)
        item = socialexp.Item(answer.id, "", answer.story, part.question, part.options, part.answer)
        assert one.agent.answer(item) == part.choices[0]
    assert one.agent.chat("Hello?", seed=3) == one.agent.chat([{"role": "user", "content": "Hello?"}], seed=3)
    assert (server.requests[-1]["model"], server.requests[-1]["messages"][0]["content"]) == ("b", "Hello?")


@pytest.mark.parametrize(
    ("overrides", "error", "message"),
    [
        (["method=nope"], UserError, "There is no method=nope"),
        (["seed=0,1"], UserError, "Add -m"),
        (["--cfg"], UserError, "flag of the command line"),
        ([["seed=0"]], TypeError, "Unpack a list"),
        (["task=plan"], UserError, "socialexp.plan"),
        (["model.api_key_env=NO_SUCH_KEY"], UserError, "export NO_SUCH_KEY"),
        (["budget=0", "model.price={prompt:1,completion:1}"], Stopped, "budget"),
    ],
)
def test_what_the_user_can_mend_is_raised(play, overrides, error, message):
    with pytest.raises(error, match=message):
        socialexp.run(*play, *overrides)


def test_a_bug_keeps_its_traceback_and_loses_its_secret_and_a_sweep_goes_on(play, cell):
    cell(JUDGE + f"async def verdict():\n    raise LookupError('Not with {KEY}')")
    with pytest.raises(LookupError, match="Not with <OPENAI_API_KEY>") as raised:
        socialexp.run("-m", *play, f"{OWN_JUDGE},socialexp.models.roles.Rules", "run_dir=sweep")
    assert [frame.name for frame in traceback.extract_tb(raised.tb)][-2:] == ["score", "verdict"]
    assert "1 of 2 jobs finished" in raised.value.__notes__[0]
    sweep = socialexp.load("sweep")
    assert (len(sweep.runs), [*sweep.unfinished.values()]) == (1, ["LookupError: Not with <OPENAI_API_KEY>"])


def test_editing_what_a_notebooks_class_uses_redoes_its_stage_and_spares_the_earlier_result(play, cell):
    cell(JUDGE + "SCORE = 3\nasync def verdict():\n    return SCORE")
    first = socialexp.run(*play, OWN_JUDGE)
    cell(JUDGE)
    assert [stage.cached for stage in socialexp.plan(*play, OWN_JUDGE).stages] == [True]
    cell("SCORE = 4")
    second = socialexp.run(*play, OWN_JUDGE)
    assert [result.frame()["goal"].tolist() for result in (first, second)] == [[3] * 3, [4] * 3]
    with pytest.raises(UserError, match="has been run again"):
        _ = first.episodes
    with pytest.raises(UserError, match="holds the results of another command"):
        socialexp.run(*play, "seed=1", f"run_dir='{second.folder}'")


def test_an_interrupt_stops_the_sweep_and_the_same_call_finishes_it(play, cell):
    cell(JUDGE + "import asyncio, os, signal")
    cell("""
async def verdict():
    if not os.path.exists("interrupted"):
        open("interrupted", "w").close()
        os.kill(os.getpid(), signal.SIGINT)
        await asyncio.Event().wait()
    return 5
""")
    asked = (*play, OWN_JUDGE, "seed=0,1", "run_dir=sweep")
    with pytest.raises(KeyboardInterrupt):
        in_a_loop(lambda: socialexp.run(*asked, multirun=True))
    assert [*socialexp.load("sweep").unfinished.values()] == ["Interrupted."]
    assert in_a_loop(lambda: socialexp.run(*asked, multirun=True)).counts["scored"] == 6


def test_a_second_interrupt_breaks_into_code_that_never_awaits():
    heard, left = threading.Semaphore(0), []

    async def stuck():
        try:
            os.kill(os.getpid(), signal.SIGINT)
            assert heard.acquire(timeout=20)
            os.kill(os.getpid(), signal.SIGINT)
            for _ in range(2000):
                time.sleep(0.01)
        except KeyboardInterrupt:
            left.append(True)

    with closing(LoopThread()) as loop:
        with pytest.raises(KeyboardInterrupt):
            loop.wait_for(stuck(), heard.release)
        assert left
        assert loop.wait_for(asyncio.sleep(0, "usable")) == "usable"


@pytest.fixture
def stored(terse_model, play, tmp_path):
    """A run of the first release. It was trained from the tiny model, which it knows as ./tiny."""
    (tmp_path / "tiny").symlink_to(terse_model)
    return shutil.copytree(STORED, tmp_path / "sweep/stored")


def test_a_sweep_of_the_first_release_opens_and_its_agent_and_reward_model_do_what_they_did(stored):
    from socialexp.dialogue.actions import write_action
    from socialexp.dialogue.prompts import agent_messages

    result = socialexp.load(stored.parent)
    assert result.metrics["goal"].high == pytest.approx(10 * (1 - 0.04 ** (1 / 3)))  # Three scores of 0.
    assert len(result.frame(before=True)) == 3
    assert set(result.curves()["stage"]) == {"cloning", "reward_model", "rl"}

    env = socialexp.environment("benchmark=bargain", "benchmark.max_turns=4")
    for episode in result.episodes:
        seen = env.reset(episode.id)
        while not seen.done:
            # The game's wording has changed since, so the agent is shown the stored dialogue.
            index = len(seen.dialogue.turns)
            turn = result.agent.act(episode.dialogue.before(index), seen.seed)
            assert replace(turn, cut_off=False) == episode.turns[index]  # That release did not record it.
            seen = env.step(turn)
        assert seen.metrics["goal"] == episode.metrics["goal"]

    dialogue = result.episodes[0].dialogue
    order = sorted(range(4), key=lambda index: dialogue.turns[index].seat)
    prompts = [agent_messages(dialogue.before(index), dialogue.turns[index].seat) for index in order]
    scores = result.reward_model(
        prompts=prompts, completions=[write_action(dialogue.turns[i]) for i in order]
    )
    assert scores == pytest.approx([17.831, 17.765, 17.852, 17.703], abs=2e-3)  # As that release gave.


@pytest.mark.parametrize(
    "line",
    [
        "_target_: os.mkdir\n  path: made",
        "_target_: socialexp.io.files.os.mkdir\n  path: made",
        "_target_: planted.Anything",
        "_target_: socialexp.models.api.model.ApiModel\n  server_id: ${oc.env:OPENAI_API_KEY}",
    ],
)
def test_someone_elses_run_chooses_no_code(stored, line, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("import os\nos.mkdir('made')")
    monkeypatch.syspath_prepend(tmp_path)
    config = yaml.safe_load((stored / "config.yaml").read_text()) | yaml.safe_load(f"model:\n  {line}")
    (stored / "config.yaml").write_text(yaml.safe_dump(config))
    with pytest.raises(UserError, match="runs no code of its choice"):
        _ = socialexp.load(stored).agent
    assert not (tmp_path / "made").exists()


def test_someone_elses_run_chooses_no_server_and_overrides_reach_the_agent(play, server):
    folder = socialexp.run(*play, f"model.base_url={server.url}").folder
    with pytest.raises(UserError, match=r'repeat "model\.base_url='):
        _ = socialexp.load(folder).agent
    with socialexp.load(folder, f"model.base_url={server.url}", "model.name=other").agent as agent:
        assert agent.chat("Hello?")
    assert server.requests[-1]["model"] == "other"
    for wrong, message in [("model.nam=x", r"no key model\.nam"), ("seed=1", "does not apply")]:
        with pytest.raises(UserError, match=message):
            socialexp.load(folder, wrong)


def test_the_notebook_is_stored_without_outputs():
    cells = json.loads((Path(__file__).parents[2] / "examples/notebook.ipynb").read_bytes())["cells"]
    assert {(cell["execution_count"], *cell["outputs"]) for cell in cells if "outputs" in cell} == {(None,)}
