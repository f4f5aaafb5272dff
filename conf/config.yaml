# Later entries win. A method brings its policy and its family, which picks the model, data and benchmark;
# those pick the partners, judges and teacher. A preset then states the numbers, and a variant changes some of them.
# The command line wins over all of them.
defaults:
  - _self_
  - trainer: single
  - engine: local
  - analyses: none
  - method: savoir
  - optional sizes: ${scale}/${method}  # partial sizes, such as those of your own method
  - optional preset@_global_: ${oc.select:sizes,${scale}}/${method}  # the scale's preset, unless sizes= is given
  - optional preset: ${model}/${method}  # the model's preset, or the one that an experiment names
  - task: run
  - scale: paper
  - cost: paper
  - sampler: null
  - api: null
  - variant: null
  - experiment: null
  - optional experiment/_scale: ${experiment}_${scale}  # the part of a table's grid that differs by scale
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
run_dir: null  # null: a folder under outputs/ named after the command, so the same command finds it again
cache_dir: ${oc.env:SOCIALEXP_CACHE,outputs/cache}  # holds finished stages and model replies, shared by all runs
force: []  # stages to redo even if they are cached, along with every later stage: force=rl
evaluate_before: false  # also evaluate the model as it was before RL
total_budget: null  # the most dollars of API calls for the whole command, over all its jobs and restarts
budget: null  # the most dollars for each job, each time it starts; the same command resumes it
max_requeues: 50  # [ours] how often SLURM may start a job again
max_failure_rate: 0.5  # [ours] stop when more than this share of a role's requests fail

# The model in every API role that names none of its own. A role's own keys win.
# Any other key of model/_api.yaml can be added, as in +api.concurrency=8.
api:
  name: gpt-6-luna  # [ours] the successor of the papers' GPT-4o, which is api=gpt_4o
  base_url: null
  api_key_env: OPENAI_API_KEY
  price: null
  structured_output: json_schema
  max_tokens_field: max_tokens
  reasoning_tokens: 0
  omit: []
  extra_body: null
  needs:  # settings that go with a model's name, in whichever role it plays, and with no other name
    gpt-6-luna:
      max_tokens_field: max_completion_tokens  # OpenAI's reasoning models reject max_tokens
      extra_body: {reasoning_effort: none}  # it takes a temperature only with this

wandb:
  mode: auto  # auto (online if logged in, else offline), online, offline or disabled
  project: socialexp
  entity: null
  tags: []
  timeout: 60  # [ours] seconds that W&B gets to open a run, and again to finish it

hydra:
  output_subdir: null
  job:
    name: socialexp
    chdir: false
  run:
    dir: ${run_dir}
  sweep:
    dir: ${run_dir}
    subdir: ${folder_name:${hydra.overrides.task}}
