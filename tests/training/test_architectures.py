"""Every architecture is trained as transformers' own unpacked pass would train it, or is refused first."""

import json
import shutil

import peft
import pytest
import torch
import transformers

from socialexp.errors import UserError
from socialexp.models.local import loading, support
from socialexp.models.local.tokens import prompt_ids, reply_ids
from socialexp.models.messages import user
from socialexp.pipeline import store
from socialexp.pipeline.ranks import Trainer
from socialexp.training.engine import heads, weights
from socialexp.training.engine.packing import Tree, packed_attention
from socialexp.training.rl.settings import GrpoSettings
from tests.tiny import tiny_config
from tests.training import toys
from tests.training.toys import local, plain_log_probs, stage_of, trained

PACKED = ["qwen3_moe", "gemma3", "gpt2"]
PADDED = ["qwen3_5_text", "lfm2", "falcon_h1", "gpt_oss", "gemma2", "llama4_text", "phimoe", "bloom"]
TREES = [Tree(range(10, 19), [range(30, 37), [30, 31, 50], [60]]), Tree([10, 11, 70], [range(80, 90)])]


@pytest.mark.parametrize("architecture", PACKED + PADDED)
def test_log_probabilities_and_gradients_are_those_of_an_unpacked_pass(tiny_model, architecture):
    folder = tiny_model(architecture)
    model = local(folder, lora=False)
    assert model.support().packs == model.support().decodes == (architecture in PACKED)
    assert model.adaptations() == (["packing"] if architecture in PADDED else [])

    plain = transformers.AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    expected = torch.cat([plain_log_probs(plain, t.trunk, list(b)) for t in TREES for b in t.branches])
    expected.sum().backward()
    with weights.trainable(model, GrpoSettings(steps=1), 0) as optimizer, optimizer.passes() as network:
        found = heads.log_probs(network, TREES, [1.0, 1.0])
        found.sum().backward()
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    for name, parameter in optimizer.trainable.items():
        torch.testing.assert_close(parameter.grad, plain.get_parameter(name).grad, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("architecture", support.PLAIN)
def test_the_architectures_that_skip_the_experiments_pass_them(architecture):
    window = {} if architecture == "llama" else {"use_sliding_window": True, "max_window_layers": 1}
    config = tiny_config(architecture, vocab_size=4096, **window)
    assert support.examined(config.to_json_string()) == support.Support()


@pytest.mark.parametrize(
    ("architecture", "settings", "reason"),
    [
        ("falcon_h1", {"lm_head_multiplier": 0.5}, "scales or caps"),
        ("gemma2", {"final_logit_softcapping": 30.0}, "scales or caps"),
        ("gemma3_text", {"use_bidirectional_attention": True}, "later tokens"),
        ("gpt2", {"model_type": "unheard_of"}, "cannot build"),
    ],
)
def test_what_no_pass_can_train_is_refused_from_its_config_alone(tmp_path, architecture, settings, reason):
    config = json.loads(tiny_config(architecture, vocab_size=64).to_json_string()) | settings
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match=reason):
        stage_of("cloning", local(tmp_path)).check()


def test_the_decoder_and_a_missing_score_head_are_refused_before_any_stage(tiny_model):
    model = local(tiny_model("lfm2"), kv_cache_gib=0.01)
    with pytest.raises(UserError, match=r"local decoder .*\(lfm2\).* engine=vllm"):
        store.check([stage_of("cloning", model)])
    with pytest.raises(UserError, match="head=likelihood"):
        stage_of("regression", model).check()


def test_a_network_that_differs_from_its_config_stops_a_packed_pass(tiny_model):
    def run(change):
        network = transformers.AutoModelForCausalLM.from_pretrained(tiny_model())
        change(network, network.model.layers[1].self_attn)
        with packed_attention(network):
            heads.log_probs(network, TREES, [1.0, 1.0])

    def mixing(_, attention):
        attention.forward = lambda hidden_states, **_: (hidden_states.cumsum(1), None)

    def capped(_, attention):
        attention.register_forward_pre_hook(lambda _, a, named: (a, named | {"softcap": 1}), with_kwargs=True)

    def scaled(network, _):
        network.register_forward_hook(lambda _, __, output: type(output)(logits=output.logits / 8))

    for change, cause in [(mixing, "without attention"), (capped, "softcap"), (scaled, "scales or caps")]:
        with pytest.raises(UserError, match=cause):
            run(change)


