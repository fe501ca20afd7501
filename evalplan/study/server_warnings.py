"""What a reader of the results should know about models that a server ran."""

from collections.abc import Iterator
from itertools import combinations
from typing import get_args

from evalplan.protocol.server_schema import ServerPin
from evalplan.runner.store import Run
from evalplan.study.folder import Stage
from evalplan.study.frozen import FrozenStudy


def server_warnings(study: FrozenStudy) -> list[str]:
    pins = {name: pin.server for name, pin in study.lock.models.items() if pin.server}
    each = [warning for name, pin in pins.items() for warning in _warnings(study, name, pin)]
    return [*_doubles(study, pins), *each]


def _doubles(study: FrozenStudy, pins: dict[str, ServerPin]) -> Iterator[str]:
    """llama.cpp answers with the model that it has loaded, whatever `id` asks for."""
    models = study.protocol.models
    for (a, first), (b, second) in combinations(pins.items(), 2):
        same = first.model and (first.model, first.root) == (second.model, second.root)
        if same and models[a].id != models[b].id:
            yield (
                f"{a} and {b} ask for different models, but both are served as {first.model}. "
                "They may be one model: check each `id` and `base_url`."
            )


def _warnings(study: FrozenStudy, name: str, pin: ServerPin) -> Iterator[str]:
    decoding, folder = study.protocol.decoding, study.folder
    if decoding.samples and not pin.repeats_seeds:
        yield (
            f"{name}'s server ignores seeds, or does not repeat a reply exactly. Its samples "
            "count as usual, but cannot be drawn again or coupled with another model's."
        )
    if not pin.obeys_constraints:
        yield (
            f"{name}'s server ignores constraints, so its replies are graded as free text. A gap "
            "to a constrained model may come from that."
        )
    set_by_study = {"temperature", "top_p", *["top_k"] * bool(decoding.top_k)}
    if unset := sorted(set_by_study & {*pin.omitted}):
        yield f"{name}'s server is not sent {' or '.join(unset)}, and uses its own."
    runs = [folder.read(Run, p) for stage in get_args(Stage) for p in folder.runs(stage, name)]
    addresses = dict.fromkeys(run.environment.get("base_url", "") for run in runs)
    if len(addresses) > 1:
        yield (
            f"{name} was served from {' and '.join(addresses)}. They gave the same model name, "
            "which does not prove the same weights."
        )
