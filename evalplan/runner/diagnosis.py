"""Why an engine failed, and what to change."""

import re

_LESS_MEMORY = (
    "In engine_args, lower batch_size or max_num_seqs, or change gpu_memory_utilization or "
    "tensor_parallel_size; none of these is frozen."
)
_FIXES = {
    "out of memory|memoryerror|kv cache|(free|available|allocate) memory": (
        f"It looks short of memory. {_LESS_MEMORY}"
    ),
    "gated repo": (
        "The model is gated: accept its terms on the hub, then run `hf auth login` or set "
        "HF_TOKEN on the machine that loads it."
    ),
    "bfloat16 is only supported": "Give the model `dtype: float16`.",
    "no space left": "Free some disk space, or point HF_HOME at a larger disk.",
    "ended with code -9": f"The system may have killed it for its memory. {_LESS_MEMORY}",
}
# What vLLM raises when one of its own processes has failed, and has logged why.
_HEARSAY = re.compile(r"root cause|EngineDeadError|initialization failed", re.IGNORECASE)
_LOGGED_ERROR = re.compile(r"\b\w+Error: .+")
_SHOWN_CHARACTERS = 500


def diagnose(cause: str, log: str) -> str:
    """The cause as a sentence, and its fix if one is known."""
    logged = _LOGGED_ERROR.findall(log)
    if _HEARSAY.search(cause):
        first_hand = [error for error in logged if not _HEARSAY.search(error)]
        cause = first_hand[-1].strip()[:_SHOWN_CHARACTERS] if first_hand else cause
    errors = [error.lower() for error in (cause, *reversed(logged))]
    fixes = (fix for e in errors for signs, fix in _FIXES.items() if re.search(signs, e))
    return f"{cause.rstrip('.')}. {next(fixes, '')}".rstrip()
