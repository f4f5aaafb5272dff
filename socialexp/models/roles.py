"""What can fill the role of agent, partner, judge or teacher."""

from socialexp.core.component import component, unkeyed
from socialexp.core.usage import Calls


@component
class Role:
    role: str = unkeyed("model")
    """The config key that it fills, for accounting and for messages."""

    def label(self) -> str:
        """Its name in results. Runs whose partner or judge has another label are never pooled."""
        raise NotImplementedError

    def calls(self, count: int, prompt_tokens: float, completion_tokens: float) -> list[Calls]:
        """A plan's entry for `count` requests of about this size; none unless they go to a server."""
        return []

    def notes(self) -> list[str]:
        """Caveats on its ratings, to show beside any result that it judged."""
        return []


@component
class Rules(Role):
    """A built-in benchmark's scripted player, judge or teacher."""

    def label(self) -> str:
        return "rules"


@component
class SelfPlay(Role):
    """The agent's own model, in the other seat too."""

    def label(self) -> str:
        return "self"
