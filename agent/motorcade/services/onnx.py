"""ONNX models as services, on a Jetson's GPU where there is one. Needs the [onnx] extra."""

import hashlib
import os
from pathlib import Path
from typing import Any

from motorcade.services.registry import Service

# ONNX Runtime otherwise reports to its maker over the vehicle's uplink, with a lasting device id.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime  # type: ignore[import-untyped]

# Fastest first. Others that a build may hold, such as Azure's, would send the input elsewhere.
PROVIDERS = ("TensorrtExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider")


def session(
    model: str | os.PathLike[str] | bytes, profile_to: Path | None = None
) -> "onnxruntime.InferenceSession":
    """Load a model, or its file, on the best providers that this board has."""
    available = onnxruntime.get_available_providers()
    options = onnxruntime.SessionOptions()
    # Threads that spin between tasks would take the CPU from a vehicle that is doing nothing.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if profile_to is not None:
        options.enable_profiling, options.profile_file_prefix = True, str(profile_to)
    providers = [name for name in PROVIDERS if name in available]
    return onnxruntime.InferenceSession(model, options, providers=providers)


def model_version(path: str | os.PathLike[str]) -> str:
    """A version under which only vehicles with the very same file serve each other."""
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:12]


def onnx_service(path: str | os.PathLike[str], name: str | None = None) -> Service:
    """A service that takes the model's input array and gives its output array.

    Where a model has several of either, they pass as a dict by name.
    """
    return Service(_infer, name or Path(path).stem, model_version(path), lambda: session(path))


def _infer(model: "onnxruntime.InferenceSession", value: Any) -> object:  # noqa: ANN401
    inputs = value if isinstance(value, dict) else {model.get_inputs()[0].name: value}
    outputs = model.run(None, {name: np.asarray(array) for name, array in inputs.items()})
    names = [output.name for output in model.get_outputs()]
    return outputs[0] if len(names) == 1 else dict(zip(names, outputs, strict=True))
