"""Two-layer models that already write a method's format, and the overrides of runs that suit them.

Each is the folder model/ of a cloning stage, with its weights cast to float16 and the spaces
taken out of tokenizer.json. They never need to be made again. The cloning ran with

    model=nano scale=laptop
    model.architecture={layers:2,width:32,mlp_width:64,vocabulary:768,positions:8192,init_std:0.1}
    method.cloning={steps:400,batch_size:8,learning_rate:0.015}

and, for each model,

    turns      method=cloning method.demonstrations=200
    plans      method=lhrl_vgr method.demonstrations=200 method.planned_turns=1000
    reasoning  method=social_r1
"""

from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures/models"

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
ROUNDS = f"{TRAINING} method.demonstrations=3 data.max_turns=4 benchmark.max_turns=4 method.episodes=8"
FILTERED = f"{ROUNDS} method=filtered_cloning"
SDPO = f"{ROUNDS} method=sdpo method.replays=3"
PLANS = f"""
    {DIALOGUE} method=lhrl_vgr model.lora=null method.planned_turns=4 method.episodes=3
    method.plans=3 method.replies=2 policy.dialogue.plan_tokens=32
"""
REASONING = f"""
    {RL} method=social_r1 model.lora=null policy.questions.max_tokens=112 method.temperature=0.7
    method.warm_start.questions=4 method.rewards.content.questions=4
    method.rewards.content.reward_model.steps=2 method.rewards.content.reward_model.learning_rate=1e-2
"""
