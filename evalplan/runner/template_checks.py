"""`chat_template: auto` takes the tokenizer's. These are the models for which that is in doubt."""

import json

from evalplan.errors import InputError
from evalplan.protocol.hub import read_model_file
from evalplan.runner.engines.base import ModelSpec
from evalplan.runner.engines.prompt_encoder import PromptEncoder

# A multimodal processor's template, and Mistral's own format.
_UNREAD_FORMATS = ("chat_template.json", "tekken.json")


def require_evident_template(spec: ModelSpec, encoder: PromptEncoder) -> None:
    if spec.chat_template is not None:
        return
    for name in () if encoder.uses_chat_template else _UNREAD_FORMATS:
        if read_model_file(spec.source, spec.revision, name) is not None:
            raise InputError(
                f"its tokenizer has no chat template, and its {name} is not read. Save the "
                "template as chat_template.jinja in a local copy, or for plain text set "
                "`chat_template: false`."
            )
    own = _adapters_template(spec)
    if own and encoder.apply_template("", "Hi", own) != encoder.render("", "Hi"):
        raise InputError(
            "its adapter was saved with another chat template than the base model's. Merge the "
            "two into one folder, or to ask as the base model is asked, set "
            f"`chat_template: {str(encoder.uses_chat_template).lower()}`."
        )


def _adapters_template(spec: ModelSpec) -> str | None:
    if spec.adapter is None:
        return None
    if saved := read_model_file(spec.adapter, spec.adapter_revision, "chat_template.jinja"):
        return saved
    config = read_model_file(spec.adapter, spec.adapter_revision, "tokenizer_config.json")
    template = json.loads(config or "{}").get("chat_template")
    return template if isinstance(template, str) else None
