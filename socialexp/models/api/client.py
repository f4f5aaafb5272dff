"""Single HTTP attempts through the openai package, with a server's secrets kept out of what comes back."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import aiohttp
import httpx2
import openai

from socialexp.errors import UserError
from socialexp.io.secrets import HIDDEN, LONGER_THAN_A_WORD, SHORTEST_KEY
from socialexp.models.api.endpoint import Endpoint

CONNECT_SECONDS = 10
_UNCONNECTED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    text: str


Silence = Literal["no connection", "timeout", "broken connection"]
"""Why there is no response. Only with no connection is it certain that the request did not arrive."""


class Client:
    """A client for one server. It never retries, since each attempt must be paced and billed."""

    def __init__(self, model: Endpoint) -> None:
        key, url = model.key(), httpx2.URL(model.url)
        login = (url.username, url.password) if url.userinfo else None  # aiohttp refuses one in the URL.
        query = dict(url.params)
        if url.query.startswith(HIDDEN.encode()):
            raise UserError(
                f"{model.role}.base_url was stored without its query. Give the whole address again."
            )
        self._secrets = [
            # A user name and password in the URL take the API key's place.
            base64.b64encode(":".join(login).encode()).decode() if login else key or "",
            url.password,
            *(value for name, value in query.items() if name != "api-version"),
        ]
        self.sdk = openai.AsyncOpenAI(
            base_url=url.copy_with(userinfo=b"", query=None),
            default_query=query,
            api_key=key or "none",
            default_headers={"api-key": key} if key and "api-version" in query else None,  # As Azure wants.
            timeout=_timeouts(model.timeout),
            max_retries=0,
            # The default transport fills a core at about 150 calls a second.
            http_client=openai.DefaultAioHttpClient(auth=login),
        )

    async def close(self) -> None:
        await self.sdk.close()

    def hidden(self, text: str, shortest: int = SHORTEST_KEY) -> str:
        """Return the text with the secrets redacted, since some servers echo them."""
        for secret in self._secrets:
            if len(secret) >= shortest:
                text = text.replace(secret, "[key]")
        return text

    async def complete(self, body: Mapping[str, Any], timeout: float) -> Response | Silence:
        """Send one request for a chat completion."""
        try:
            # Send raw bytes: the typed call spends milliseconds on every request, and trusts any reply.
            response = await self.sdk.post(
                "/chat/completions",
                content=json.dumps(body).encode(),
                cast_to=httpx2.Response,
                options={"timeout": _timeouts(timeout)},
            )
        except openai.APIStatusError as error:
            response = error.response
        except (openai.APIError, aiohttp.ClientError) as error:  # aiohttp's: the reply is not HTTP.
            return _silence(error)
        text = response.content.decode(errors="replace")
        shortest = LONGER_THAN_A_WORD if response.is_success else SHORTEST_KEY
        return Response(response.status_code, response.headers, self.hidden(text, shortest))


def _timeouts(seconds: float) -> openai.Timeout:
    return openai.Timeout(seconds, connect=min(seconds, CONNECT_SECONDS))


def _silence(error: BaseException | None) -> Silence:
    """Go by aiohttp's own error: the openai package calls a refused or dropped connection a timeout too."""
    while error:
        if isinstance(error, _UNCONNECTED):
            return "no connection"
        if isinstance(error, aiohttp.SocketTimeoutError):
            return "timeout"
        error = error.__cause__
    return "broken connection"
