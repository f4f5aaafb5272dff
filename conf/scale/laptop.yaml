# Minutes of SmolLM2-135M on the built-in benchmarks: see family/*_laptop.yaml and sizes/laptop/.
