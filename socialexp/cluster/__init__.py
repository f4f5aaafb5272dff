"""Starting a job's processes, on one machine or under SLURM."""
