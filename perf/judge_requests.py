"""What the training judge of SAVOIR's ablation is really sent at each cost, beside what the plan expects.

The credit rules run as configured, on SOTOPIA-pi's scenarios. Every dialogue runs to its turn limit, as the
plan assumes, and its lines are drawn from the SOTOPIA episodes that people rated. The judge only records
requests. They are counted with gpt-4o's tokenizer, which needs `pip install tiktoken`.
"""

import asyncio
import dataclasses
import itertools
import json
import os
import random
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from perf.thrifty import configured
from socialexp.dialogue.episodes import EndRules, run_episode
from socialexp.dialogue.parties import Player, Seating
from socialexp.dialogue.sotopia.people import episode_rating_files, read_rated_episodes
from socialexp.dialogue.sotopia.scenarios import Scenarios
from socialexp.dialogue.state import Dialogue, Task, Turn
from socialexp.io.hashing import derive_seed, seeded_sample
from socialexp.methods.credit.rule import Cast
from socialexp.methods.dialogue_stages import Side
from socialexp.models.api.model import ApiModel
from socialexp.models.messages import Reply, Request
from socialexp.pipeline.component import component
from socialexp.pipeline.runtime import Runtime
from tests.server import instance

ROWS = ("sotopia_rl", "utility_only", "shapley_only", "full")
RULES = EndRules()
FRAMING = 11
"""The tokens that the chat format adds to a system message, a user message and the start of the reply."""
LEAST_CACHED, CACHE_STEP = 1024, 128
"""OpenAI caches a prefix from this many tokens on, in these steps."""

Encode = Callable[[str], Sequence[int]]


@component
class Reciter(Player):
    lines: tuple[str, ...]

    async def act(self, dialogue: Dialogue, seed: int) -> Turn:
        return Turn(dialogue.next_seat, "speak", random.Random(seed).choice(self.lines))


@component
class Recorder(ApiModel):
    log: Any = dataclasses.field(default_factory=list, metadata={"keyed": False})

    async def generate(self, request: Request) -> Reply:
        reply = json.dumps(instance(request.schema, random.Random(0)))
        self.log.append((request, reply))
        return Reply(reply)


def cacheable(prompts: Sequence[Sequence[int]]) -> int:
    """Return the tokens that a provider's cache would serve if it held every earlier prompt."""
    shared = (
        next((place for place, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), len(one))
        for one, other in itertools.pairwise(sorted(map(list, prompts)))
    )
    return sum(tokens // CACHE_STEP * CACHE_STEP for tokens in shared if tokens >= LEAST_CACHED)


async def _row(row: str, cost: str, tasks: Sequence[Task], player: Player, encode: Encode) -> dict[str, Any]:
    rule, judge = configured(row, cost), Recorder(role="train_judge", name="gpt-4o", explains=cost == "paper")
    cast = Cast(judge=judge, rules=RULES, players=(player, player) if getattr(rule, "rollouts", 0) else None)
    planned = []
    for number, task in enumerate(tasks):
        episode = await run_episode(
            task.id, task, Seating((player, player)), None, RULES, derive_seed(task.id)
        )
        side = Side(episode, number % 2)
        await rule.assess(side, cast, number)
        planned += rule.calls(cast, [task], side.seat, len(side.turns))

    prompts = [encode("\n".join(m["content"] for m in request.messages)) for request, _ in judge.log]
    return {
        "calls": {"planned": sum(calls.count for calls in planned), "sent": len(prompts)},
        "prompt_tokens": {
            "planned": sum(calls.count * calls.prompt_tokens for calls in planned),
            "sent": sum(len(prompt) + FRAMING for prompt in prompts),
            "cacheable": cacheable(prompts),
            "schemas": sum(len(encode(json.dumps(r.schema, separators=(",", ":")))) for r, _ in judge.log),
        },
        "reply_tokens": {
            "planned": sum(calls.count * calls.completion_tokens for calls in planned),
            # Only a real judge could tell how long its reasons are.
            "sent": None if judge.explains else sum(len(encode(reply)) for _, reply in judge.log),
        },
    }


def measure(encode: Encode, sides: int = 6) -> dict[str, Any]:
    rated = read_rated_episodes(episode_rating_files())
    player = Reciter(lines=tuple(t.text for one in rated for t in one.episode.turns if t.kind == "speak"))
    scenarios = Scenarios(path=Path(os.environ["SOCIALEXP_DATA"]) / "sotopia_pi_draft")
    tasks, found = seeded_sample(scenarios.tasks(), sides, seed=0), {}
    for cost in ("paper", "thrifty"):
        for row in ROWS:
            with tempfile.TemporaryDirectory() as cache, Runtime(Path(cache)).active():
                found[f"{cost}, {row}"] = asyncio.run(_row(row, cost, tasks, player, encode))
    return found


if __name__ == "__main__":
    import tiktoken

    print(json.dumps(measure(tiktoken.get_encoding("o200k_base").encode), indent=1))
