# Any OpenAI-compatible server. The keys are those of conf/model/_api.yaml.
defaults:
  - /model/_api@_here_
  - _self_

role: judge
name: ${oc.select:api.judge_name,${api.name}}
