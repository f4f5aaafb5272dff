"""Trying a server that the user started, before any stage is built."""

import shutil
from dataclasses import replace
from pathlib import Path

import peft
import torch
from safetensors.torch import save_file

from socialexp.models.local import loading
from socialexp.models.local.settings import LocalSettings, Lora
from socialexp.models.local.vllm import plan, servers
from socialexp.models.local.weights import ADAPTER_WEIGHTS
from socialexp.pipeline.progress import console


async def try_given_server(use: plan.Use) -> None:
    """Raise `UserError` unless the server at `engine.url` has this model's base, and takes its adapter."""
    model, engine = use.model, plan.engine_of(use.model)
    assert engine.url
    client = (await servers.given_server(engine.url, engine.timeout, model.start().base)).client
    limit = (await client.models())[0].get("max_model_len")
    if limit and limit < (context := plan.context_of(model)):
        console.print(
            f"Warning: the vLLM server takes {limit} tokens and {model.role} may send {context}, which would "
            f"end the job. With {model.role}.context={limit}, such a request fails alone."
        )
    if rank := use.rank():
        name = f"{servers.adapter_prefix()}trial"
        _save_blank_adapter(model, rank, folder := servers.node_folder() / name)
        try:
            await client.load_adapter(name, folder)
            await client.unload_adapters(name)
        finally:
            shutil.rmtree(folder)


def _save_blank_adapter(model: LocalSettings, rank: int, folder: Path) -> None:
    """Write an adapter of zeros. Its shapes come from the model's config, so no weights are loaded."""
    network = loading.blank_adapter(model, replace(model.lora or Lora(), rank=rank))
    network.active_peft_config.save_pretrained(folder)
    weights = peft.get_peft_model_state_dict(network, save_embedding_layers=False)
    save_file({name: torch.zeros(weight.shape) for name, weight in weights.items()}, folder / ADAPTER_WEIGHTS)
