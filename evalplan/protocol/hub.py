"""The Hugging Face Hub: its revisions resolved to commits, and single files."""

from pathlib import Path
from typing import Literal

from evalplan.errors import InputError


def resolve_commit(
    repository: str, revision: str | None, kind: Literal["model", "dataset"], field: str
) -> str:
    """The commit that a branch, tag or commit names now. Offline, the local cache answers."""
    import huggingface_hub as hub
    from huggingface_hub import errors

    require_unshadowed(repository, field)
    # Fetching a file also proves that the commit exists and that a gate is open.
    name = "adapter_config.json" if field.endswith(".adapter") else "config.json"
    try:
        if kind == "dataset":
            return str(hub.resolve_revision(repository, repo_type=kind, revision=revision).resolved)
        return Path(hub.hf_hub_download(repository, name, revision=revision)).parent.name
    except errors.GatedRepoError:
        fix = "It is gated: accept its terms on the hub, then run `hf auth login` or set HF_TOKEN."
    except errors.RevisionNotFoundError:
        fix = "That revision does not exist. Give a branch, a tag or a full commit hash."
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        fix = "Check the spelling, log in if it is private, and start a local path with ./"
    except errors.RemoteEntryNotFoundError:
        fix = f"It has no {name}. A LoRA adapter goes in `adapter`, and its base model in `id`."
    except (OSError, errors.EntryNotFoundError, errors.RevisionResolutionError) as error:
        cause = str(error).strip().partition("\n")[0]
        fix = (
            "Check the name, the revision and the connection, and start a local path with ./ "
            f"({cause})"
        )
    raise InputError(
        f"{field}: the hub gave no {kind} `{repository}` at revision `{revision or 'main'}`. {fix}"
    )


def require_unshadowed(repository: str, field: str) -> None:
    """Hugging Face's loaders prefer a folder of the same name, whatever revision they are given."""
    if Path(repository).is_dir():
        raise InputError(
            f"{field}: the folder {Path(repository).resolve()} would be loaded in place of the "
            f"hub's `{repository}`. Run from another folder, or give that one's path."
        )


def read_model_file(source: str, revision: str | None, name: str) -> str | None:
    """A file that a model may lack. Without a revision, `source` is a local folder."""
    import huggingface_hub as hub
    from huggingface_hub.errors import EntryNotFoundError

    try:
        found = hub.hf_hub_download(source, name, revision=revision) if revision else None
        return Path(found or Path(source, name)).read_text(encoding="utf-8")
    except (EntryNotFoundError, FileNotFoundError):
        return None
