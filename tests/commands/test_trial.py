"""`task=trial` against the runs that it forecasts. Times are checked on a clock that the tests set."""

import asyncio
from collections import Counter

import pytest

import socialexp as library
from socialexp.io.files import load_json
from socialexp.pipeline import trial, work
from socialexp.pipeline.trial import Limits, Trial
from tests.compose import build, cli, run
from tests.pretrained import CREDIT, DIALOGUE, FILTERED, FIXTURES, PLANS, REASONING, SDPO

LEAST = ("trial.share=0", "trial.seconds=0", "trial.seed=0")
QUESTIONS = ("method=none", "model=api", "benchmark=false_belief", "benchmark.limit=60")
JUDGED = ("method=none", "model=api", "benchmark=bargain", "judge=api", "benchmark.limit=40")


@pytest.fixture
def tried(socialexp, tmp_path):
    """Run the least trial of a command, and return its trial.json and what it printed."""

    def trial_of(*overrides):
        status, printed = socialexp(*LEAST, *overrides, "task=trial", "run_dir=trial")
        assert status == 0, printed
        return load_json(tmp_path / "trial/trial.json"), printed

    return trial_of


def stages_in(cache):
    return sorted(path.name for path in cache.glob("*") if "trial" in path.name) + sorted(
        path.name for path in cache.glob("stages/*") if path.suffix != ".use"
    )


class Clock:
    """Stands in for `time` in the trial. It moves only when it is told to, or when every coroutine waits."""

    def __init__(self):
        self.now, self._alarms = 0.0, []

    def monotonic(self):
        return self.now

    process_time = thread_time = monotonic

    async def sleep(self, seconds):
        self._alarms.append((self.now + seconds, woken := asyncio.Event()))
        await woken.wait()

    async def run(self, coroutine):
        task = asyncio.ensure_future(coroutine)
        while not task.done():
            for _ in range(20):
                await asyncio.sleep(0)
            self.now = min((when for when, _ in self._alarms), default=self.now)
            for alarm in [alarm for alarm in self._alarms if alarm[0] <= self.now]:
                self._alarms.remove(alarm)
                alarm[1].set()
        return task.result()


@pytest.fixture
def clock(job, monkeypatch, tmp_path):
    monkeypatch.setattr(trial, "time", clock := Clock())
    job.trial = Trial(Limits(share=0, seconds=0, dollars=1, offset=0.3), tmp_path, None)
    return clock


@pytest.mark.parametrize(("slots", "at_once", "seconds"), [(50, 500, 120), (1000, 100, 60), (1000, 1000, 6)])
def test_it_forecasts_limits_on_concurrency_that_it_does_not_reach(job, clock, slots, at_once, seconds):
    """1,000 items make three calls of two seconds each, one after another."""

    async def item(number):
        for _ in range(3):
            with job.trial.traffic.calling("server", slots):
                await clock.sleep(2)
            job.usage["judge"].calls += 1
        return number

    results = asyncio.run(clock.run(work.each("items", range(1000), item, at_once)))
    assert len(results) == 1000
    assert len(set(results)) == 11
    assert job.trial.forecast().total("calls") == pytest.approx(3000)
    assert job.trial.forecast().total("seconds") == pytest.approx(seconds)


def test_loading_counts_once_and_computing_for_each_item(job, clock):
    async def item(_):
        clock.now += 0.5 + (0 if clock.now else 30)

    asyncio.run(work.each("items", range(200), item))
    assert job.trial.forecast().total("seconds") == pytest.approx(30 + 200 * 0.5)


def test_a_brief_loop_runs_beyond_its_share_and_so_meets_full_batches(job, clock, tmp_path):
    """A batch takes 0.2 s, and 0.01 s for each item in it. A tenth of the items would be 20."""
    job.trial = Trial(Limits(share=0.1, seconds=180, dollars=1, offset=0.3), tmp_path, None)

    async def batch(items):
        clock.now += 0.2 + 0.01 * len(items)
        return items

    assert len(asyncio.run(job.trial.some(range(200), batch, 256))) == 1 + 2 + 16 + 128
    assert job.trial.forecast().total("seconds") == pytest.approx(0.2 + 200 * 0.01)


