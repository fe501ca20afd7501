# `run-pilot` freezes these settings. After that, only comments and speed settings may change.
name: my-study
engine: vllm                  # or transformers, which also runs on a laptop

models:                       # a hub id, or a local folder such as ./checkpoints/tuned
  large: HuggingFaceTB/SmolLM2-360M-Instruct
  small: HuggingFaceTB/SmolLM2-135M-Instruct

benchmarks:
  arithmetic:                 # generated word problems: nothing to download
    generator: arithmetic
    count: 5000
    prompt: "{question} Answer in one short sentence."
    grader: numeric
    max_tokens: 48
  # gsm8k: {preset: gsm8k}    # or arc-challenge; both need the `datasets` extra
  # mine: {path: items.csv, prompt: "{question}", reference: answer, grader: numeric}

decoding:
  samples: 5                  # sampled answers an item, beside one greedy; 0 is greedy only
  temperature: 0.7
  top_p: 1.0
  seed: 1

items:
  pilot: 64                   # all other items are the fresh pool, unless you set `pool`
  seed: 1

plan:
  rule: sequential            # stops as soon as the answer is clear
  smallest_effect: 0.05       # the smallest gap that matters to you (5 points), or auto
  alpha: 0.05
  power: 0.8
  correction: holm

comparisons: all              # or [[large, small]]; a gap is the first minus the second
