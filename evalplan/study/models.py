"""Finding a study's pinned models on this machine."""

from dataclasses import replace
from pathlib import Path

from evalplan.errors import StageRefusedError
from evalplan.protocol.model_schema import Model
from evalplan.protocol.schema import Protocol
from evalplan.protocol.sources import local_path
from evalplan.protocol.weights import WeightsPin, folder_digests
from evalplan.runner import preflight
from evalplan.runner.engines.base import ModelSpec
from evalplan.study.frozen import FrozenStudy


def model_spec(
    name: str, model: Model, weights: WeightsPin, adapter: WeightsPin | None, root: Path
) -> ModelSpec:
    def located(written: str, pin: WeightsPin) -> str:
        return written if pin.revision else str(local_path(written, root).resolve())

    return ModelSpec(
        name=name,
        engine=model.engine,
        source=located(model.id, weights),
        revision=weights.revision,
        adapter=located(model.adapter, adapter) if model.adapter and adapter else None,
        adapter_revision=adapter.revision if adapter else None,
        dtype=model.dtype,
        context=model.context,
        chat_template=model.chat_template,
        template_date=model.template_date,
        template_args=model.template_args,
        engine_args=model.engine_args,
    )


def pinned_spec(study: FrozenStudy, current: Protocol, name: str) -> ModelSpec:
    """The frozen model, at the place and speed that protocol.yaml gives now."""
    pin = study.lock.models[name]
    spec = model_spec(name, current.models[name], pin.weights, pin.adapter, study.folder.root)
    preflight.require_engine(spec.engine)
    _check_unchanged(spec.source, pin.weights, f"models.{name}.id")
    if spec.adapter and pin.adapter:
        _check_unchanged(spec.adapter, pin.adapter, f"models.{name}.adapter")
    return replace(spec, dtype=pin.dtype, context=pin.context, chat_template=pin.chat_template)


def _check_unchanged(folder: str, pin: WeightsPin, field: str) -> None:
    if pin.files is None:
        return
    found = folder_digests(Path(folder), field)
    if changed := sorted({name for name, _ in found.items() ^ pin.files.items()}):
        raise StageRefusedError(
            f"{field}: {', '.join(changed)} in {folder} changed since the study was frozen. "
            "Restore the folder, or adopt it with `evalplan amend --reason TEXT`."
        )
