"""Two GRPO steps by socialexp, and by TRL: LoRA on every linear layer, KL on, no checkpointing."""

import asyncio
import tempfile
from pathlib import Path
from typing import Any, cast

from perf.step_meter import Measurement, Meter, Work
from socialexp.models.local.model import LocalModel
from socialexp.models.local.settings import Lora
from socialexp.models.messages import Request
from socialexp.pipeline.component import component
from socialexp.pipeline.runtime import Runtime
from socialexp.training.rl.advantages import advantages
from socialexp.training.rl.objective import Experience, Group, Objective, Sampler, Step
from socialexp.training.rl.settings import GrpoSettings

SETTINGS = GrpoSettings(steps=2, states_per_step=1, kl=0.04)


@component
class Metered(Objective):
    meter: Any
    requests: tuple[Any, ...]
    """One for each step."""

    def states(self) -> list[None]:
        return [None]

    async def experience(self, state: None, sampler: Sampler, step: Step) -> Experience:
        replies = await sampler.sample(self.requests[step.index], len(self.meter.steps[step.index].replies))
        rewards = self.meter.rewards(replies[0].prompt_tokens, [reply.token_ids for reply in replies])
        return Experience([Group(replies, advantages(rewards))])


def ours(work: Work) -> Measurement:
    from socialexp.models.local.loading import load_tokenizer
    from socialexp.training.engine import weights
    from socialexp.training.rl.sampling import Collector
    from socialexp.training.rl.trainer import GrpoTrainer

    model = LocalModel(name=work.model, device=work.device, dtype=cast(Any, work.dtype))
    tokenizer = load_tokenizer(model)
    with (
        tempfile.TemporaryDirectory() as folder,
        Runtime(Path(folder)).active(),
        weights.trainable(model, SETTINGS, 0) as optimizer,
    ):
        meter = Meter(work, optimizer.model, tokenizer.eos_token_id)
        requests = tuple(Request(each.messages(tokenizer), max(work.replies)) for each in meter.steps)
        collector = Collector(Metered(meter=meter, requests=requests), [None], SETTINGS, 0)
        trainer = GrpoTrainer(optimizer, model, collector)
        for step in range(SETTINGS.steps):
            meter.start(step)
            trainer.learn(asyncio.run(trainer.prepare(step)), SETTINGS.learning_rate)
            meter.stop()
    return meter.result


def trl(work: Work, micro_batch: int, continuous_batching: bool) -> Measurement:
    import datasets
    import huggingface_hub
    import transformers
    from trl import GRPOConfig, GRPOTrainer

    from socialexp.models.local.loading import lora_config

    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    tokenizer = transformers.AutoTokenizer.from_pretrained(work.model)
    tokenizer.pad_token = tokenizer.eos_token
    network = transformers.AutoModelForCausalLM.from_pretrained(work.model, dtype=work.dtype)
    meter = Meter(work, network, tokenizer.eos_token_id)

    class Steps(transformers.TrainerCallback):
        def on_step_begin(self, _arguments: Any, state: Any, *_: Any, **__: Any) -> None:
            meter.start(state.global_step)

        def on_step_end(self, *_: Any, **__: Any) -> None:
            meter.stop()

    def reward(prompts: Any, completion_ids: Any, **_: Any) -> list[float]:
        prompt = tokenizer.apply_chat_template(prompts[0], add_generation_prompt=True)["input_ids"]
        return meter.rewards(len(prompt), completion_ids)

    prompts = datasets.Dataset.from_dict({"prompt": [each.messages(tokenizer) for each in meter.steps]})
    with tempfile.TemporaryDirectory() as folder:
        config = GRPOConfig(
            output_dir=folder,
            use_cpu=work.device == "cpu",
            bf16=work.dtype == "bfloat16",
            report_to="none",
            save_strategy="no",
            disable_tqdm=True,
            shuffle_dataset=False,
            activation_checkpointing=False,
            pad_to_multiple_of=None,
            max_steps=SETTINGS.steps,
            learning_rate=SETTINGS.learning_rate,
            beta=SETTINGS.kl,
            num_generations=len(work.replies),
            max_completion_length=max(work.replies),
            per_device_train_batch_size=micro_batch,
            gradient_accumulation_steps=len(work.replies) // micro_batch,
            use_transformers_continuous_batching=continuous_batching,
            transformers_continuous_batching_config=_room_for(work),
        )
        # On several GPUs, the trainer would spread each batch over all of them. No public setting stops it.
        config._n_gpu = min(config.n_gpu, 1)
        trainer = GRPOTrainer(
            network,
            reward,
            config,
            prompts,
            processing_class=tokenizer,
            peft_config=lora_config(Lora()),
            callbacks=[Steps()],
        )
        trainer.train()
    return meter.result


def _room_for(work: Work) -> dict[str, Any]:
    """A cache that holds the whole group. By default, continuous batching takes half the free memory."""
    block = 32
    blocks = len(work.replies) * ((work.prompt + max(work.replies)) // block + 2)
    room = {"page_size": block, "num_blocks": 2 * blocks, "max_batch_tokens": work.prompt}
    # The replay of a CUDA graph would skip the hooks with which the meter ends each reply.
    return room | {"use_cuda_graph": False, "use_async_batching": False}
