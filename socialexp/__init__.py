"""Train language models in social skill, and evaluate them.

Everything that you subclass or call is exported here. Each name is imported when it is first used, so that
the command line starts quickly.
"""

import ast
import functools
import importlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from socialexp.dialogue.actions import last_sentence
    from socialexp.dialogue.casting import against_clone, live_partner
    from socialexp.dialogue.data import DialogueData
    from socialexp.dialogue.episodes import EndRules, Episode, play
    from socialexp.dialogue.game import Game
    from socialexp.dialogue.parties import (
        DialoguePolicy,
        JudgeRole,
        ModelPlayer,
        Player,
        Scores,
        Seating,
        drawn,
    )
    from socialexp.dialogue.policy import DirectPolicy
    from socialexp.dialogue.rules import rules_of
    from socialexp.dialogue.state import Dialogue, Task, Turn
    from socialexp.dialogue.tasks import TaskSet
    from socialexp.errors import Failure, Stopped, UserError
    from socialexp.evaluation.benchmark import Benchmark
    from socialexp.evaluation.measures import Measure
    from socialexp.io.hashing import derive_seed
    from socialexp.io.sheets import read_table
    from socialexp.methods.cloning import BehaviourCloning, DemonstratedTurns, turn_examples
    from socialexp.methods.credit.rule import Cast, CreditRule, UtteranceCredit
    from socialexp.methods.dialogue_stages import Demonstrations, Dialogues, Episodes, Side
    from socialexp.methods.lhrl_vgr.routers import Router
    from socialexp.methods.method import Method, Training
    from socialexp.methods.reinforcement import GroupSize, RlMethod
    from socialexp.methods.reward import Reward, Setup
    from socialexp.methods.rounds import in_rounds
    from socialexp.methods.utility import JudgedEpisodes, Utility
    from socialexp.methods.validation import DialogueValidation
    from socialexp.models.chat import ChatModel
    from socialexp.models.local.model import LocalModel
    from socialexp.models.messages import Reply, Request
    from socialexp.models.rating import Rating, Scale
    from socialexp.models.roles import Role
    from socialexp.pipeline.component import (
        Count,
        NonNegative,
        Note,
        Positive,
        Share,
        Unkeyed,
        component,
        unkeyed,
    )
    from socialexp.pipeline.stages import Stage
    from socialexp.pipeline.usage import Calls
    from socialexp.pipeline.work import each, together
    from socialexp.python.agent import Agent
    from socialexp.python.commands import load, plan, reward, run, trial
    from socialexp.python.environments import Environment, Observation, environment
    from socialexp.python.items import Answer, Metric, ScoredEpisode
    from socialexp.python.plans import CostPlan
    from socialexp.python.results import Result
    from socialexp.python.rewards import RewardFunction
    from socialexp.questions.item import Item
    from socialexp.questions.traces import read_trace
    from socialexp.tasks.trial.forecast import Forecast
    from socialexp.training.engine.settings import CloningSettings
    from socialexp.training.examples import Example, Examples, Preference, ScoredExample
    from socialexp.training.offline.stage import refined
    from socialexp.training.reward_model.settings import RewardModelSettings
    from socialexp.training.reward_model.stage import PairwiseRewardModel, RegressionRewardModel
    from socialexp.training.rl.advantages import AdvantageRule
    from socialexp.training.rl.live import LiveModel
    from socialexp.training.rl.loss import Loss, SampledTokens
    from socialexp.training.rl.objective import Experience, Group, Objective, Sampler, Step
    from socialexp.training.rl.settings import GrpoSettings
    from socialexp.training.rl.stage import Grpo
    from socialexp.training.rl.validation import ValidationSettings
    from socialexp.training.sft.stage import cloned


@functools.cache
def _homes() -> dict[str, str]:
    """Return the module of each export, read from the imports above so that there is only one list."""
    tree = ast.parse(Path(__file__).read_bytes())
    (exports,) = (node for node in tree.body if isinstance(node, ast.If))
    imports = (node for node in exports.body if isinstance(node, ast.ImportFrom))
    return {alias.name: str(node.module) for node in imports for alias in node.names}


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return sorted(_homes())
    if name not in _homes():
        raise AttributeError(f"module 'socialexp' has no attribute {name!r}")
    return getattr(importlib.import_module(_homes()[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_homes()})
