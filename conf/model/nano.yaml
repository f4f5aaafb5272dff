# A Llama of about half a million parameters, from this config. Its tokenizer is fitted to what it clones, so nothing
# is downloaded. Every value is [ours]. preset/nano/ has each method's numbers for it.
defaults:
  - _local
  # Any model that builds on this file takes its presets too.
  - optional /preset_model@_global_.preset_model: nano
  - _self_

_target_: socialexp.models.local.nano.NanoModel
name: nano  # or a trained run's folder
dtype: float32
lora: null
gradient_checkpointing: false
kv_cache_gib: 0.5
batch_size: 512
cache_replies: false  # generating a reply again is quicker than storing it
architecture:
  _target_: socialexp.models.local.nano.Architecture
  layers: 3
  width: 128
  mlp_width: 256
  heads: 4
  kv_heads: 2
  vocabulary: 1024  # the most tokens that the fitted tokenizer may have
  positions: 2048
  init_std: 0.02
