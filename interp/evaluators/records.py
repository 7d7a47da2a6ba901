"""Each judge's latest validation, kept by the identity of its weights so that reports can show it."""

import json

import pandas as pd

from interp.files import ASSETS, atomic, cache_path, digest

BUNDLED_RECORD = ASSETS / "judge.validation.json"


def remember_validation(identity: str, clips: str, measures: pd.DataFrame) -> None:
    record = {
        "identity": identity,
        "clips": clips,
        "measures": json.loads(measures.round(4).to_json(orient="records")),
    }
    with atomic(cache_path("validations", f"{digest(identity)}.json")) as scratch:
        scratch.write_text(json.dumps(record, indent=1), encoding="utf-8")


def validation_of(identity: str) -> tuple[str, pd.DataFrame] | None:
    """What the judge was validated on, and its measures. The bundled judge's come with it."""
    for path in (BUNDLED_RECORD, cache_path("validations", f"{digest(identity)}.json")):
        if path.exists() and (record := json.loads(path.read_bytes()))["identity"] == identity:
            return record["clips"], pd.DataFrame(record["measures"])
    return None
