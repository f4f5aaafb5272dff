"""Muon, against torch's own."""

import pytest
import torch

from socialexp.errors import UserError
from socialexp.pipeline import store
from socialexp.pipeline.ranks import Trainer
from socialexp.training.engine.optimizers import Muon
from tests.training.test_checkpoints import stopped, uninterrupted
from tests.training.toys import local, saved_weights, stage_of, trained


@pytest.mark.parametrize("shape", [(8, 24), (24, 8)])
def test_matrices_step_as_in_torch_and_the_rest_as_in_adamw(shape):
    torch.manual_seed(0)
    start = [torch.randn(shape), torch.randn(5)]
    ours, theirs = ([tensor.clone().requires_grad_() for tensor in start] for _ in range(2))
    muon = Muon(ours, ours[:1], weight_decay=0.1)
    muon.param_groups[0]["lr"] = 0.1
    peers = (
        torch.optim.Muon(theirs[:1], lr=0.1, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(theirs[1:], lr=0.1, weight_decay=0.1),
    )
    for _ in range(3):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        for optimizer in (muon, *peers):
            optimizer.step()
    assert (ours[0] - start[0]).abs().max() > 0.1
    torch.testing.assert_close(ours[0], theirs[0], atol=5e-3, rtol=0)  # torch's is in bfloat16.
    torch.testing.assert_close(ours[1], theirs[1])


def test_a_stopped_run_resumes_to_the_same_weights(tiny_model, tmp_path, job):
    stage = stage_of("cloning", local(tiny_model(), lora=False), steps=5, optimizer="muon")
    weights, _, _ = uninterrupted(stage, tmp_path)
    stopped(stage, job, 3)
    torch.testing.assert_close(saved_weights(trained(stage).folder), weights, atol=0, rtol=0)


def test_zero_refuses_it(tiny_model, job):
    job.trainer = Trainer(zero_stage=2)
    with pytest.raises(UserError, match="Muon needs whole matrices"):
        store.check([stage_of("cloning", local(tiny_model()), optimizer="muon")])
