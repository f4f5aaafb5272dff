"""Experiments on an architecture, run on a stand-in that is built from its config alone.

The stand-in has the real code and every layer at its real width. Its weights are random and take almost no
memory, so a model of any size is examined in seconds, before any download.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from socialexp.models.local.kv_cache import Layout
from socialexp.models.local.switches import quietly, unsharded

IMPLEMENTATION = "socialexp_probe"
TRUNK, BRANCH = 7, 6
"""The lengths in tokens of the probe's prompt, and of each of its two completions."""
REACH = 4
"""Windows and chunks are cut to this many tokens, so that so short a probe crosses their borders."""
RANK = 16
SMALL = 2**16
"""A weight with at most this many elements is stored in full."""
TOLERANCE = 2e-3
"""The largest difference that is put down to rounding, as a share of what another context changes."""
ROUNDING = 1e-5
"""The same as a share of the hidden states' size, for a stand-in in which the context changes little."""
DRAWS = 3
"""How many inputs are tried. Rounding can send a token to another expert on one, but a leak shows on all."""

_REACHES = re.compile(r"(window|window_size|chunk_size|floor_scale|index_topk)$")


def beyond_plain_attention(module: Any, mask: Any, options: Mapping[str, Any]) -> str | None:
    """Return what a call of the attention function asks for besides a scale and a sliding window, if any."""
    if mask is not None:
        return "a mask of its own"
    if options.get("is_causal") is False or not getattr(module, "is_causal", True):
        return "attention to later tokens"
    for name, value in options.items():
        if (isinstance(value, Tensor) and name != "position_ids") or (name == "softcap" and value):
            return f"the attention option {name}"
    return None


def parsed(config: Mapping[str, Any]) -> Any:
    """Return the transformers config for the contents of a config.json."""
    kind = transformers.CONFIG_MAPPING[config["model_type"]]
    return kind.from_dict(kind._decode_special_floats(dict(config)))  # JSON has no infinity.


class _Trial(NamedTuple):
    """Two sequences with the same prompt and last token, and their states under the model's own attention."""

    ids: Tensor
    states: Tensor
    tolerance: Tensor

    def same(self, one: Tensor, other: Tensor) -> bool:
        return bool((one - other).abs().max() <= self.tolerance)


class Probe:
    """A stand-in for the model with this config.json. It raises whatever the model's own code does."""

    def __init__(self, config: Mapping[str, Any], attention: str) -> None:
        self._network = _stand_in(_shortened(parsed(config).to_dict()), attention)
        self._text = self._network.config.get_text_config()
        self._trials: dict[int, _Trial] = {}
        self._calls: list[tuple[int, ...]] = []
        self.keeps_logits = True
        """Whether every pass has returned its output layer's result as it was, neither scaled nor capped."""

    def is_causal(self) -> bool:
        """Return whether a token's output is independent of later tokens and of the rest of its batch."""
        return any(
            trial.same(self._states(trial.ids[:1, : TRUNK + 2])[0], trial.states[0, : TRUNK + 2])
            for trial in map(self._trial, range(DRAWS))
        )

    def packs(self) -> bool:
        """Return whether two completions in one row give the same results as apart.

        That holds if tokens meet only in plain attention, and know their place only from `position_ids`.
        """
        for trial in map(self._trial, range(DRAWS)):
            row = self._packed(torch.cat([trial.ids[0], trial.ids[1, TRUNK:]]))
            if row is None or len(self._calls) < self._text.num_hidden_layers:
                return False
            if trial.same(row, torch.cat([trial.states[0], trial.states[1, TRUNK:]])):
                return True
        return False

    def has_uniform_cache(self) -> bool:
        """Return whether `packs` saw one attention call per layer, each of the shape in the config."""
        try:
            layout = Layout(self._network)
        except Exception:  # A config whose layers differ refuses to give one value for all.
            return False
        shape = (self._text.num_attention_heads, layout.kv_heads, layout.head_size, layout.head_size)
        return self._calls == [shape] * layout.layers

    def _trial(self, draw: int) -> _Trial:
        if draw not in self._trials:
            generator = torch.Generator().manual_seed(draw)
            ids = torch.randint(self._text.vocab_size, (2, TRUNK + BRANCH), generator=generator)
            ids[1, :TRUNK], ids[1, -1] = ids[0, :TRUNK], ids[0, -1]
            states = self._states(ids)
            signal, noise = (states[0, -1] - states[1, -1]).abs().max(), ROUNDING * states.abs().max()
            if not signal > 10 * noise:
                raise ValueError("The stand-in's output does not follow from its input.")
            self._trials[draw] = _Trial(ids, states, max(TOLERANCE * signal, noise))
        return self._trials[draw]

    def _packed(self, ids: Tensor) -> Tensor | None:
        positions = torch.tensor([*range(TRUNK + BRANCH), *range(TRUNK, TRUNK + BRANCH)])
        config, self._calls = self._network.config, []
        usual, config._attn_implementation = config._attn_implementation, IMPLEMENTATION
        try:
            return self._states(ids[None], position_ids=positions[None], probe=(positions, self._calls))[0]
        except Exception:  # A model's code can fail in any way on an unexpected attention function.
            return None
        finally:
            config._attn_implementation = usual

    @torch.no_grad()
    def _states(self, ids: Tensor, **inputs: Any) -> Tensor:
        """Run the network, and return the input of its output layer."""
        seen = []

        def watch(_: Any, states: tuple[Tensor], logits: Tensor) -> Tensor:
            seen.extend([states[0], logits * 100])  # Large enough to meet any cap.
            return seen[1].clone()

        with self._network.get_output_embeddings().register_forward_hook(watch), _LowRank():
            logits = self._network(input_ids=ids.contiguous(), use_cache=False, **inputs).logits
        self.keeps_logits &= torch.equal(logits, seen[1])
        return seen[0]


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> tuple[Tensor, None]:
    """Attend within the probe's row, in which the second completion must not see the first."""
    if problem := beyond_plain_attention(module, attention_mask, options):
        raise NotImplementedError(problem)
    positions, calls = options["probe"]
    calls.append((query.shape[1], key.shape[1], key.shape[3], value.shape[3]))
    visible = torch.ones(len(positions), len(positions), dtype=torch.bool).tril()
    visible[-BRANCH:, TRUNK:-BRANCH] = False
    if window := options.get("sliding_window"):
        visible &= positions[:, None] - window < positions
    outputs = functional.scaled_dot_product_attention(
        query, key, value, visible, scale=options.get("scaling"), enable_gqa=True
    )
    return outputs.transpose(1, 2).contiguous(), None


