# @package method.credit
# What the credit rules that play rollouts share. A preset's own `credit` section replaces the value after each comma.
defaults:
  - _weights
  - _self_

_target_: socialexp.methods.savoir.recipe.GameCredit
rollouts: ${oc.select:credit.rollouts,2}  # [reported] rollouts from each history; 0 judges the history as it stands
# [ours] who plays the credited seat in rollouts: model (the cloned model) or teacher
rollout_agent: ${oc.select:credit.rollout_agent,model}
# [ours] who plays the other seat: model or train_partner
rollout_partner: ${oc.select:credit.rollout_partner,model}
# [reported] an utterance outside the coalition is deleted; resampled [ours] replaces it instead
dropped: ${oc.select:credit.dropped,deleted}
common_seeds: ${oc.select:credit.common_seeds,false}  # [ours] true gives every coalition's rollouts the same random numbers
# [ours] how many other utterances are sampled and credited at each turn, to train the reward model
alternatives: ${oc.select:credit.alternatives,0}
alternatives_temperature: ${oc.select:credit.alternatives_temperature,1.0}  # [ours]
# [ours] the most dialogues that are judged in a round; later sides get no credit. null has no limit
most_judged: ${oc.select:credit.most_judged,null}
