from perf import api, rollouts


def test_the_rollout_benchmark_gives_both_sides_the_same_work(tiny_model, real_data, monkeypatch):
    monkeypatch.setattr(rollouts, "COALITIONS", 2)
    monkeypatch.setattr(rollouts, "REPLY_TOKENS", 3)
    monkeypatch.setattr(rollouts, "TURNS", 2)
    assert rollouts.measure(str(tiny_model()))["same_turns"] == 1


def test_the_api_benchmark_cannot_beat_its_bound(real_data):
    result = api.measure(episodes=4, latency=0.02, concurrency=2)
    assert 0 < result["api_efficiency"] < 1
