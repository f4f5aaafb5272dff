# Submits each job of a sweep as one element of a job array. What differs by cluster is in site/.
defaults:
  - submitit_slurm
  - site@_here_: default
  - _self_

nodes: ${trainer.nodes}
tasks_per_node: 1  # socialexp starts a node's ranks itself
additional_parameters: {requeue: true}  # some sites forbid it by default
submitit_folder: ${hydra.sweep.dir}/.slurm/%j
