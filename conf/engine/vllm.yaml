# vLLM generates for every local model, in every stage. See docs/models.md.
_target_: socialexp.models.local.engine.Vllm
python: ${oc.env:SOCIALEXP_VLLM_PYTHON,null}  # the python of an environment that has vLLM; null: this one
url: null  # a running server to use, without /v1; null: the job starts its own, on each of its nodes
gpus: 1  # [ours] the servers' GPUs on each node, after those of the ranks; 0: share the first rank's GPU
memory: null  # [ours] the share of those GPUs' memory that the servers take; null: 0.9, or 0.3 of a shared GPU
args: []  # more flags for a server that the job starts, such as ['--enforce-eager','--max-num-seqs=64']
timeout: 1200  # [ours] seconds to wait for a server to come up, and for the one at url to come back
