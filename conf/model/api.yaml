# A hosted model as the agent. It can be evaluated, not trained.
defaults:
  - _api
