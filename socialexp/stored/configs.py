"""Translating former config keys, in users' files, on the command line and in stored runs."""

import re
from typing import Any

PRESENT = {"pass_tokens": "micro_batch_tokens", "samples": "group_size", "most": "max_coalitions"}


def present_key(key: str) -> str:
    """Return a dotted config key under its present name."""
    node, _, name = key.rpartition(".")
    applies = {
        "pass_tokens": node.startswith("method"),
        "samples": node == "method",
        "most": node.endswith("credit.estimator"),
    }
    return f"{node}.{PRESENT[name]}" if applies.get(name) else key


def present_config(node: Any, key: str = "") -> Any:
    """Return a config's node, which lies at `key`, with its keys and interpolations under present names."""
    if isinstance(node, str) and "${" in node:
        return re.sub(r"(?<=[{:])method\.[\w.]+", lambda found: present_key(found[0]), node)
    if not isinstance(node, dict):
        return node
    present = {}
    for name, value in node.items():
        path = f"{key}.{name}".lstrip(".")
        # A node that has both names belongs to a class of the user's, in which they mean two things.
        renames = present_key(path) != path and PRESENT[name] not in node
        present[PRESENT[name] if renames else name] = present_config(value, path)
    return present


def present_override(override: str) -> str:
    """Return a command line's override under the present names of its key and of the keys in its value."""
    typed, equals, value = override.partition("=")
    key = typed.lstrip("+~")
    if value.startswith("{"):
        value = re.sub(r"\w+(?=\s*:)", lambda found: present_key(f"{key}.{found[0]}").split(".")[-1], value)
    return typed.removesuffix(key) + present_key(key) + equals + present_config(value)
