"""The processes of one job, and how they exchange plain objects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from socialexp.core.component import Count, component

T = TypeVar("T")


@component
class Trainer:
    """How a job is spread over hardware. It changes no result, so it is in no stage's key."""

    zero_stage: Literal[0, 2, 3] = 0
    """0 trains without DeepSpeed."""
    offload: bool = False
    """Keep the optimizer's state, and under stage 3 the parameters, in CPU memory."""
    nodes: Count = 1
    processes: Count = 1
    """On each node; one per GPU."""


@dataclass(frozen=True)
class Ranks:
    """This process among the job's. Every rank must call `gather`, `broadcast` and `barrier` alike."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    group: Any = None
    """A gloo process group with a long timeout: one rank may wait hours for another's episodes."""

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """This rank's part. The parts hold every item exactly once."""
        return items[self.rank :: self.size]

    def gather(self, value: T) -> list[T]:
        """Every rank's value, in rank order, on every rank."""
        if self.size == 1:
            return [value]
        import torch.distributed

        values: list[Any] = [None] * self.size
        torch.distributed.all_gather_object(values, value, group=self.group)
        return values

    def broadcast(self, value: T) -> T:
        """The main rank's value."""
        return self.gather(value if self.is_main else None)[0]  # type: ignore[return-value]

    def barrier(self) -> None:
        self.gather(None)
