"""The curves in a run folder while its job runs."""

from socialexp.io.files import load_jsonl
from socialexp.report.live import LiveCurves


def test_each_point_is_there_at_once_and_rounds_continue_one_curve(tmp_path):
    live = LiveCurves(tmp_path)
    one_round = [(0, "validation/goal"), (1, "reward"), (2, "reward"), (2, "validation/goal")]
    for count, (step, metric) in enumerate(one_round * 2, 1):
        live.log("rl", step, {metric: 0.5})
        assert len(load_jsonl(tmp_path / "curves.jsonl")) == count
    assert [point["step"] for point in load_jsonl(tmp_path / "curves.jsonl")] == [0, 1, 2, 2, 2, 3, 4, 4]


def test_the_page_draws_them_as_text_until_the_report_takes_over(tmp_path):
    live = LiveCurves(tmp_path)
    live.log("rl", 1, {"reward/<b>": 0.5, "entropy": 2.0})
    page = (tmp_path / "curves.html").read_text(encoding="utf-8")
    assert (page.count("<polyline"), "reward/&lt;b&gt;" in page, "<b>" in page) == (2, True, False)
    assert ('http-equiv="refresh"' in page, "<script" in page) == (True, False)
    live.finish()
    assert not (tmp_path / "curves.html").exists()
