# A whole study that fits in a few minutes on two CPU cores.
name: demo
engine: transformers

models:
  smol-360m:
    id: HuggingFaceTB/SmolLM2-360M-Instruct
    revision: a10cc1512eabd3dde888204e902eca88bddb4951
    dtype: float32            # faster than bfloat16 on most CPUs
  smol-135m:
    id: HuggingFaceTB/SmolLM2-135M-Instruct
    revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
    dtype: float32

benchmarks:
  arithmetic: {preset: arithmetic, count: 500}

decoding: {samples: 3, temperature: 0.7, top_p: 1.0, seed: 1}
items: {pilot: 24, seed: 1}
plan: {rule: sequential, smallest_effect: 0.2, alpha: 0.05, power: 0.8}
