"""Moving a batch's results into the reply cache.

The job that fetches them may not be the one that asked, so it cannot tell which are readable. Each is stored
as it came, under a key of its own, and is read when its item runs again.
"""

import asyncio
import dataclasses
import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from socialexp.io.hashing import digest
from socialexp.io.secrets import LONGER_THAN_A_WORD
from socialexp.models import cache
from socialexp.models.api.batch.records import Record
from socialexp.models.api.completion import read_completion
from socialexp.models.api.diagnosis import Diagnosis, Kind, diagnose
from socialexp.models.api.endpoint import Endpoint
from socialexp.models.messages import Reply, Request

if TYPE_CHECKING:
    from socialexp.models.api.batch.client import Batch, BatchClient


def batch_key(model: Endpoint, request: Request) -> str:
    return digest([model.identity(), "batch", request.keyed()])


def stored_reply(stored: Mapping[str, Any], request: Request) -> Reply | None:
    """Return the reply in an entry under a `batch_key`, or None if the batch rejected the request."""
    return None if stored["completion"] is None else _reply(stored["completion"], request)


def _reply(completion: str, request: Request) -> Reply:
    return dataclasses.replace(read_completion(completion, request), batched=True)


def mark_rejected(key: str) -> None:
    """Have a request sent directly. If it is rejected again, that costs nothing and names the cause."""
    cache.save(key, {"completion": None})


@dataclass
class Results:
    """What a batch's output and error files held."""

    completed: int = 0
    """How many requests the server ran, and so billed."""
    stored: int = 0
    dollars: float = 0.0
    rejected: dict[str, Diagnosis] = field(default_factory=dict)
    """The requests that another batch would not help, by key."""


async def store_results(
    model: Endpoint, client: "BatchClient", batch: "Batch", record: Record, folder: Path
) -> Results:
    """Download an ended batch's files, and store its replies. Doing it twice does no harm."""
    results, keys = Results(), set(record.keys)
    for file_id in filter(None, (batch.output_file_id, batch.error_file_id)):
        with tempfile.TemporaryFile(dir=folder) as file:
            await client.download(file_id, file)
            file.seek(0)
            for line in file:
                key, status, body = _response(
                    client.hidden(line.decode(errors="replace"), LONGER_THAN_A_WORD)
                )
                if key in keys:
                    _take(model, key, status, body, results)
                await asyncio.sleep(0)  # Let a stop signal through.
    return results


def _response(line: str) -> tuple[str | None, int, str]:
    """Return a line's key, status and body. The key is None if it holds no response, as after expiry."""
    try:
        result = json.loads(line)
        response = result["response"]
        return str(result["custom_id"]), int(response["status_code"]), json.dumps(response["body"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return None, 0, ""


def _take(model: Endpoint, key: str, status: int, body: str, results: Results) -> None:
    if status == 200:
        results.completed += 1
        results.dollars += model.dollars(_reply(body, Request([], max_tokens=0)))
    if (diagnosis := diagnose(model, status, body)) is None:
        cache.save(key, {"completion": body})
        results.stored += 1
    elif diagnosis.kind not in (Kind.FAULT, Kind.LIMITED):
        results.rejected[key] = diagnosis
