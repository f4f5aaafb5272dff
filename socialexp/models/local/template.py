"""What a model's chat template does, found from its files."""

import functools
from dataclasses import dataclass
from pathlib import Path

from socialexp.models.local import tokens
from socialexp.models.local.weights import Weights


@dataclass(frozen=True)
class Quirks:
    """The ways in which a template is not ordinary."""

    drops_system: bool = False
    """Whether it leaves out a system message without an error."""
    end_of_turn: int | None = None
    """The token that ends a reply, if that is not the tokenizer's EOS."""


def quirks(weights: Weights) -> Quirks:
    template = weights.chat_template()
    return _quirks(weights.tokenizer.folder, template) if template else Quirks()


def reasons(template: str, thinking: bool) -> bool:
    """Return whether the model reasons before it replies: by its template's switch, or else always."""
    if "enable_thinking" in template:
        return thinking
    return (
        "add_generation_prompt" in template and "<think>" in template.rpartition("add_generation_prompt")[2]
    )


@functools.cache
def _quirks(folder: Path, template: str) -> Quirks:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    end = tokens.end_of_turn(tokenizer)
    return Quirks(
        drops_system=tokens.system_handling(tokenizer) == "dropped",
        end_of_turn=None if end == tokenizer.eos_token_id else end,
    )
