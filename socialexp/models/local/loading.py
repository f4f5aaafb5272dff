"""A local model's tokenizer and network. Only safetensors are read, and no repository's code is run."""

import re
import warnings
from typing import Any

import peft
import safetensors
import torch
import transformers
from transformers.integrations import deepspeed

from socialexp.errors import UserError
from socialexp.models.local import devices
from socialexp.models.local.cores import SharedCores
from socialexp.models.local.decoder import Decoder
from socialexp.models.local.devices import GIB
from socialexp.models.local.probe import empty_network
from socialexp.models.local.settings import LocalSettings, Lora
from socialexp.models.local.support import support
from socialexp.models.local.switches import quietly, unsharded
from socialexp.models.local.tokens import with_fixed_date
from socialexp.models.local.weights import (
    ADAPTER_WEIGHTS,
    Source,
    Weights,
    downloaded,
    first_line,
    tensor_shapes,
)
from socialexp.pipeline import runtime

SAVE_AGAIN = "Save it again from the model itself, and not from a wrapper such as torch.compile's or DDP's."

# cuDNN builds and keeps a graph for every shape, and here nearly every call has a new one.
torch.backends.cuda.enable_cudnn_sdp(False)


def load_tokenizer(model: LocalSettings) -> Any:
    """Load the model's tokenizer. Training never changes it, so `model.trained` need not be built."""
    start = model.start()
    tokenizer = transformers.AutoTokenizer.from_pretrained(start.tokenizer.folder, trust_remote_code=False)
    # In the template's own text, so that the date also holds wherever a run's or an export's copy is used.
    if (fixed := with_fixed_date(start.chat_template())) != start.chat_template():
        tokenizer.chat_template = fixed
    return tokenizer


def load_base(
    model: LocalSettings, auto_class: Any = transformers.AutoModelForCausalLM, **options: Any
) -> Any:
    """Load the network without any adapter, on its device, or sharded if a ZeRO-3 config is active."""
    weights = model.weights()
    runtime.current().shared(SharedCores, SharedCores)
    if not deepspeed.is_deepspeed_zero3_enabled():
        options["device_map"] = devices.resolve(model.device)
    network = _whole_base(
        weights,
        auto_class,
        str(downloaded(weights.base)),  # Given a hub id, transformers would ask the hub about a cached model.
        dtype=getattr(torch, model.dtype),
        use_safetensors=True,
        # Both are always given, or config.json could name a kernel to download and run.
        attn_implementation=support(weights.config()).attention,
        experts_implementation=None,
        **options,
    )
    network.name_or_path = network.config.name_or_path = weights.base.name  # An adapter records this name.
    _add_tokens(network, weights)
    return network


def _whole_base(weights: Weights, kind: Any, folder: str | None, **options: Any) -> Any:
    """Call `kind.from_pretrained`, which would fill with random numbers whatever the files do not give it."""
    try:
        with quietly():
            network, report = kind.from_pretrained(
                folder,
                trust_remote_code=False,
                use_kernels=False,  # On a GPU it would replace layers with code from the hub.
                output_loading_info=True,
                ignore_mismatched_sizes=True,
                **options,
            )
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot load {weights.base.name}: {first_line(error)}") from error
    config, missing, unused = weights.config(), report["missing_keys"], report["unexpected_keys"]
    if "num_labels" in options and "Classification" not in str(config.get("architectures")):
        missing, unused = missing - {"score.weight"}, {key for key in unused if "lm_head." not in key}
    text_alone = "text_config" in config and network.config.get_text_config() is network.config
    if text_alone or "quantization_config" in config:
        unused = set()  # A vision tower that is not built, or a quantiser's own tensors.
    misfits = {
        "are missing": missing,
        "have no place": unused,
        "have another shape": [key for key, *_ in report["mismatched_keys"]],
    }
    if found := [f"{len(keys)} {fault}, such as {min(keys)}" for fault, keys in misfits.items() if keys]:
        raise UserError(
            f"The tensors of {weights.base.name} do not fit its config.json: {'; '.join(found)}. {SAVE_AGAIN}"
        )
    return network


