"""Probe and steer emotion inside speech models. Names load on first use, so importing this is instant."""

import os
from importlib import import_module
from typing import Any

from interp.errors import InterpError

__version__ = "0.1.0"

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime would report its use to its maker

_HOMES = {
    "load": "interp.models.loading",
    "Clip": "interp.speech.clip",
    "Sampling": "interp.models.sampling",
    "Direction": "interp.steering.direction",
    "find_direction": "interp.steering.finding",
    "steer": "interp.studies.steer",
    "sweep": "interp.studies.sweep",
    "write_report": "interp.report.page",
    "export_gguf": "interp.steering.export",
    "score": "interp.evaluators.scoring",
    "capture": "interp.studies.capture",
    "Store": "interp.activations.store",
    "read_states": "interp.activations.passes",
    "Patch": "interp.activations.edits",
    "ProjectOut": "interp.activations.edits",
    "probe": "interp.studies.probe",
    "separability": "interp.studies.separability",
    "running_read": "interp.studies.readers",
    "reader_direction": "interp.studies.readers",
    "study_emotion": "interp.studies.emotion.whole",
    "study_override": "interp.studies.emotion.override",
    "study_arcs": "interp.studies.emotion.arcs",
    "study_delivery": "interp.studies.emotion.delivery",
    "study_depth": "interp.studies.emotion.depth",
    "study_style": "interp.studies.style.study",
    "prepare_style": "interp.studies.style.preparation",
    "validate_style": "interp.studies.style.validation",
    "train_prosody_encoder": "interp.studies.style.pretraining",
    "study_fusion": "interp.studies.fusion.study",
    "check": "interp.studies.checks.check",
    "load_judge": "interp.evaluators.judges",
    "fit_judge": "interp.evaluators.fitting",
    "validate_judge": "interp.evaluators.validation",
}
__all__ = ["InterpError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name == "probes":
        return import_module("interp.probes")
    if name not in _HOMES:
        raise AttributeError(f"module 'interp' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted([*__all__, "probes"])
