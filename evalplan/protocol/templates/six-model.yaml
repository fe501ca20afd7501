# The six-model study of Alp Cetin, "eval-power" (2026): its pins, settings and item order.
# The prompts and the decoding seeds are evalplan's own, so the answers will differ.
name: six-model
engine: vllm
engine_args: {dtype: float16, max_model_len: 2048}

models:
  qwen15:
    id: Qwen/Qwen2.5-1.5B-Instruct
    revision: 989aa7980e4cf806f80c7fef2b1adb7bc71aa306
  qwen3:                      # its licence is non-commercial
    id: Qwen/Qwen2.5-3B-Instruct
    revision: aa8e72537993ba99e69dfaafa59ed015b17504d1
  qwen7:
    id: Qwen/Qwen2.5-7B-Instruct
    revision: a09a35458c702b33eeacc393d103063234e8bc28
  smol17:
    id: HuggingFaceTB/SmolLM2-1.7B-Instruct
    revision: 31b70e2e869a7173562077fd711b654946d38674
  phi35:
    id: microsoft/Phi-3.5-mini-instruct
    revision: 2fe192450127e6a83f7441aef6e3ca586c338b77
  mistral7:
    id: mistralai/Mistral-7B-Instruct-v0.3
    revision: c170c708c41dac9275d15a8fff4eca08d52bab71

benchmarks:
  gsm8k: {preset: gsm8k, grader: last-number, secondary_graders: [strict]}
  arc: {preset: arc-challenge, items: {seed: 20261008}}

decoding: {samples: 5, temperature: 0.7, top_p: 1.0, seed: 1707, coupled: false,
           confirm_greedy: true}
items: {pilot: 64, pool: 512, seed: 20261007, order: python-shuffle}

# As published. For a new study prefer the default rule: this one delivers less power than it says.
plan: {rule: pilot-gap, alpha: 0.05, power: 0.8, correction: none}
