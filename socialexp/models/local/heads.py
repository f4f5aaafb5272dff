"""The attention heads that a config states, which decide the size of a KV cache."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self


class Heads(NamedTuple):
    """How many query heads and KV heads an attention layer has, and the size of each."""

    queries: int
    keys: int
    size: int

    @classmethod
    def of(cls, setting: Callable[[str], Any]) -> Self:
        """Read them from a config. `setting` returns the value of a key, or None."""
        queries = setting("num_attention_heads")
        size = setting("head_dim") or (setting("hidden_size") or 0) // queries
        return cls(queries, setting("num_key_value_heads") or queries, size)

    def token_bytes(self, layers: int, number_bytes: int) -> int:
        """Return what one token's keys and values take in a KV cache."""
        return layers * 2 * self.keys * self.size * number_bytes
