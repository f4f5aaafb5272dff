# A number comes from one of three places, and the later wins. The command line wins over them all.
#   1. The groups' files choose classes and hold the papers' numbers. A method picks its policy and, through
#      family/, its model, data and benchmark. Those pick the partners, judges and teacher.
#   2. One preset holds the numbers that differ for a small model or for an experiment.
#   3. A variant changes what sets one row of a table apart. An experiment lists a table's rows.
#      It writes ${by_scale:A,B} for A at scale=paper and B at scale=laptop.
defaults:
  - _self_
  - trainer: null
  - engine: null
  - analyses: null
  - measures: null
  - api: null
  - cost: null
  - method: savoir
  - optional preset: ${first_preset:${model},${oc.select:preset_model,null},${oc.select:preset_data,null},${scale}}  # FOLDER/METHOD.yaml
  - task: run
  - scale: paper
  - variant: null
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
run_dir: null  # null: a folder under outputs/ named after the command, so the same command finds it again
cache_dir: ${oc.env:SOCIALEXP_CACHE,outputs/cache}  # holds finished stages and model replies, shared by all runs
force: []  # stages to redo even if they are cached, along with every later stage: force=rl
score_on: test  # or validation: score the trained model on data.validation, and leave the benchmark unplayed
evaluate_before: false  # also evaluate the model as it was before RL
total_budget: null  # the most dollars of API calls for the whole command, over all its jobs and restarts
budget: null  # the most dollars for each job, each time it starts; the same command resumes it
max_requeues: 50  # [ours] how often SLURM may start a job again
max_failure_rate: 0.5  # [ours] stop when more than this share of a role's requests fail

trainer:
  zero_stage: 0  # no DeepSpeed; several processes average their gradients
  offload: false  # with ZeRO: keep the optimizer's state, and in stage 3 the parameters, in CPU memory
  nodes: 1
  processes: 1  # processes on each node, one per GPU
engine: null  # local models generate in the job's own processes
analyses: {}
measures: {}
cost:
  name: paper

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