def test_warming_up_checkpoints_and_validations_count_as_often_as_they_come(job, clock):
    for step in trial.steps(0, 100):
        if trial.is_due(step, range(20, 100, 20)):
            with trial.occasion("checkpoint", 4):
                clock.now += 7
        if step == 0:
            with trial.occasion("validation", 6):
                clock.now += 11 + 50
        clock.now += 2 if step else 9
    with trial.occasion("validation", 6):
        clock.now += 11
    assert job.trial.loops == [("steps", 3, 100)]
    assert job.trial.forecast().total("seconds") == pytest.approx(9 + 99 * 2 + 4 * 7 + 50 + 6 * 11)


def test_it_prices_a_run_that_then_pays_for_nothing_twice(server, tried, tmp_path):
    forecast, printed = tried(*QUESTIONS)
    assert "for at most $5.00" in printed
    assert len(server.billed) == 11
    assert stages_in(tmp_path / "cache") == []
    usage = load_json(run(tmp_path, *QUESTIONS) / "results.json")["usage"]["model"]
    assert (len(server.billed), server.paid_twice(), usage["cached"]) == (60, 0, 11)
    (stage,) = forecast["stages"]
    assert stage["usage"]["model"]["calls"] == pytest.approx(60)
    whole = usage["dollars"] + stage["tried_dollars"]
    assert forecast["dollars"] == stage["dollars"] == pytest.approx(whole, rel=0.05)
    assert forecast["peak_gib"] == stage["peak_gib"] > 0

    (stage,) = tried(*QUESTIONS)[0]["stages"]
    assert (stage["cached"], stage["seconds"], stage["dollars"], len(server.billed)) == (True, 0, 0, 60)


def test_it_sends_no_batch_but_forecasts_their_price_and_wait(server, tried, calendar, tmp_path):
    direct, printed = tried(*JUDGED, "judge.shutdown=2026-01-03")
    assert (direct["batch_waits"], direct["shuts_down_first"]) == (0, {})
    (tmp_path / "cache").rename(tmp_path / "earlier")
    batched, printed = tried(*JUDGED, "judge.shutdown=2026-01-03", "judge.batch=true")
    halved, whole = (one["stages"][0]["usage"]["judge"]["dollars"] for one in (batched, direct))
    assert halved == pytest.approx(whole / 2)
    assert (batched["batch_waits"], batched["shuts_down_first"]) == (1, {"gpt-4o-2024-08-06": "2026-01-03"})
    assert "08-06 shuts down on 2026-01-03, and the command may need it" in printed
    assert not server.batches


def test_its_budget_holds_and_is_new_each_time(server, socialexp, tried, tmp_path):
    status, printed = socialexp(*JUDGED, *LEAST, "task=trial", "run_dir=trial", "trial.budget=0.001")
    assert status == 1
    assert "trial.budget=0.001 cannot pay for the least" in printed
    assert not (tmp_path / "trial/trial.json").exists()
    for seed in (1, 2):
        (stage,) = tried(
            *QUESTIONS, "trial.budget=0.003", "policy.questions.max_tokens=20", f"trial.seed={seed}"
        )[0]["stages"]
        assert 3 <= stage["tried"][0][1] < 11
        assert stage["tried_dollars"] <= 0.003 / 2


def test_a_model_without_a_price_gets_a_trial_from_python(server, tmp_path):
    places = (f"cache_dir='{tmp_path / 'cache'}'", f"run_dir='{tmp_path / 'trial'}'")
    forecast = library.trial(*QUESTIONS, *LEAST, *places, "model.name=unheard_of")
    assert forecast.dollars is None
    assert forecast.stages[0].tried == [["items", 11, 60]]


def test_a_barely_cloned_model_costs_what_the_real_clone_will(tried, tmp_path):
    """The random model would babble to every limit. Its teacher's dialogues say what its clone will do."""
    command = (
        *("method=cloning", "model=nano", "data=bargain", "benchmark=bargain", "benchmark.limit=40"),
        *("model.architecture={layers:1,width:32,mlp_width:32}", "method.demonstrations=11"),
        *("method.cloning.batch_size=2", "policy.dialogue.max_tokens=200"),
    )
    stages = {stage["name"]: stage for stage in tried(*command)[0]["stages"]}
    assert stages["cloning"]["tried"] == [["steps", 3, 1300]]
    used = stages["evaluation"]["usage"]["model"]
    assert 5 < used["completion_tokens"] / used["calls"] < 30
    assert 1 < used["calls"] / 40 < 8
    assert not (tmp_path / "cache/reply_store").exists()


