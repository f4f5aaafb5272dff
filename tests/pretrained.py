"""Tiny seeded runs that between them build every kind of stage.

Long training turns rounding errors into different samples, and those errors differ between CPUs. So each run
starts from stored weights that already write its method's format, and takes at most three steps a stage.

Each of those models is the folder model/ of a cloning stage, with its weights cast to float16 and the spaces
taken out of tokenizer.json. They never need to be made again. The cloning ran with

    model=nano scale=laptop
    model.architecture={layers:2,width:32,mlp_width:64,vocabulary:768,positions:8192,init_std:0.1}
    method.cloning={steps:400,batch_size:8,learning_rate:0.015}

and, for each model,

    turns      method=cloning method.demonstrations=200
    plans      method=lhrl_vgr method.demonstrations=200 method.planned_turns=1000
    reasoning  method=social_r1

Every `api` role is played by tests/server.py, whose replies are drawn from a hash of the prompt. That is how
an edited prompt shows in the results.
"""

from dataclasses import dataclass
from pathlib import Path

FIXTURES = Path(__file__).resolve().parent / "fixtures" / "models"


@dataclass(frozen=True)
class Run:
    """A command's overrides, separated by spaces, and what it needs."""

    command: str
    start: str | None = None
    """The stored model that it trains."""
    until: str | None = None
    """The name of the last stage to build, where another run covers the rest."""
    public_data: bool = False
    more: tuple[str, ...] = ()
    """Further overrides, which may hold spaces."""

    @property
    def overrides(self):
        if not self.start:
            return [*self.command.split(), *self.more]
        model = f"model.name='{FIXTURES / self.start}'"
        return [model, "model.dtype=float32", "model.device=cpu", *self.command.split()]


TRAINING = """
    scale=laptop model.gradient_checkpointing=false data.limit=6 benchmark.limit=3
    method.cloning.steps=2 method.cloning.batch_size=2 method.cloning.learning_rate=1e-3
"""
RL = f"{TRAINING} method.grpo.steps=2 method.grpo.states_per_step=2 method.grpo.kl=0.5"
DIALOGUE = f"{RL} method.demonstrations=3 data.max_turns=4 benchmark.max_turns=4"
CREDIT = f"""
    {DIALOGUE} method.episodes=4 method.group_size=4 method.reward_model.ridge=null
    method.reward_model.steps=2 method.reward_model.learning_rate=1e-2 method.reward_model.held_out=0.25
"""
PLANS = f"""
    {DIALOGUE} method=lhrl_vgr model.lora=null method.planned_turns=4 method.episodes=3
    method.plans=3 method.replies=2 policy.dialogue.plan_tokens=32
"""
REASONING = f"""
    {RL} method=social_r1 model.lora=null policy.questions.max_tokens=112 method.temperature=0.7
    method.warm_start.questions=4 method.rewards.content.questions=4
    method.rewards.content.reward_model.steps=2 method.rewards.content.reward_model.learning_rate=1e-2
"""
ONE_STEP = "method.grpo.steps=1"
HOSTED = "teacher=api train_judge=api"
UNTRAINED = "method=none model=api"

RUNS = {
    # Two updates a step, at a rate that moves the policy far enough for the second to be clipped.
    "savoir": Run(
        f"""{CREDIT} method=savoir model.lora=null method.credit.rollouts=1
        method.credit.rollout_agent=model method.credit.rollout_partner=model
        method.grpo.updates_per_step=2 method.grpo.learning_rate=2e-3
        method.validation.every=1 method.validation.size=2 method.validation.keep_best=false""",
        start="turns",
    ),
    "savoir_ridge": Run(
        f"{CREDIT} {ONE_STEP} method=savoir credit=surrogate method.reward_model.ridge=0.5",
        start="turns",
        until="rl",
    ),
    "savoir_likelihood": Run(
        f"""{CREDIT} {ONE_STEP} method=savoir model.lora=null credit=utility_only
        method.credit.alternatives=2 method.reward_model.head=likelihood method.reward_model_from=policy""",
        start="turns",
        until="rl",
    ),
    "sotopia_rl": Run(
        f"{CREDIT} {HOSTED} method=sotopia_rl train_partner=api partner=api judge=api", start="turns"
    ),
    "episode_grpo": Run(f"{DIALOGUE} method=episode_grpo model.lora=null", start="turns", until="rl"),
    "lhrl_vgr": Run(PLANS, start="plans"),
    "lhrl_vgr_hosted": Run(f"{PLANS} {HOSTED} {ONE_STEP}", start="plans", until="rl"),
    "social_r1": Run(REASONING, start="reasoning"),
    "social_r1_hosted": Run(f"{REASONING} {HOSTED} {ONE_STEP} judge=api analyses=all", start="reasoning"),
    "written_references": Run(
        f"{REASONING} {HOSTED} data=bigtom", start="reasoning", until="references", public_data=True
    ),
    "nano": Run(
        f"""{TRAINING} method=cloning model=nano model.device=cpu method.demonstrations=6
        model.architecture.layers=2 model.architecture.width=32 model.architecture.mlp_width=64""",
        until="cloning",
    ),
    "sotopia": Run(
        f"{UNTRAINED} benchmark=sotopia benchmark.limit=2 benchmark.max_turns=4", public_data=True
    ),
    "dealornodeal": Run(f"{UNTRAINED} benchmark=dealornodeal benchmark.limit=2", public_data=True),
    "casino": Run(f"{UNTRAINED} benchmark=casino benchmark.limit=2", public_data=True),
    "suite": Run(
        f"""{UNTRAINED} benchmark=social_r1_suite benchmark.limit=2 benchmark.sets.tombench_hard=null
        benchmark.sets.simpletom=null benchmark.sets.tactfultom=null""",
        public_data=True,
    ),
    "rejudging": Run("task=rejudge", more=(f"rejudge.path='{FIXTURES.parent / 'format_1/run'}'",)),
    "judge_calibration": Run("task=calibrate calibrate.limit=4", public_data=True),
    "casino_calibration": Run("task=calibrate calibrate.ratings=casino calibrate.limit=4", public_data=True),
    "credit_calibration": Run(
        "task=calibrate calibrate.of=credit calibrate.limit=3 method=sotopia_rl", public_data=True
    ),
}
