"""Keeping keys and passwords out of what is shown or stored."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

SHORTEST_KEY = 8
"""Anything shorter is a placeholder for a server that wants no key, and may be an ordinary word."""
LONGER_THAN_A_WORD = 16
"""A shorter key, such as "anything", may turn up in a model's speech by chance."""

_SECRET_NAME = re.compile(r"(^|[_-])(api.?key|password|authorization|token)$", re.I)
_URL = re.compile(r"""(\w+://)(?:[^/\s]*@)?([^\s?'"]*)(?:\?[^\s'"]*)?""")


def without_credentials(text: str) -> str:
    """With the user, password and query taken out of every URL."""
    return _URL.sub(r"\1\2", text)


def without_secrets(value: Any) -> Any:
    """A config less the entries that are named like a secret, and its URLs' credentials."""
    if isinstance(value, Mapping):
        return {key: without_secrets(v) for key, v in value.items() if not _SECRET_NAME.search(str(key))}
    if isinstance(value, list | tuple):
        return [without_secrets(item) for item in value]
    return without_credentials(value) if isinstance(value, str) else value


def secrets_in(config: Any) -> Iterator[str]:
    """The values of the entries that are named like a secret."""
    for key, value in config.items() if isinstance(config, Mapping) else ():
        if isinstance(value, str) and _SECRET_NAME.search(str(key)):
            yield value
        yield from secrets_in(value)


def is_variable_name(text: str) -> bool:
    """Whether it is safe to show. Some providers' keys are valid names too, but long and of mixed case."""
    return text.isidentifier() and (text.isupper() or len(text) < 24)
