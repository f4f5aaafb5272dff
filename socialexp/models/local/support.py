"""What socialexp can do with an architecture. It is found by experiment, so that no list can miss one."""

import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from socialexp.errors import UserError

PLAIN = ("llama", "qwen2", "qwen3")
"""The architectures whose layers are fused whole. They pass every experiment in the tests, so a run skips
those, and its plan needs no torch."""


@dataclass(frozen=True)
class Support:
    """The findings on one architecture. The defaults are those of a plain transformer."""

    packs: bool = True
    """Whether sequences can share a row. If not, the learner pads them into a batch."""
    decodes: bool = True
    """Whether the local decoder can run it."""
    classifies: bool = True
    """Whether transformers has a version with a score head."""
    attention: str = "sdpa"
    """The attention implementation to load it with."""
    untrainable: str | None = None
    """Why it cannot be trained."""


def support(config: Mapping[str, Any]) -> Support:
    """Return what can be done with the model that has this config.json. It needs no weights."""
    return Support() if config.get("model_type") in PLAIN else examined(json.dumps(config, sort_keys=True))


@functools.cache
def examined(config_json: str) -> Support:
    import transformers

    from socialexp.models.local.probe import Probe, parsed
    from socialexp.models.local.switches import quietly

    config, problem = json.loads(config_json), ""
    built: list[Support] = []
    for attention in ("sdpa", "eager"):
        try:
            with quietly():
                probe = Probe(config, attention)
                classifies = type(parsed(config)) in transformers.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING
                built.append(Support(packs=False, decodes=False, classifies=classifies, attention=attention))
                causal, packs = probe.is_causal(), probe.packs()
        except Exception as error:  # A model's code can fail in any way.
            problem = f"{type(error).__name__}: {error}".splitlines()[0][:120]
            continue
        untrainable = None if probe.keeps_logits else "it scales or caps its logits"
        return replace(
            built[-1],
            packs=packs,
            decodes=packs and probe.has_uniform_cache(),
            untrainable=untrainable if causal else "its output for a token depends on later tokens",
        )
    if built:  # It may need a GPU's kernels. A padded batch through its own code assumes the least.
        return built[0]
    return Support(False, False, False, untrainable=f"transformers cannot build it ({problem})")


def text_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the language model's settings, which config.json may nest, or leave to their defaults."""
    if config.get("model_type") in PLAIN:
        return dict(config)
    return dict(_text_config(json.dumps(config, sort_keys=True)))


@functools.cache
def _text_config(config_json: str) -> dict[str, Any]:
    import transformers

    from socialexp.models.local.probe import parsed

    config = json.loads(config_json)
    if config.get("model_type") not in transformers.CONFIG_MAPPING:
        return config
    try:
        text = parsed(config).get_text_config()
    except Exception as error:  # Its validators' errors have no base class in common.
        raise UserError(f"transformers rejects the model's config.json. Mend it: {error}") from None
    return text.to_dict() | {"max_position_embeddings": getattr(text, "max_position_embeddings", None)}
