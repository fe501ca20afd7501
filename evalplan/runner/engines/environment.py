"""The versions and hardware that a run is recorded with."""

import os
import platform
from importlib import metadata

from evalplan.version import __version__


def describe_client(**details: str) -> dict[str, str]:
    return {"evalplan": __version__, "python": platform.python_version(), **details}


def describe_environment(device: str, **versions: str) -> dict[str, str]:
    import torch

    if device.startswith("cuda"):
        hardware = f"{torch.cuda.device_count()} × {torch.cuda.get_device_name(0)}"
    else:
        hardware = f"{os.cpu_count()} × {platform.machine()} CPU"
    return {
        **describe_client(),
        "torch": str(torch.__version__),
        "transformers": metadata.version("transformers"),
        **versions,
        "system": platform.system(),
        "device": device,
        "hardware": hardware,
    }
