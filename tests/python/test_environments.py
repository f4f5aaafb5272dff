"""An environment plays the episode, and gives the scores, that an evaluation does."""

import gc
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import socialexp
from socialexp import UserError
from socialexp.dialogue.actions import write_action
from tests.games.made import write_corpora

EXAMPLES = Path(__file__).parents[2] / "examples"
BENCHMARKS = {
    "sotopia": ("benchmark=scenarios", f"benchmark.path='{EXAMPLES / 'scenarios.yaml'}'"),
    "bargain": ("benchmark=bargain",),
    "dealornodeal": ("benchmark=dealornodeal", "partner=api"),
    "casino": ("benchmark=casino", "partner=self"),
}


@pytest.mark.parametrize("benchmark", BENCHMARKS.values(), ids=BENCHMARKS)
def test_the_agents_words_give_the_stored_episodes(benchmark, play, server, tmp_path, monkeypatch):
    monkeypatch.setenv("SOCIALEXP_DATA", str(write_corpora(tmp_path / "data")))
    asked = (*play, *benchmark, "benchmark.max_turns=5", "seed=7", "model.name=agent")
    episodes = socialexp.run(*asked).episodes
    shown = [request["messages"] for request in server.requests if request["model"] == "agent"]

    def replay(episode, env):
        seen = env.reset(episode.id)
        while not seen.done:
            assert seen.messages in shown
            assert seen.reward is None
            turn = episode.turns[len(seen.dialogue.turns)]
            seen = env.step(write_action((*turn.rejected, turn)[len(seen.dialogue.rejected)]))
        assert seen.reward == episode.metrics["goal"]
        return seen.episode

    with socialexp.environment(*asked, "cache_dir=another") as env, ThreadPoolExecutor(3) as threads:
        assert list(env.tasks) == [episode.id for episode in episodes]
        assert list(threads.map(replay, episodes, [env.fork() for _ in episodes])) == episodes


def test_a_game_by_hand(play, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES / "own_game")
    coins = ("variant=coins", "train_partner=rules")
    threads = set(threading.enumerate())
    env = socialexp.environment(*coins, split="validation", config_dir=EXAMPLES / "own_game/conf")
    with pytest.raises(UserError, match="Call reset"):
        env.step("deal")
    with pytest.raises(UserError, match="index below 18"):
        env.reset(18)

    assert "There are 6 coins.\nYou need at least 1." in env.reset("coins-6-1-2/0").text
    greedy, mute, copied = env.fork(), env.fork(), pickle.loads(pickle.dumps(env))
    seen = env.step("<think>They may need two.</think>I take 4")
    assert (seen.done, seen.reward, seen.episode.ending) == (True, pytest.approx(10 * 4 / 6), "game_over")
    assert seen.episode.scores[1]["goal"].score == pytest.approx(10 * 2 / 6)
    assert copied.step("I take 4").episode == seen.episode

    seen = greedy.step("I take 7")
    assert not seen.dialogue.turns and "There are only 6 coins." in seen.text
    seen = greedy.step("\ud83d. I take 5")
    assert (seen.done, seen.text) == (False, f'"{seen.dialogue.turns[1].text}"')
    seen = mute.step(" ")
    assert (seen.done, seen.reward, seen.episode.ending) == (True, 0, "forfeit")

    del env, greedy, mute, copied
    gc.collect()
    assert [thread for thread in set(threading.enumerate()) - threads if thread.name == "socialexp"] == []


@pytest.mark.parametrize(
    ("overrides", "split", "message"),
    [
        (["benchmark=bargain", "partner=clone"], "test", "partner=clone needs a trained model"),
        (["benchmark=false_belief"], "test", "no dialogues"),
        (["benchmark=bargain"], "train", "benchmark would have no effect"),
        (["benchmark=bargain", "judge=api", "judge.api_key_env=NO_SUCH_KEY"], "test", "export NO_SUCH_KEY"),
    ],
)
def test_what_cannot_be_played_is_refused_at_once(overrides, split, message, play):
    with pytest.raises(UserError, match=message):
        socialexp.environment(*overrides, split=split)
