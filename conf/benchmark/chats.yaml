# @package _global_
# The loss on your own dialogues: by default those that data=chats holds out.
benchmark:
  _target_: socialexp.evaluation.held_out_loss.HeldOutLoss
  name: chats
  path: ${oc.select:data.path,null}
  limit: null  # score only this many dialogues
  micro_batch_tokens: 2048  # lower it to save memory
  source:
    _target_: socialexp.dialogue.chats.Chats
    path: ${benchmark.path}
    split: test  # or all, for a file that is not trained on
    speakers: ${oc.select:data.source.speakers,null}
    held_out: ${oc.select:data.source.held_out,0.1}