def test_a_sweep_counts_what_it_shares_once_and_leaves_drafts_alone(tried, tmp_path):
    savoir = (
        *CREDIT.split(),
        "method=savoir",
        f"model.name='{FIXTURES / 'turns'}'",
        "method.credit.rollouts=0",
    )
    savoir += ("method.episodes=40", "method.grpo.steps=5", "method.validation.every=2")
    savoir += ("method.validation.size=4", "method.grpo.checkpoint_every=2")
    draft = tmp_path / "cache/stages" / f"rl-{build(*savoir).training.trained.trained.key}.partial"
    draft.mkdir(parents=True)
    (draft / "work").write_text("half done")
    forecast, _ = tried(*savoir, "method.grpo.kl=0.5,0.1", "hydra.mode=MULTIRUN")
    counts = Counter((stage["name"], stage["jobs"]) for stage in forecast["stages"])
    assert counts["cloning", 2] == counts["credit", 2] == counts["reward_model", 2] == 1
    assert counts["rl", 1] == counts["evaluation", 1] == 2
    tried_of = {stage["name"]: stage["tried"] for stage in forecast["stages"]}
    assert tried_of["episodes"] == tried_of["credit"] == [["items", 11, 40]]
    assert ["steps", 3, 5] in tried_of["rl"]
    assert forecast["seconds"] == pytest.approx(
        sum(s["seconds"] for s in forecast["starts"] + forecast["stages"])
    )
    assert stages_in(tmp_path / "cache") == [draft.name]
    assert [path.name for path in draft.iterdir()] == ["work"]


@pytest.mark.parametrize(
    ("model", "overrides"), [("plans", PLANS), ("reasoning", REASONING)], ids=["lhrl", "r1"]
)
def test_the_other_methods_run_on_repeated_results(tried, model, overrides):
    more = {
        "plans": ("method.planned_turns=30", "method.demonstrations=14", "method.episodes=14"),
        "reasoning": ("data.limit=30", "method.rewards.content.questions=30", "benchmark.limit=14"),
    }
    forecast, _ = tried(*overrides.split(), *more[model], f"model.name='{FIXTURES / model}'")
    cut = [stage["name"] for stage in forecast["stages"] if any(a < b for _, a, b in stage["tried"])]
    assert {"plans": "states", "reasoning": "rankings"}[model] in cut


@pytest.mark.cluster
@pytest.mark.parametrize("method", ["episode_grpo", "turn_ppo"])
def test_two_ranks_try_a_pool_and_a_panel(server, tmp_path, method):
    pool = (*DIALOGUE.split(), f"method={method}", f"model.name='{FIXTURES / 'turns'}'", "judge=api")
    pool += ("train_partner=pool", "partner=panel", "method.grpo.steps=9", "method.cloning.steps=9")
    pool += ("method.validation.every=3", "method.validation.size=30", "benchmark.limit=30")
    cli(tmp_path, *pool, *LEAST, "task=trial", "trainer.processes=2", "run_dir=trial")
    stages = load_json(tmp_path / "trial/trial.json")["stages"]
    (rl,) = (stage for stage in stages if stage["name"] == "rl")
    assert rl["tried"] == [["items", 22, 30], ["steps", 3, 9], ["items", 22, 30]]
    judged = [stage["usage"]["judge"]["calls"] for stage in stages if stage["name"] == "evaluation"]
    assert len(judged) > 1
    assert judged[0] == pytest.approx(30, abs=3)


@pytest.mark.cluster
@pytest.mark.parametrize("overrides", [FILTERED, SDPO], ids=["filtered_cloning", "sdpo"])
def test_two_ranks_try_the_offline_methods_under_zero(server, tmp_path, overrides):
    command = (
        *overrides.split(),
        f"model.name='{FIXTURES / 'turns'}'",
        "train_partner=pool",
        "train_judge=api",
    )
    command += (
        "method.rounds=1",
        "method.episodes=60",
        "method.validation.every=9",
        "method.validation.size=2",
    )
    cli(tmp_path, *command, *LEAST, "task=trial", "trainer=zero3", "trainer.processes=2", "run_dir=trial")
    tried = {stage["name"]: stage["tried"] for stage in load_json(tmp_path / "trial/trial.json")["stages"]}
    assert tried["episodes"] == [["items", 22, 60]]
    assert any(unit == "steps" and done > 0 for unit, done, _ in tried["rl"])
