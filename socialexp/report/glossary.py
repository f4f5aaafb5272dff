"""What the page's terms and curves mean, for a reader who has not seen the manual."""

TERMS = {
    "Credit": "How much one utterance helped its speaker in a training episode, as the method estimates it. "
    "The figure after ± is its standard error.",
    "Reward": "Beside an utterance, its credit rescaled to run from 0 to 10. A reward model learns to "
    "predict it, and then scores the policy's samples in RL.",
    "Signal": "RL compares a group of samples with each other. A group has signal if their rewards differ, "
    "and teaches nothing if they do not.",
    "Voting": "A question may be asked several times, with its options reordered. The most frequent choice "
    "is then the answer, or with scoring=mean the score is the share of right replies.",
    "Unparsed": "A reply that could not be read. As an answer it counts as wrong, and a turn is asked for "
    "again. The Runs column counts the questions or episodes that had one, and the metric "
    '"Unparsed replies" is their share of all replies.',
    "Forfeit": "The tested model gave no usable turn. The episode ends there, with the lowest score.",
    "Invalid move": "A move that the game could not take. The game said why, and asked again.",
    "Failed": "An item that a partner, a judge or a server left without a score. It is in no mean.",
    "Leads": "The best row leads if its difference from every other row has an interval above zero.",
    "Before RL": "The model as reinforcement learning found it, which is after cloning if the method clones.",
}

CURVES = {
    "validation/": "On held-out items.",
    "reward/": "The mean of this reward over the step's samples.",
    "reward": "The mean reward of the step's samples.",
    "gate/goal": "The share of reply groups that were rewarded for the goal.",
    "gate/follow": "The share of reply groups that were rewarded for following their strategy.",
    "signal": "The share of groups whose rewards differed. Only those teach anything.",
    "kl": "How far the policy has moved from its start, per token.",
    "entropy": "How varied the samples are, per token.",
    "prompt_tokens": "The mean length of a prompt.",
    "completion_tokens": "The mean length of a sample.",
    "cut_off": "The share of samples that reached the token limit.",
    "malformed": "The share of samples that were no valid turn.",
    "failed": "The share of samples whose reward failed.",
    "failed_states": "How many of the step's prompts were dropped, because they failed.",
    "grad_norm": "The size of the gradient.",
    "lr": "The learning rate.",
}
"""A name that ends in a slash stands for all the metrics under it."""


def curve(metric: str) -> str:
    """Return a sentence on what a curve shows, or nothing if the metric is not one of ours."""
    group, slash, _ = metric.partition("/")
    return CURVES.get(metric) or CURVES.get(group + slash, "")
