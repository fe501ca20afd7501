"""protocol.yaml as a whole. docs/protocol.md describes each key."""

from itertools import combinations
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from evalplan.protocol.benchmark_schema import Benchmark, ItemSplit
from evalplan.protocol.fields import AnyCase, Name, PassedThrough, Section, fault, suggestion
from evalplan.protocol.model_schema import EngineName, Model

MAX_SAMPLES = 1024
MAX_MODELS = 200


class Decoding(Section):
    samples: int = Field(5, ge=0, le=MAX_SAMPLES)
    temperature: float = Field(0.7, ge=0, le=2)
    top_p: float = Field(1.0, gt=0, le=1)
    top_k: int = Field(0, ge=0)
    seed: int = Field(0, ge=0)
    confirm_greedy: bool = False

    @model_validator(mode="after")
    def _samples_can_differ(self) -> Self:
        greedy_only = "For a greedy-only study set `samples: 0`."
        # vLLM raises a lower temperature to 0.01 without failing.
        if self.samples and self.temperature < 0.01:
            raise fault(f"must be at least 0.01 for sampled answers. {greedy_only}", "temperature")
        if self.samples and self.top_k == 1:
            raise fault(f"of 1 makes every sample the greedy answer. {greedy_only}", "top_k")
        return self


class Planning(Section):
    rule: Annotated[Literal["fixed", "pilot-gap"], AnyCase] = "fixed"
    smallest_effect: Annotated[float, Field(ge=1e-6, lt=1)] | None = None
    alpha: float = Field(0.05, ge=1e-9, lt=0.5)
    power: float = Field(0.8, ge=0.5, le=0.9999)
    correction: Annotated[Literal["holm", "bonferroni", "none"], AnyCase] = "holm"

    @model_validator(mode="after")
    def _effect_declared(self) -> Self:
        if self.rule != "pilot-gap" and self.smallest_effect is None:
            raise fault(
                "is missing. Give the smallest gap that matters to you: 0.03 is 3 points.",
                "smallest_effect",
            )
        return self


def _pairs(value: Any) -> Any:
    if isinstance(value, str) and value.lower() == "all":
        return "all"
    pairs = value if isinstance(value, list | tuple) else []
    if not pairs or not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise fault("must be `all` or a list of pairs, as in [[tuned, base]].")
    return value


class Protocol(Section):
    name: Name = "study"
    engine: EngineName = "vllm"
    engine_args: PassedThrough = Field(default_factory=dict)
    models: dict[Name, Model] = Field(max_length=MAX_MODELS)
    benchmarks: dict[Name, Benchmark] = Field(min_length=1)
    decoding: Decoding = Decoding()
    items: ItemSplit = ItemSplit()
    plan: Planning
    comparisons: Annotated[Literal["all"] | list[tuple[str, str]], BeforeValidator(_pairs)] = "all"

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return list(combinations(self.models, 2)) if self.comparisons == "all" else self.comparisons

    @model_validator(mode="before")
    @classmethod
    def _hand_down_defaults(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        handed = {"plan": None} | values
        if isinstance(models := values.get("models"), dict):
            handed["models"] = {name: _model(spec, values) for name, spec in models.items()}
        if isinstance(benchmarks := values.get("benchmarks"), dict):
            handed["benchmarks"] = {name: _benchmark(b, values) for name, b in benchmarks.items()}
        return handed

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if len(self.models) < 2:
            raise fault("needs at least two models to compare.", "models")
        for section, names in (("models", self.models), ("benchmarks", self.benchmarks)):
            if len({name.casefold() for name in names}) != len(names):
                raise fault("has names that differ only in letter case. Rename one.", section)
        for name, model in self.models.items():
            for key in model.benchmarks.keys() - self.benchmarks.keys():
                hint = suggestion(key, list(self.benchmarks))
                raise fault(f"is not a benchmark. {hint}", "models", name, "benchmarks", key)
        return self

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        seen = set()
        for a, b in self.pairs:
            for name in {a, b} - self.models.keys():
                hint = suggestion(name, list(self.models))
                raise fault(f"names `{name}`, which is not a model. {hint}", "comparisons")
            if a == b or frozenset((a, b)) in seen:
                raise fault(f"must pair two different models once, not [{a}, {b}].", "comparisons")
            seen.add(frozenset((a, b)))
        return self


def _model(spec: Any, protocol: dict[str, Any]) -> Any:
    spec = {"id": spec} if isinstance(spec, str) else spec
    if not isinstance(spec, dict):
        return spec
    engine = protocol.get("engine", "vllm")
    spec = {"engine": engine} | spec
    if str(spec["engine"]).lower() == str(engine).lower():
        return _inherit(spec, protocol, "engine_args")
    return spec


def _benchmark(spec: Any, protocol: dict[str, Any]) -> Any:
    spec = {"preset": spec} if isinstance(spec, str) else spec
    return _inherit(spec, protocol, "items") if isinstance(spec, dict) else spec


def _inherit(spec: dict[str, Any], protocol: dict[str, Any], key: str) -> dict[str, Any]:
    shared, own = protocol.get(key) or {}, spec.get(key) or {}
    if isinstance(shared, dict) and isinstance(own, dict):
        return spec | {key: shared | own}
    return spec
