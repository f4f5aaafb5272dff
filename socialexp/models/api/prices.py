"""What a model's tokens cost: the user's own price, or the provider's in the table that genai-prices ships.

That table takes a while to import, so it is imported only when a provider's price is needed. Nothing here
asks for a newer one over the network.
"""

import dataclasses
import functools
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Protocol

from socialexp.io.secrets import without_credentials
from socialexp.models.api.endpoint import OPENAI_URL
from socialexp.pipeline.usage import Calls, Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

PRICED_BY_NAME = ("gpt-6-luna", "gpt-4o", "gpt-4o-2024-08-06", "gpt-4o-mini", "o1")
"""The names that have OpenAI's prices at any address, as behind a proxy."""
BATCH_SHARE = 0.5
"""What a batch costs of the usual price, where the table does not say."""


@dataclass(frozen=True)
class Tokens:
    """The tokens of one call. Those that were read from or written to the cache are part of `prompt`."""

    prompt: int
    completion: int
    cached: int = 0
    cache_written: int = 0


class Tariff(Protocol):
    @property
    def source(self) -> str:
        """Where the prices come from, in a few words."""

    @property
    def price(self) -> Price:
        """The plain price of a short call, now."""

    def dollars(self, tokens: Tokens, batched: bool = False) -> float: ...


@dataclass(frozen=True)
class OwnTariff:
    """A price that the user gave. A batch halves it, and gets no discount for cached tokens on top."""

    price: Price
    source: str = "as given"

    def dollars(self, tokens: Tokens, batched: bool = False) -> float:
        if batched:
            return BATCH_SHARE * self.price.of(tokens.prompt, tokens.completion)
        return self.price.of(tokens.prompt, tokens.completion, tokens.cached)


@dataclass(frozen=True)
class ListedTariff:
    """A provider's prices, which may depend on the date, the hour, the prompt's length and the service."""

    provider: "Provider"
    model: "ModelInfo"
    service_tier: str | None
    source: str

    @property
    def price(self) -> Price:
        context = {"service_tier": self.service_tier} if self.service_tier else None
        prices = self.model.get_prices(datetime.now(UTC), context)
        rates: tuple[Any, Any] = prices.input_mtok, prices.output_mtok
        prompt, completion = (float(getattr(rate, "base", rate) or 0) for rate in rates)
        return Price(prompt=prompt, completion=completion)

    def dollars(self, tokens: Tokens, batched: bool = False) -> float:
        if not batched:
            return self._calculate(tokens, {"service_tier": self.service_tier} if self.service_tier else {})
        context, uncached = {"processing": "batch"}, Tokens(tokens.prompt, tokens.completion)
        # The table has no batch prices for a provider that resells another's model.
        own = any(model is self.model for model in self.provider.models)
        listed = [variant for variant in self.model.price_variants or () if own and variant.when == context]
        if not listed:
            return BATCH_SHARE * self._calculate(uncached, {})
        stacks = any(variant.prices.cache_read_mtok is not None for variant in listed)
        return self._calculate(tokens if stacks else uncached, context)

    def _calculate(self, tokens: Tokens, context: dict[str, str]) -> float:
        from genai_prices import Usage

        usage = Usage(
            input_tokens=tokens.prompt,
            output_tokens=tokens.completion,
            cache_read_tokens=tokens.cached or None,
            cache_write_tokens=tokens.cache_written or None,
        )
        return float(self.model.calc_price(usage, self.provider, price_context=context).total_price)


def tariff_of(name: str, url: str, own: Price | None, service_tier: str | None = None) -> Tariff | None:
    """Return the prices of the model of this name at this address, or None if they are unknown.

    The address decides whose prices apply: anyone's server may borrow the name of a hosted model.
    """
    if own is not None:
        return OwnTariff(own)
    if found := _listed(name, url):
        return ListedTariff(*found, service_tier, f"{found[0].name}'s list")
    if name in PRICED_BY_NAME and (found := _listed(name, OPENAI_URL)):
        return ListedTariff(*found, service_tier, "OpenAI's list, by name alone")
    return None


@functools.cache
def _listed(name: str, url: str) -> "tuple[Provider, ModelInfo] | None":
    if not url.startswith("https://"):  # No provider is there, so the table need not be loaded.
        return None
    import genai_prices

    try:
        found = genai_prices.calc_price(genai_prices.Usage(), name, provider_api_url=without_credentials(url))
    except LookupError:
        return None
    return found.provider, found.model


def priced(calls: Calls, tariff: Tariff, batched: bool) -> Calls:
    """Return planned calls with their price, and with what a batch takes off it."""
    plain, price = Tokens(round(calls.prompt_tokens), round(calls.completion_tokens)), tariff.price
    direct = tariff.dollars(plain)
    return dataclasses.replace(
        calls,
        price=price,
        batch_saving=direct - tariff.dollars(plain, batched),
        surcharge=round(direct - price.of(plain.prompt, plain.completion), 12),
        price_source=tariff.source,
    )
