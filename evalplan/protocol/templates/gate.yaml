# A release gate: does the candidate lose no more than a margin? In a CI job, run
#   run-pilot && commit-plan && run-confirmation
# It exits 0 if the claim passes, 1 if it fails, and 3 if it is inconclusive or could not be run.
name: gate
engine: vllm                  # or transformers

models:
  candidate: {id: HuggingFaceTB/SmolLM2-135M-Instruct, dtype: bfloat16}
  baseline: {id: HuggingFaceTB/SmolLM2-135M-Instruct, dtype: float32}

benchmarks:
  arithmetic: {preset: arithmetic, count: 20000}
  # mine: {path: items.csv, prompt: "{question}", reference: answer}

decoding: {samples: auto, temperature: 0.7, seed: 1}
items: {pilot: 64, seed: 1}
plan: {rule: sequential, alpha: 0.05, power: 0.8}

claims:                       # candidate minus baseline, on every benchmark
  - model: candidate
    baseline: baseline
    at_least: -0.03           # loses no more than 3 points
    expect: 0.0               # the true gap at which it should pass 80% of the time, or auto
