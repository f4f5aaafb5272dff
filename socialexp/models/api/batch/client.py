"""Single calls to the Files and Batch APIs. None is retried here: a second `create` could be paid for too."""

from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from typing import IO, Any, Final, Generic, TypeVar

import aiohttp
import httpx2
import openai
import pydantic

from socialexp.errors import UserError
from socialexp.models.api.client import Client
from socialexp.models.api.diagnosis import Diagnosis, Kind, diagnose, who
from socialexp.models.api.endpoint import Endpoint

T = TypeVar("T", bound=pydantic.BaseModel)

ENDPOINT: Final = "/v1/chat/completions"


class Refused(Exception):
    """The server understood a call and did not carry it out."""

    def __init__(self, diagnosis: Diagnosis) -> None:
        super().__init__(diagnosis.said)
        self.diagnosis = diagnosis


class Unanswered(Exception):
    """A call got no usable answer, so it may or may not have been carried out."""


class Garbled(Unanswered):
    """The server answered a call as a success, but not as the API does."""


class Named(pydantic.BaseModel):
    id: str


class Batch(Named):
    """The fields of a batch that we read. The openai package's own type checks none of them."""

    status: str
    input_file_id: str
    output_file_id: str | None = None
    error_file_id: str | None = None
    errors: dict[str, Any] | None = None
    request_counts: dict[str, int] | None = None

    @property
    def ended(self) -> bool:
        return self.status in ("completed", "failed", "expired", "cancelled")


class Page(pydantic.BaseModel, Generic[T]):
    data: list[T]
    has_more: bool = False


class BatchClient(Client):
    """The calls that take a batch from its input file to its results. Each may raise the errors above."""

    def __init__(self, model: Endpoint) -> None:
        super().__init__(model)
        self._model, self._files, self._batches = model, self.sdk.files, self.sdk.batches

    async def try_out(self) -> None:
        """Call both APIs, which costs nothing. Raises `UserError` if the server shows that it lacks one."""
        try:
            await self._read(Page[Named], self._batches.with_raw_response.list(limit=1))
            await self._read(Page[Named], self._files.with_raw_response.list(limit=1))
        except (Refused, Garbled) as error:
            if not (isinstance(error, Refused) and error.diagnosis.kind is Kind.LIMITED):
                raise UserError(
                    f"{who(self._model)} has no Batch API, or none that this key may use ({error}). "
                    f"Set {self._model.role}.batch=false, which asks directly, at the full price."
                ) from None
        except Unanswered:
            pass  # An outage shows nothing, and is waited out later.

    async def upload(self, name: str, file: IO[bytes]) -> str:
        call = self._files.with_raw_response.create(file=(f"socialexp-{name}.jsonl", file), purpose="batch")
        return (await self._read(Named, call)).id

    async def create(self, name: str, file_id: str) -> str:
        call = self._batches.with_raw_response.create(
            input_file_id=file_id, endpoint=ENDPOINT, completion_window="24h", metadata={"socialexp": name}
        )
        return (await self._read(Named, call)).id

    async def find(self, file_id: str) -> str | None:
        """Return the id of the batch that has this input file, or None if the account has no such batch."""
        after: Any = openai.omit
        while True:
            page = await self._read(Page[Batch], self._batches.with_raw_response.list(limit=100, after=after))
            found = next((batch.id for batch in page.data if batch.input_file_id == file_id), None)
            if found or not (page.has_more and page.data):
                return found
            after = page.data[-1].id

    async def retrieve(self, batch_id: str) -> Batch:
        return await self._read(Batch, self._batches.with_raw_response.retrieve(batch_id))

    async def download(self, file_id: str, into: IO[bytes]) -> None:
        with self._translated():
            async with self._files.with_streaming_response.content(file_id) as response:
                async for piece in response.iter_bytes():
                    into.write(piece)

    async def delete(self, file_id: str) -> None:
        await self._read(Named, self._files.with_raw_response.delete(file_id))

    async def _read(self, expected: type[T], call: Awaitable[Any]) -> T:
        with self._translated():
            text = (await call).text
        try:
            return expected.model_validate_json(text)
        except pydantic.ValidationError:
            raise Garbled(f"an answer of another kind: {self.hidden(text)[:80]!r}") from None

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except openai.APIStatusError as error:
            diagnosis = diagnose(self._model, error.status_code, self.hidden(error.response.text))
            assert diagnosis
            if error.status_code == 501 or diagnosis.kind is not Kind.FAULT:  # 501 is "not implemented".
                raise Refused(diagnosis) from None
            raise Unanswered(diagnosis.said) from None
        except (openai.APIError, httpx2.HTTPError, aiohttp.ClientError):
            raise Unanswered("no connection, or a broken one") from None
