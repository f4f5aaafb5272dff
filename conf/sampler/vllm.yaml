# @package method.grpo.sampler
# RL alone draws its samples from a vLLM server that you started, which is sent the policy before every step.
# engine=vllm serves every stage, and starts the server. See docs/models.md for both.
_target_: socialexp.training.rl.vllm.VllmServer
base_url: http://localhost:8000  # without /v1
group_port: 51216  # a free port on the main process's node, for sending whole weights (model.lora=null)
timeout: 240  # [ours] seconds to wait for the server to come up
