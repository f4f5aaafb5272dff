"""What a released command has spent still counts, and what it has ordered is collected."""

import json
import re
from pathlib import Path

import pytest

import socialexp
from tests.stored.study import SECOND, read


def spent(study):
    return float(re.search(r"has spent \$([\d.]+\d) in all", " ".join(study.printed.split()))[1])


def dollars(usages):
    return sum(2.5 * usage["prompt_tokens"] + 10 * usage["completion_tokens"] for usage in usages) / 1e6


def test_the_ledger_still_counts(open_study, server):
    study = open_study(SECOND)
    [ledger] = Path("outputs").glob("*/spend.jsonl")
    before = read(ledger)[-2]["answered"]
    with pytest.raises(socialexp.Stopped, match="total_budget"):
        study.run("ledger")
    assert study.paid() == []

    assert study.run("ledger", "total_budget=1") == ["evaluation"]
    assert list(Path("outputs").glob("*/spend.jsonl")) == [ledger]
    assert socialexp.load(ledger.parent).counts["scored"] == 4
    since = dollars(entry["usage"] for entry in server.billed)
    assert since > 0
    assert spent(study) == pytest.approx(before + since, abs=0.0005)  # It is printed to two digits.


@pytest.mark.parametrize("batch", ["true", "false"])
def test_the_pending_batch_is_collected_and_not_paid_again(batch, open_study, server):
    study = open_study(SECOND)
    provider = read("provider.json")
    server.batches = provider["batches"]
    server.files = {name: text.encode() for name, text in provider["files"].items()}
    output = provider["files"][server.batches["batch_1"]["output_file_id"]]
    replies = [json.loads(line)["response"]["body"] for line in output.splitlines()]
    before = read("runs/batch/spend.jsonl")[-1]["answered"]

    assert study.run("batch", f"judge.batch={batch}") == ["evaluation"]
    assert (study.paid(), list(server.batches)) == ([], ["batch_1"])
    assert socialexp.load("runs/batch").counts["scored"] == len(replies) == 2
    since = dollars(entry["usage"] for entry in server.billed) + dollars(r["usage"] for r in replies) / 2
    assert spent(study) == pytest.approx(before + since, abs=0.00005)
    assert "held for batches" not in study.printed
