"""Hugging Face Hub revisions, resolved to commits."""

from pathlib import Path
from typing import Literal

from evalplan.errors import InputError


def resolve_commit(
    repository: str, revision: str | None, kind: Literal["model", "dataset"], field: str
) -> str:
    """The commit that a branch, tag or commit names now. Offline, the local cache answers."""
    import huggingface_hub as hub
    from huggingface_hub import errors

    try:
        if kind == "dataset":
            return str(hub.resolve_revision(repository, repo_type=kind, revision=revision).resolved)
        # Fetching a file also proves that the commit exists and that a gate is open.
        name = "adapter_config.json" if field.endswith(".adapter") else "config.json"
        return Path(hub.hf_hub_download(repository, name, revision=revision)).parent.name
    except errors.GatedRepoError:
        fix = "It is gated: accept its terms on the hub, then run `hf auth login` or set HF_TOKEN."
    except errors.RevisionNotFoundError:
        fix = "That revision does not exist. Give a branch, a tag or a full commit hash."
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        fix = "Check the spelling, log in if it is private, and start a local path with ./"
    except (OSError, errors.EntryNotFoundError, errors.RevisionResolutionError) as error:
        fix = (
            "Check the name, the revision and the connection, and start a local path with ./ "
            f"({str(error).strip().splitlines()[0]})"
        )
    raise InputError(
        f"{field}: the hub gave no {kind} `{repository}` at revision `{revision or 'main'}`. {fix}"
    )
