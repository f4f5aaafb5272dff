"""Merging an adapter into its base model, and saving the result with what the merge has cost measured."""

import json
import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from peft.tuners.tuners_utils import BaseTunerLayer
from peft.utils import ModulesToSaveWrapper

from socialexp.errors import UserError
from socialexp.io.files import read_json, write_text
from socialexp.models.local import loading
from socialexp.models.local.model import LocalModel
from socialexp.models.local.prompter import stop_ids
from socialexp.models.local.tokens import encode, prompt_text
from socialexp.models.messages import user

PROBE = "Good morning. Could we agree on a fair price for this today?"
TOLERANCE = 1e-3
"""How far merging in float32 may move a logit, as a share of the largest one."""


@dataclass(frozen=True)
class Saved:
    """What was written."""

    dtype: str
    parameters: int
    rounding: float | None
    """The norm of the rounding error over that of the adapter's update. It is None without an adapter."""


def save_merged(
    model: LocalModel, folder: Path, dtype: str, max_rounding: float, temperature: float
) -> Saved:
    """Write the model's whole weights, tokenizer and chat template to `folder`."""
    network, tokenizer, rounding = loading.load_frozen(model), loading.load_tokenizer(model), None
    if isinstance(network, peft.PeftModel):
        probe = torch.tensor([encode(tokenizer, prompt_text(tokenizer, [user(PROBE)], model.thinking))])
        network, rounding = _merged(network.float(), probe, getattr(torch, dtype))
        if rounding > max_rounding:
            enough = math.ceil(rounding * 100) / 100
            raise UserError(
                f"In {dtype}, rounding would change the adapter's update by {rounding:.0%} of its size. "
                f"Set export.dtype=float32, or accept that with export.max_rounding={enough}."
            )
    # As in a run: plain sampling, whatever top-k, top-p or penalty the base model asks for.
    sampling = {"temperature": temperature, "top_k": 0, "top_p": 1.0} if temperature else {}
    ends = stop_ids(tokenizer, model.weights().generation_config().get("eos_token_id"))
    network.generation_config = transformers.GenerationConfig(
        do_sample=bool(temperature),
        eos_token_id=sorted(ends),
        pad_token_id=tokenizer.pad_token_id,
        **sampling,
    )
    network.to(getattr(torch, dtype)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    for name in ("config.json", "tokenizer_config.json"):
        write_text(folder / name, json.dumps(_without_places(read_json(folder / name)), indent=2) + "\n")
    return Saved(dtype, network.num_parameters(), rounding)


@torch.no_grad()
def _merged(network: Any, probe: torch.Tensor, dtype: torch.dtype) -> tuple[Any, float]:
    """Return the plain network, and how much of the update storing it in `dtype` would distort."""
    expected = network(input_ids=probe).logits
    update = error = 0.0
    for before, after in _changes(network):
        update += (after - before).square().sum().item()
        error += (after.to(dtype).float() - after).square().sum().item()
    with warnings.catch_warnings(action="ignore"):  # peft remarks that its layers are merged already.
        network = network.merge_and_unload()
    if network.get_output_embeddings().weight is not network.get_input_embeddings().weight:
        network.config.tie_word_embeddings = network.config.get_text_config().tie_word_embeddings = False
    gap = (network(input_ids=probe).logits - expected).abs().max()
    if not gap <= TOLERANCE * expected.abs().max():
        raise UserError(
            f"Merging this adapter moves a logit by {gap:.2g}, so nothing was written. That happens if it "
            "adapts weights that the model ties together. Load the run's adapter/ with peft instead."
        )
    return network, math.sqrt(error / update) if update else 0.0


def _changes(network: Any) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Merge each adapted layer, and yield every weight that the adapter changes, as it was and as it is."""
    for layer in list(network.modules()):
        if isinstance(layer, ModulesToSaveWrapper):
            trained = layer.modules_to_save["default"]
            yield from zip(layer.original_module.parameters(), trained.parameters(), strict=True)
        elif isinstance(layer, BaseTunerLayer):
            before = [weight.clone() for weight in layer.get_base_layer().parameters()]
            layer.merge(safe_merge=True)
            yield from zip(before, layer.get_base_layer().parameters(), strict=True)


def _without_places(settings: Any) -> Any:
    """Return a library's settings without those that say where on this machine the model was loaded from."""
    if not isinstance(settings, dict):
        return settings
    return {
        key: _without_places(value)
        for key, value in settings.items()
        if not key.endswith(("name_or_path", "_file")) and key not in ("is_local", "local_files_only")
    }