def with_adapter(network: Any, adapter: Source, **options: Any) -> Any:
    """Put an adapter on a network. Left to itself, peft would only warn of tensors that it cannot place."""
    try:
        return peft.PeftModel.from_pretrained(
            network, adapter.folder, torch_device="cpu", strict_adapter_check="error", **options
        )
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, ValueError, KeyError) as error:
        cause = f"it has no tensor {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise UserError(
            f"The adapter {adapter.name} does not fit its base model ({cause[:300]}). {SAVE_AGAIN}"
        ) from error


def _add_tokens(network: Any, weights: Weights) -> None:
    """Give the network the vocabulary of an adapter that has changed its size."""
    if not (weights.adapter and (name := weights.adapter_embeddings())):
        return
    with safetensors.safe_open(weights.adapter.folder / ADAPTER_WEIGHTS, "pt") as file:
        rows = file.get_slice(name).get_shape()[0]
        if rows != network.get_input_embeddings().num_embeddings:
            with quietly(), torch.random.fork_rng(devices=[]):
                network.resize_token_embeddings(rows, mean_resizing=False)
            # peft would load them too, but a new reward model takes the tokenizer without the adapter.
            network.get_input_embeddings().weight.data.copy_(file.get_tensor(name))


def load_frozen(model: LocalSettings) -> Any:
    """Load an unsharded copy for inference, even in the middle of sharded training."""
    with unsharded(), torch.random.fork_rng(devices=[]):
        network = load_base(model)
        if adapter := model.weights().adapter:
            # Not merged: 16 bits would round a small update away, and `compact.packed` needs the originals.
            network = with_adapter(network, adapter)
    return network.requires_grad_(False).eval()


def load_trainable(model: LocalSettings, seed: int) -> Any:
    """Load the network for training: with its existing adapter, with a new one, or for full fine-tuning."""
    weights, network = model.weights(), load_base(model)
    if weights.adapter:
        network = with_adapter(network, weights.adapter, is_trainable=True)
        _check_training_on(model, network, sharded=deepspeed.is_deepspeed_zero3_enabled())
        if model.lora is None:
            network = network.merge_and_unload().requires_grad_(True)
    elif model.lora:
        torch.manual_seed(seed)
        config = lora_config(model.lora, network=network)
        network = peft.get_peft_model(network, config, revision=weights.base.revision)
    if model.gradient_checkpointing:
        network.activation_checkpointing_enable(activation_checkpointing_kwargs={"use_reentrant": False})
    return network.train()


def check_tensors(model: LocalSettings) -> None:
    """Raise `UserError` unless the model's tensors would all load. Of its base, only the headers are read."""
    start = model.start()
    config = start.config()
    try:
        network = empty_network(config)
    except (KeyError, ValueError):  # Only vLLM can run it, and that refuses a base model with parts missing.
        if start.adapter:
            raise UserError(
                f"transformers has no language model of the type {config.get('model_type')}, so the adapter "
                f"{model.name} cannot be checked against it. Merge the adapter into its base model."
            ) from None
        return
    # A quantised model has tensors of its own, and a server that the user started has its own files.
    if "quantization_config" not in config and not (model.engine and model.engine.url):
        shapes = tensor_shapes(start.base)
        tensors = {name: torch.empty(shape, device="meta") for name, shape in shapes.items()}
        given = {"config": network.config, "state_dict": tensors, "attn_implementation": "eager"}
        with unsharded(), torch.random.fork_rng(devices=[]):
            _whole_base(start, type(network), None, device_map="meta", **given)
    if start.adapter:
        _adapter_alone(start)


def check_trainable(model: LocalSettings) -> None:
    """Raise `UserError` unless training can go on from the model's adapter as `lora` says."""
    sharded = runtime.current().trainer.zero_stage == 3
    _check_training_on(model, _adapter_alone(model.start()), sharded)


