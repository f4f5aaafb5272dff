# The default: training is judged as the papers report.
name: paper
