# Minutes of SmolLM2-135M on the built-in benchmarks. family/*_laptop.yaml chooses them, and preset/laptop/ has the numbers.
name: laptop
