# The papers' models, data and sizes. family/*_paper.yaml chooses them, and each method's file has the numbers.
name: paper