def _check_training_on(model: LocalSettings, network: Any, sharded: bool) -> None:
    if model.lora is None:
        if sharded:
            raise UserError(f"ZeRO-3 cannot merge the adapter of {model.name}. Keep model.lora set.")
        if model.dtype != "float32":
            raise UserError(
                f"model.lora=null merges the adapter of {model.name} into {model.dtype} weights, which may "
                "round most of its update away. Keep model.lora set, or set model.dtype=float32. Or train "
                f"on the result of task=export export.dtype={model.dtype}, which measures the rounding."
            )
        return
    stored, asked = _lora_layers(network), _lora_layers(blank_adapter(model, model.lora))
    if stored == asked:
        return
    config = network.active_peft_config
    remedy = "Set model.lora=null and model.dtype=float32, to merge it and train every weight."
    if stored:
        own = f"model.lora.rank={config.r} model.lora.alpha={config.lora_alpha:g}"
        if stored.keys() != asked.keys():
            names = sorted({name.rpartition(".")[2] for name in config.target_modules or ()})
            own += f" 'model.lora.targets=[{','.join(names)}]'"
        remedy = f"Set {own} to train it further. For a new adapter, merge this one first (task=export)."
    raise UserError(f"{model.name} is an adapter with other settings than model.lora. {remedy}")


def _lora_layers(network: Any) -> dict[str, tuple[int, float]]:
    """Return the rank and alpha of each layer that has LoRA."""
    return {
        name: (layer.r["default"], layer.lora_alpha["default"])
        for name, layer in network.named_modules()
        if isinstance(layer, peft.tuners.lora.LoraLayer)
    }


def _adapter_alone(weights: Weights) -> Any:
    """Return the adapter, loaded onto a base model that has no values."""
    assert weights.adapter
    config = peft.PeftConfig.from_pretrained(weights.adapter.folder)
    config.init_lora_weights = True  # Some other ways, such as PiSSA, compute with the base model's values.
    network = empty_network(weights.config())
    with unsharded(), torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
        _add_tokens(network, weights)
        return with_adapter(network, weights.adapter, config=config)


def blank_adapter(model: LocalSettings, lora: Lora) -> Any:
    """Return the model with a new adapter, both with shapes and no values."""
    network = empty_network(model.start().config())
    with torch.device("meta"), warnings.catch_warnings(action="ignore"):
        return peft.get_peft_model(network, lora_config(lora, network=network))


def lora_config(lora: Lora, task_type: str = "CAUSAL_LM", network: Any = None) -> Any:
    """Return peft's config. Of a multimodal `network`, only the language model is adapted."""
    targets = lora.targets if isinstance(lora.targets, str) else list(lora.targets)
    others = "|".join(map(re.escape, other_modalities(network) if network else ()))
    return peft.LoraConfig(
        r=lora.rank,
        lora_alpha=lora.alpha,
        target_modules=targets,
        exclude_modules=rf"({others})(\..*)?" if others else None,
        task_type=task_type,
    )


def other_modalities(network: Any) -> list[str]:
    """Return the names of the modules that text never reaches, such as a vision tower."""
    if network.config.get_text_config() is network.config:
        return []
    language_model = network.get_decoder()
    path = next(name for name, module in network.named_modules() if module is language_model)
    if not (parent := path.rpartition(".")[0]):
        return []
    return [
        f"{parent}.{name}"
        for name, module in network.get_submodule(parent).named_children()
        if module not in (language_model, network.get_output_embeddings())
    ]


def decoder(model: LocalSettings, network: Any, tokenizer: Any = None) -> Decoder:
    """Return a sampler over a live network, with the model's settings."""
    return Decoder(
        network,
        load_tokenizer(model) if tokenizer is None else tokenizer,
        thinking=model.thinking,
        context=model.context,
        batch_size=model.batch_size,
        kv_cache_bytes=None if model.kv_cache_gib is None else int(model.kv_cache_gib * GIB),
    )
