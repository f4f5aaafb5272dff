"""What makes two trainers' steps the same work, and measures them alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from perf.counters import PeakMemory, now
from socialexp.models.local.tokens import prompt_ids
from socialexp.models.messages import Message, user

GIB = 1024**3


@dataclass(frozen=True)
class Work:
    """One group: a prompt of so many tokens, and replies of these lengths."""

    model: str
    prompt: int
    replies: tuple[int, ...]
    device: str = "cpu"
    """Either "cpu", or "cuda" for the first visible GPU."""
    dtype: str = "float32"
    repeated: bool = False
    """Whether the step before is as large, so that the measured one need not touch its memory first."""

    def warm_up(self) -> "Work":
        return self if self.repeated else replace(self, prompt=50, replies=(2,) * len(self.replies))

    def messages(self, tokenizer: Any) -> list[Message]:
        spare = self.prompt - len(prompt_ids(tokenizer, [user("the")], False))
        return [user("the" + " the" * spare)]


@dataclass(frozen=True)
class Measurement:
    sampling_seconds: float
    learning_seconds: float
    peak_gib: float
    """Resident memory, or a GPU's allocated memory, above the loaded model's."""

    @property
    def seconds(self) -> float:
        return self.sampling_seconds + self.learning_seconds


class Meter:
    """Measures the second of two steps, and ends each reply at its length through the end token's logit."""

    def __init__(self, work: Work, network: Any, end_token: int) -> None:
        self.steps = [work.warm_up(), work]
        self._end = end_token
        self._unfinished: list[int] = []
        self._kept: list[int] | None = None
        network.register_forward_pre_hook(self._note_kept, with_kwargs=True)
        body = network.get_decoder()
        body.embed_tokens.register_forward_pre_hook(self._note_tokens)
        body.rotary_emb.register_forward_pre_hook(self._note_positions, with_kwargs=True)
        network.get_output_embeddings().register_forward_hook(self._end_replies)

    def start(self, step: int) -> None:
        self._work = self.steps[step]
        self._unfinished = list(self._work.replies)
        self._peak = PeakMemory(self._work.device)
        self._started = now(self._work.device)

    def rewards(self, prompt_tokens: int, replies: Sequence[Sequence[int]]) -> list[float]:
        drawn = replace(self._work, prompt=prompt_tokens, replies=tuple(sorted(map(len, replies))))
        if drawn != self._work:
            raise RuntimeError(f"The step did {drawn}, and not {self._work}.")
        return [float(place) for place in range(len(replies))]

    def stop(self) -> None:
        learning = now(self._work.device) - self._sampled
        self.result = Measurement(self._sampled - self._started, learning, self._peak.bytes / GIB)

    def _note_kept(self, _module: Any, _inputs: Any, named: Any) -> None:
        """Continuous batching asks for the logits at chosen places, where the others want the last ones."""
        kept = named.get("logits_to_keep")
        # It pads them with repeats of place 0.
        self._kept = None if kept is None or isinstance(kept, int) else list(dict.fromkeys(kept.tolist()))

    def _note_tokens(self, _module: Any, inputs: Any) -> None:
        self._tokens = inputs[0]

    def _note_positions(self, _module: Any, inputs: Any, named: Any) -> None:
        self._positions = named["position_ids"] if named else inputs[1]

    def _end_replies(self, _module: Any, _inputs: Any, logits: Any) -> None:
        if not self._unfinished:
            return
        logits.zero_()  # So that the samples differ from their first token: ours reads alike ones once.
        logits[..., self._end] = -1e4
        rows = logits.shape[1]
        kept = slice(-rows, None) if self._kept is None else self._kept
        tokens = self._tokens[:, kept].flatten().tolist()
        lengths = (
            (self._positions.expand_as(self._tokens)[:, kept] + 2 - self._work.prompt).flatten().tolist()
        )
        for row, (token, length) in enumerate(zip(tokens, lengths, strict=True)):
            # `generate` keeps a finished reply's row, and feeds it padding.
            if length in self._unfinished and token != self._end:
                self._unfinished.remove(length)
                logits[row // rows, row % rows, self._end] = 1e4
        self._sampled = now(self._work.device)