transformers.AttentionInterface.register(IMPLEMENTATION, _attend)


def _shortened(config: dict[str, Any]) -> dict[str, Any]:
    """Return the config with narrow MLPs, and with every window that a prompt could exceed cut to `REACH`."""
    context = config.get("max_position_embeddings") or float("inf")
    changed = dict(config)
    for name, value in config.items():
        if name == "text_config" and value:
            changed[name] = _shortened(value)
        elif type(value) is int and _REACHES.search(name) and REACH < value < context:
            changed[name] = REACH
        elif type(value) is int and "intermediate_size" in name:
            changed[name] = min(value, 4 * RANK)
    return changed


def empty_network(config: Mapping[str, Any], attention: str = "eager") -> Any:
    """Return the network for the contents of a config.json, with weights that have shapes and no values."""
    with unsharded(), quietly(), torch.device("meta"):
        return transformers.AutoModelForCausalLM.from_config(
            parsed(config),
            dtype=torch.float32,
            attn_implementation=attention,
            experts_implementation="eager",
            trust_remote_code=False,
        )


def _stand_in(config: Mapping[str, Any], attention: str) -> Any:
    with unsharded(), quietly(), torch.random.fork_rng(devices=[]):
        network = empty_network(config, attention)
        for module in network.modules():
            for name, buffer in list(module.named_buffers(recurse=False)):
                setattr(module, name, torch.zeros_like(buffer, device="cpu"))
        network.initialize_weights()  # This fills the buffers, such as the rotary frequencies.
    generator = torch.Generator().manual_seed(0)
    for module in network.modules():
        for name, weight in list(module.named_parameters(recurse=False)):
            setattr(module, name, torch.nn.Parameter(_random(weight.shape, generator), requires_grad=False))
    return network.eval()


def _random(shape: torch.Size, generator: torch.Generator) -> Tensor:
    """Return random weights that keep a signal's size. The rows of a large one overlap in memory."""
    if len(shape) < 2:
        return 0.5 + torch.rand(shape, generator=generator) / 2
    if shape.numel() <= SMALL:
        return torch.randn(shape, generator=generator) / shape[-1] ** 0.5
    values = torch.randn(sum(shape), generator=generator) / shape[-1] ** 0.5
    return values.as_strided(shape, (1,) * len(shape))


class _LowRank(TorchFunctionMode):
    """Replaces each large linear map by one of low rank. Like the real one, it acts on each token alone."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        if function is functional.embedding:
            return arguments[1][arguments[0]]
        if function is functional.linear and len(arguments) > 1 and arguments[1].numel() > SMALL:
            states, weight = arguments[:2]
            rank = min(RANK, *weight.shape)
            return states @ weight[:rank].T @ weight[:, -rank:].T * (weight.shape[1] / rank) ** 0.5
        return function(*arguments, **options or {})
