"""How to load a study's pinned models."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from evalplan.errors import InputError
from evalplan.protocol.fields import suggestion
from evalplan.protocol.model_schema import Model
from evalplan.protocol.schema import Protocol
from evalplan.protocol.sources import local_path
from evalplan.protocol.weights import WeightsPin
from evalplan.runner.engines.base import ModelSpec
from evalplan.study.frozen import FrozenStudy


def model_spec(
    name: str, model: Model, weights: WeightsPin, adapter: WeightsPin | None, root: Path
) -> ModelSpec:
    def located(written: str, pin: WeightsPin) -> str:
        return written if pin.files is None else str(local_path(written, root).resolve())

    parts = [(model.id, weights), (model.adapter, adapter)]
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
        folders={
            located(written, pin): pin.files
            for written, pin in parts
            if written and pin and pin.files is not None
        },
        base_url=model.base_url,
        api_key_env=model.api_key_env,
    )


def pinned_spec(study: FrozenStudy, current: Protocol, name: str) -> ModelSpec:
    """The frozen model, at the place and speed that protocol.yaml gives now."""
    pin = study.lock.models[name]
    return replace(
        model_spec(name, current.models[name], pin.weights, pin.adapter, study.folder.root),
        dtype=pin.dtype,
        context=pin.context,
        chat_template=pin.chat_template,
        server=pin.server,
    )


def chosen_models(protocol: Protocol, models: str | Sequence[str] | None) -> list[str]:
    """The models that `--models` names: a list, or names with commas between. None is all."""
    known = list(protocol.models)
    if models is None:
        return known
    if isinstance(models, str):
        models = [models] if models in known else [name.strip() for name in models.split(",")]
    for name in models or [""]:
        if name not in known:
            raise InputError(f"--models: `{name}` is not a model. {suggestion(name, known)}")
    return [name for name in known if name in models]
