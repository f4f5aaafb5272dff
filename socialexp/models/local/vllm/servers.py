"""Finding a server that holds a model's base weights: the given one, or one of those on this node.

Each node has servers of its own, which its ranks share through a locked file. The rank that first needs a
server starts it, and it lasts until the job ends.
"""

import asyncio
import dataclasses
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from socialexp.errors import Stopped, UserError
from socialexp.io.files import load_json, write_json
from socialexp.io.hashing import digest
from socialexp.io.locks import Lock
from socialexp.io.secrets import without_credentials
from socialexp.models.local.vllm import plan, process
from socialexp.models.local.vllm.client import POLL_SECONDS, Client, wait_for
from socialexp.models.local.weights import Source, downloaded, locate
from socialexp.pipeline import runtime
from socialexp.pipeline.progress import console, say


@dataclass(frozen=True)
class Route:
    """Where a model's requests go."""

    client: Client
    name: str
    """The name under which the server offers the weights."""
    version: str
    """A name for the weights themselves. It salts the prefix cache, so that others' entries never match."""


def first_rank_here() -> int:
    """Return the first rank of this node, which names the node."""
    ranks = runtime.current().ranks
    return ranks.rank - ranks.local_rank


def node_folder() -> Path:
    """Return this node's folder for temporary files."""
    (folder := runtime.current().scratch() / f"vllm-{first_rank_here()}").mkdir(parents=True, exist_ok=True)
    return folder


def adapter_prefix() -> str:
    """Return the start of the names of this job's adapters. Other jobs may use the same server."""
    return f"socialexp-{digest(str(runtime.current().scratch()))[:12]}-"


async def route_to(use: plan.Use, base: Source, version: str) -> Route:
    """Return a route to the weights in `base`, which stay on their server until the stage ends."""
    if url := (engine := plan.engine_of(use.model)).url:
        return await given_server(url, engine.timeout, base)
    spec = plan.spec_for(use)
    kind = digest([plan.architecture(use.model), dataclasses.asdict(spec)])
    async with _servers() as servers:
        alike = [server for server in servers if server.kind == kind]
        if not (server := next((each for each in alike if each.version == version), None)):
            weights = await asyncio.to_thread(downloaded, base)
            if server := next((each for each in alike if not each.users), None):
                server.version = ""  # In case the reload is cut short.
                await server.client().reload_weights(weights)
            else:
                servers.append(server := await _start(use, spec, kind, weights, len(servers)))
            server.version = version
        server.users = sorted({*server.users, runtime.current().ranks.rank})
    runtime.current().shared(_Lease, _Lease)
    return Route(server.client(), process.BASE, version)


async def given_server(url: str, timeout: float, base: Source) -> Route:
    """Wait for a server that the user started, and check its settings and that it serves `base`."""
    client = Client(url, patience=timeout)
    if not await client.is_healthy():
        say(f"Waiting up to {timeout:g} seconds for the vLLM server at {without_credentials(url)}")
        await client.wait_until_up(timeout)
    card = (await client.models())[0]
    if not _is_served(base, card):
        raise client.error(f"serves {card.get('root')}. This job needs one that serves {base.name}")
    # After top-k of 1, the token that is left has all the probability.
    probe = {"model": card["id"], "prompt": [1], "max_tokens": 1, "temperature": 1, "top_k": 1, "logprobs": 0}
    [choice] = await client.complete(probe | {"return_tokens_as_token_ids": True})
    if choice["logprobs"]["token_logprobs"] != [0]:
        raise client.error(
            "leaves the temperature out of its log-probabilities. "
            "Restart it with --logprobs-mode processed_logprobs"
        )
    runtime.current().lasting((_Guest, url), lambda: _Guest(url))
    return Route(client, card["id"], base.identity())


def _is_served(base: Source, card: dict[str, str]) -> bool:
    root = card.get("root") or ""
    if {root, card["id"]} & {base.name, str(base.folder)}:
        return True
    return Path(root, "config.json").is_file() and locate(root).base.identity() == base.identity()


class _Guest:
    """Takes this job's adapters off a server that outlives the job."""

    def __init__(self, url: str) -> None:
        self._url, self._prefix = url, adapter_prefix()

    def close(self) -> None:
        if runtime.current().ranks.is_main:
            with suppress(UserError, Stopped, TimeoutError):
                wait_for(asyncio.wait_for(Client(self._url).unload_adapters(self._prefix), 10))


@dataclass
class _Server:
    kind: str
    """Servers of one kind were started with the same flags, and can hold each other's weights."""
    socket: str
    log: str
    version: str = ""
    """The weights that it holds now."""
    users: list[int] = dataclasses.field(default_factory=list)
    """The ranks that use those weights in the running stage."""

    def client(self) -> Client:
        return Client(socket=self.socket, log=Path(self.log))


@asynccontextmanager
async def _servers() -> AsyncIterator[list[_Server]]:
    """Lock the list of this node's servers, and store what the block makes of it.

    Servers start under the lock, one at a time, since each measures the free memory as it starts.
    """
    path = node_folder() / "servers.json"
    lock = Lock(path.with_suffix(".lock"))
    while not lock.acquire(seconds=0):
        runtime.current().check_stop()
        await asyncio.sleep(POLL_SECONDS / 5)
    try:
        servers = [_Server(**entry) for entry in load_json(path)["servers"]] if path.exists() else []
        try:
            yield servers
        finally:
            write_json(path, {"servers": [dataclasses.asdict(server) for server in servers]})
    finally:
        lock.close()


class _Lease:
    """Frees the servers that this rank used, when the stage ends, to take other weights."""

    async def close(self) -> None:
        with suppress(Stopped):
            async with _servers() as servers:
                for server in servers:
                    server.users = [rank for rank in server.users if rank != runtime.current().ranks.rank]


async def _start(use: plan.Use, spec: plan.ServerSpec, kind: str, weights: Path, number: int) -> _Server:
    job = runtime.current()
    log = (job.run_dir or job.cache_dir) / "vllm" / f"rank{first_rank_here()}-server{number}.log"
    console.print(f"Starting vLLM for {use.model.name}, which may take minutes. Its log is {log}")
    started = process.ServerProcess(spec.engine, process.flags(spec, weights), log)
    server = _Server(kind, started.socket, str(log))
    try:
        await server.client().wait_until_up(spec.engine.timeout, started.running)
    except BaseException:
        started.close()
        raise
    job.lasting(started, lambda: started)
    return server
