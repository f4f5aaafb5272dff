# Training is judged more cheaply, and evaluation as ever. See docs/paid_judges.md. Every value is [ours].
# These replace defaults, so a preset, a variant and the command line all win over them.
name: thrifty
explains: false  # train_judge.explains: the judge writes its scores alone
batch: true  # train_judge.batch: judging that can wait goes through the Batch API
# method.credit.estimator, in credit=shapley and credit=shapley_only
estimator: socialexp.methods.savoir.budgeted.BudgetedSurrogate
per_player: 10  # a side of n utterances brings a budget of 10 n + 2 judged dialogues
