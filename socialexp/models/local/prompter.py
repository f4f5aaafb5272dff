"""From a request to token ids and from token ids to a reply, in the same way for every engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from socialexp.errors import TooLong
from socialexp.models.local.prefix_cache import TokenIds
from socialexp.models.local.tokens import encode, end_of_turn, prompt_text
from socialexp.models.messages import Reply, Request
from socialexp.models.reasoning import closing, opened_by


@dataclass(frozen=True)
class Prompter:
    """A model's chat template, context and stop tokens. It needs no network."""

    tokenizer: Any
    thinking: bool
    context: int
    stop_ids: set[int]

    def prompt(self, request: Request) -> tuple[str, TokenIds, int]:
        """Return the prompt's text, its token ids, and how many tokens of context are left for a reply."""
        thinking = self.thinking if request.thinking is None else request.thinking
        text = prompt_text(self.tokenizer, request.messages, thinking)
        ids = tuple(encode(self.tokenizer, text))
        if len(ids) >= self.context:
            raise TooLong(f"a prompt of {len(ids)} tokens does not fit the context of {self.context}")
        return text, ids, self.context - len(ids)

    def labelled(self, request: Request, labels: Sequence[str]) -> tuple[TokenIds, list[TokenIds]]:
        """Return the token ids of a prompt, and of each label that may follow it."""
        text, prompt, room = self.prompt(request)
        close = tuple(encode(self.tokenizer, closing(text)))  # A label is an answer, and no reasoning.
        prompt, room = prompt + close, room - len(close)
        spelled = [tuple(encode(self.tokenizer, label)) for label in labels]
        if max(map(len, spelled)) > room:
            raise TooLong(f"a prompt of {len(prompt)} tokens leaves no room in the context for a rating")
        return prompt, spelled

    def reply(
        self, shown: str, prompt: TokenIds, sample: Sequence[int], logprobs: Sequence[float] = ()
    ) -> Reply:
        """Build a `Reply` from sampled ids. `shown` is the prompt's text, which may open the reasoning."""
        ended = sample[-1] in self.stop_ids
        # Special tokens are kept, since many models mark their reasoning with them.
        text = self.tokenizer.decode(sample[:-1] if ended else sample, clean_up_tokenization_spaces=False)
        return Reply(
            opened_by(shown) + text,
            cut_off=not ended,
            prompt_tokens=len(prompt),
            completion_tokens=len(sample),
            prompt_ids=prompt,
            token_ids=tuple(sample),
            logprobs=tuple(logprobs),
        )


def stop_ids(tokenizer: Any, ends: int | list[int] | None) -> set[int]:
    """Return the tokens that end a reply. `ends` is the `eos_token_id` of the model's generation config."""
    given = (tokenizer.eos_token_id, end_of_turn(tokenizer), *(ends if isinstance(ends, list) else [ends]))
    return {token for token in given if token is not None}


def next_tokens(spelled: Sequence[TokenIds]) -> dict[TokenIds, list[int]]:
    """Return the tokens that may follow each beginning of a label, the empty one included."""
    following: dict[TokenIds, list[int]] = {}
    for path in dict.fromkeys(tokens[: end + 1] for tokens in spelled for end in range(len(tokens))):
        following.setdefault(path[:-1], []).append(path[-1])
    return following


def label_shares(spelled: Sequence[TokenIds], logs: Mapping[TokenIds, float]) -> list[float]:
    """Return each label's probability given that the reply starts with one.

    `logs` has, for each beginning of a label, the log-probability of its last token.
    """
    totals = [sum(logs[tokens[: end + 1]] for end in range(len(tokens))) for tokens in spelled]
    # A reply that starts with "10" also starts with "1", and must count for "10" alone.
    shares = torch.tensor(totals, dtype=torch.float64).softmax(0)
    for index in sorted(range(len(spelled)), key=lambda index: -len(spelled[index])):
        label = spelled[index]
        longer = [i for i, other in enumerate(spelled) if other != label == other[: len(label)]]
        shares[index] = (shares[index] - shares[longer].sum()).clamp(min=0)
    return (shares / shares.sum()).tolist()
