"""What a model's tokens cost: the user's own price, or the provider's in the table that genai-prices ships.

That table takes a while to import, so it is imported only when a provider's price is needed. Nothing here
asks for a newer one over the network.
"""

import functools
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from socialexp.io.secrets import without_credentials
from socialexp.models.api.endpoint import OPENAI_URL
from socialexp.models.messages import Reply
from socialexp.pipeline.usage import Calls, Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

PRICED_BY_NAME = ("gpt-6-luna", "gpt-4o", "gpt-4o-2024-08-06", "gpt-4o-mini", "o1")
"""The names that have OpenAI's prices at any address, as behind a proxy."""
BATCH_SHARE = 0.5
"""What a batch costs of the usual price, where the table does not say."""


@dataclass(frozen=True)
class OwnTariff:
    """A price that the user gave. A batch halves it, and gets no discount for cached tokens on top."""

    price: Price
    source: str = "as given"

    def dollars(self, reply: Reply) -> float:
        if reply.batched:
            return BATCH_SHARE * self.price.of(reply.prompt_tokens, reply.completion_tokens)
        return self.price.of(reply.prompt_tokens, reply.completion_tokens, reply.cached_tokens)


@dataclass(frozen=True)
class ListedTariff:
    """A provider's prices, which may depend on the date, the hour, the prompt's length and the service."""

    provider: "Provider"
    model: "ModelInfo"
    service: dict[str, str]
    """The request's service tier, if it names one."""
    source: str

    @property
    def price(self) -> Price:
        """The plain price of a short call, now."""
        prices = self.model.get_prices(datetime.now(UTC), self.service)
        rates: tuple[Any, Any] = prices.input_mtok, prices.output_mtok
        prompt, completion = (float(getattr(rate, "base", rate) or 0) for rate in rates)
        return Price(prompt=prompt, completion=completion)

    def dollars(self, reply: Reply) -> float:
        if not reply.batched:
            return self._calculate(reply, self.service)
        context, uncached = {"processing": "batch"}, replace(reply, cached_tokens=0, cache_written_tokens=0)
        # The table has no batch prices for a provider that resells another's model.
        own = any(model is self.model for model in self.provider.models)
        listed = [variant for variant in self.model.price_variants or () if own and variant.when == context]
        if not listed:
            return BATCH_SHARE * self._calculate(uncached, {})
        stacks = any(variant.prices.cache_read_mtok is not None for variant in listed)
        return self._calculate(reply if stacks else uncached, context)

    def _calculate(self, reply: Reply, context: dict[str, str]) -> float:
        from genai_prices import Usage

        usage = Usage(
            input_tokens=reply.prompt_tokens,
            output_tokens=reply.completion_tokens,
            cache_read_tokens=reply.cached_tokens or None,
            cache_write_tokens=reply.cache_written_tokens or None,
        )
        return float(self.model.calc_price(usage, self.provider, price_context=context).total_price)


Tariff = OwnTariff | ListedTariff


def tariff_of(name: str, url: str, own: Price | None, service_tier: Any = None) -> Tariff | None:
    """Return the prices of the model of this name at this address, or None if they are unknown.

    The address decides whose prices apply: anyone's server may borrow the name of a hosted model.
    """
    if own is not None:
        return OwnTariff(own)
    service = {"service_tier": service_tier} if isinstance(service_tier, str) else {}
    if found := _listed(name, url):
        return ListedTariff(*found, service, f"{found[0].name}'s list")
    if name in PRICED_BY_NAME and (found := _listed(name, OPENAI_URL)):
        return ListedTariff(*found, service, "OpenAI's list, by name alone")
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
    plain = Reply("", False, round(calls.prompt_tokens), round(calls.completion_tokens))
    direct, price = tariff.dollars(plain), tariff.price
    return replace(
        calls,
        price=price,
        batch_saving=direct - tariff.dollars(replace(plain, batched=batched)),
        surcharge=round(direct - price.of(plain.prompt_tokens, plain.completion_tokens), 12),
        price_source=tariff.source,
    )
