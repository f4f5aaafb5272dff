"""Keeping keys and passwords out of what is shown or stored."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl

from socialexp.io.hashing import digest

SHORTEST_KEY = 8
"""A key of fewer characters is a placeholder for a server that needs none, and may be an ordinary word."""
LONGER_THAN_A_WORD = 16
"""A key of fewer characters, such as "anything", may appear in a model's reply by chance."""
HIDDEN = "hidden-"
"""Begins what stands for a URL's query in all that is shown or stored."""

_SECRET_NAME = re.compile(r"(^|[_-])(api.?key|password|authorization|token)$", re.I)
_SAME_SERVER = re.compile(
    r".*(key|token|secret|password|signature|credential)|auth(orization)?|code|sig|api-version", re.I
)
"""The names in a query that choose no server: secrets, and the version of Azure's protocol."""
# In a sweep, Hydra puts a backslash before a value's colons and spaces, and commas between its values.
_LOGIN = re.compile(r"(?<=://)(?:\\ |[^/\s])*@")
_QUERY = re.compile(r"""(://[^\s?'"]*)\?([^\s'"]*)""")


def without_credentials(text: str) -> str:
    """Return the text with the user, password and query removed from every URL.

    Any part of a query may be a secret, so none is shown. A digest stands for those that may choose a server.
    """
    return _QUERY.sub(lambda url: url[1] + _hidden(url[2]), _LOGIN.sub("", text))


def _hidden(query: str) -> str:
    if re.fullmatch(rf"{HIDDEN}[0-9a-f]{{12}}", query):
        return f"?{query}"
    pairs = parse_qsl(query.replace("\\", ""), keep_blank_values=True)
    chosen = sorted(pair for pair in pairs if not _SAME_SERVER.fullmatch(pair[0]))
    return f"?{HIDDEN}{digest(chosen)[:12]}" if chosen else ""


def without_secrets(value: Any) -> Any:
    """Return a config without the entries that are named like a secret, and without its URLs' credentials."""
    if isinstance(value, Mapping):
        return {key: without_secrets(v) for key, v in value.items() if not _SECRET_NAME.search(str(key))}
    if isinstance(value, list | tuple):
        return [without_secrets(item) for item in value]
    return without_credentials(value) if isinstance(value, str) else value


def secrets_in(config: Any) -> Iterator[str]:
    """Yield the values of the config entries that are named like a secret."""
    return (value for key, value in text_entries(config) if _SECRET_NAME.search(key))


def text_entries(config: Any) -> Iterator[tuple[str, str]]:
    """Yield the key and the value of each entry whose value is a text, at any depth and inside lists too."""
    if isinstance(config, Mapping):
        for key, value in config.items():
            yield from [(str(key), value)] if isinstance(value, str) else text_entries(value)
    elif isinstance(config, list | tuple):
        for item in config:
            yield from text_entries(item)


def is_variable_name(text: str) -> bool:
    """Return whether the text is an environment variable's name, and so safe to show, rather than a key.

    Some providers' keys are valid identifiers too, but they are long and of mixed case.
    """
    return text.isidentifier() and (text.isupper() or len(text) < 24)