@pytest.mark.parametrize("architecture", ["qwen3_moe", "gemma3", "qwen3_5_text"])
def test_a_clone_and_a_reward_model_load_in_peft_and_agree_with_it(tiny_model, architecture):
    folder, short = tiny_model(architecture), {"steps": 2, "checkpoint_every": 1, "batch_size": 3}
    model = local(folder, gradient_checkpointing=True)
    tokenizer, chat, texts = loading.load_tokenizer(model), toys.prompt(1), ["a deal", "the answer was", "no"]
    rows = [prompt_ids(tokenizer, chat, False) + reply_ids(tokenizer, text) for text in texts]

    cloning = trained(stage_of("cloning", model, **short))
    base = transformers.AutoModelForCausalLM.from_pretrained(folder)
    before = plain_log_probs(base, rows[0][:-3], rows[0][-3:]).sum()
    clone = peft.PeftModel.from_pretrained(base, cloning.folder / "adapter")
    assert plain_log_probs(clone, rows[0][:-3], rows[0][-3:]).sum() > before
    assert not any("vision" in name for name in toys.saved_weights(cloning.folder))

    stage = trained(stage_of("pairwise", model, **short))
    base = transformers.AutoModelForSequenceClassification.from_pretrained(folder, num_labels=1)
    classifier = peft.PeftModel.from_pretrained(base, stage.folder / "reward_model")
    expected = [classifier(torch.tensor([row])).logits.item() for row in rows]
    assert len(set(expected)) == 3
    assert toys.score(stage, chat, texts) == pytest.approx(expected, abs=1e-5)


def test_a_multimodal_config_may_leave_its_text_settings_to_the_defaults(tmp_path):
    text = {"model_type": "gemma3_text", "hidden_size": 64, "num_hidden_layers": 2}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "gemma3", "text_config": text}))
    config, defaults = local(tmp_path).config(), transformers.Gemma3TextConfig()
    assert config["hidden_size"] == 64
    assert config["max_position_embeddings"] == defaults.max_position_embeddings


@pytest.mark.filterwarnings("ignore:Setting `save_embedding_layers`")
def test_an_adapter_with_an_added_token_runs_and_keeps_its_embedding(tiny_model, tmp_path, job):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model())
    tokenizer.add_tokens(["<offer>"])
    network = transformers.AutoModelForCausalLM.from_pretrained(tiny_model())
    network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    lora = {"r": 3, "lora_alpha": 6, "target_modules": "all-linear", "init_lora_weights": False}
    network = peft.get_peft_model(network, peft.LoraConfig(task_type="CAUSAL_LM", **lora))
    network.save_pretrained(tmp_path / "whole")
    tokenizer.save_pretrained(tmp_path / "whole")
    model, ids = local(tmp_path / "whole", kv_cache_gib=0.01), torch.tensor([tokenizer.encode("a <offer>")])

    model.check()
    torch.testing.assert_close(loading.load_frozen(model)(ids).logits, network(ids).logits)
    clone = loading.load_frozen(model.with_weights(trained(stage_of("cloning", model, steps=1))))
    for layer in ("get_input_embeddings", "get_output_embeddings"):
        assert torch.equal(getattr(clone, layer)().weight, getattr(network, layer)().weight)
    stage = trained(stage_of("pairwise", model, steps=2))
    assert len(set(toys.score(stage, [user("<offer>")], ["<offer>", "a"]))) == 2

    job.trainer = Trainer(zero_stage=3)
    with pytest.raises(UserError, match="trainer=zero2"):
        stage.check()
    shutil.copytree(tmp_path / "whole", tmp_path / "bare")
    network.save_pretrained(tmp_path / "bare", save_embedding_layers=False)
    with pytest.raises(UserError, match=r"adds <offer>.*save_embedding_layers=True"):
        local(tmp_path / "bare").check()
