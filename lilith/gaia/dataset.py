"""Finds the questions: on the Hugging Face hub, in a copy of GAIA, in one file or in rows."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from lilith.batches.questions import Task, make_tasks, read_rows
from lilith.core.errors import UsageError
from lilith.core.files import expanded

REPOSITORY = "gaia-benchmark/GAIA"
SPLITS = ("validation", "test")

_TERMS = f"accept the terms at https://huggingface.co/datasets/{REPOSITORY}"
_TOKEN = "create a read token at https://huggingface.co/settings/tokens and set HF_TOKEN to it"
_LOCAL = "Or name a local copy with --data."


@runtime_checkable
class DataFrame(Protocol):
    """The part of a pandas DataFrame that is read, so that pandas need not be imported."""

    def iterrows(self) -> Any: ...
    def to_dict(self, orient: Any) -> Any: ...


Data = str | os.PathLike[str] | Iterable[Mapping[str, object]] | DataFrame | None


def load_tasks(
    data: Data = None, split: str = "validation", token: str | None = None
) -> list[Task]:
    """Every task of a file, of rows, or of one split of GAIA. Without data, GAIA is downloaded."""
    if split not in SPLITS:
        raise UsageError(f"Unknown split {split!r}. Choose validation or test.")
    if data is None:
        data = _download(split, token)
    if isinstance(data, str | os.PathLike):
        path = expanded(data)
        file = _metadata_file(path, split) if os.path.isdir(path) else path
        return make_tasks(read_rows(file), file)
    rows = data.to_dict("records") if isinstance(data, DataFrame) else data
    return make_tasks(((f"Row {number}", row) for number, row in enumerate(rows, 1)), None)


def _metadata_file(folder: Path, split: str) -> Path:
    """The folder may be GAIA's root, its year or the split itself."""
    places = [folder / "2023" / split, folder / split]
    if folder.resolve().name not in set(SPLITS) - {split}:
        places.append(folder)
    for place in places:
        for name in ("metadata.parquet", "metadata.jsonl"):
            if (place / name).is_file():
                return place / name
    raise UsageError(
        f"{folder} does not hold GAIA's {split} split (2023/{split}/metadata.parquet). "
        "Check --split, or name a question file with --data."
    )


def _download(split: str, token: str | None) -> str:
    import huggingface_hub

    token = token or huggingface_hub.get_token()
    if not token:
        raise UsageError(f"GAIA is gated: {_TERMS}, then {_TOKEN}. {_LOCAL}")
    try:
        return huggingface_hub.snapshot_download(
            REPOSITORY, repo_type="dataset", allow_patterns=f"2023/{split}/*", token=token
        )
    except Exception as error:  # the hub's client lets its HTTP library's own errors through
        raise UsageError(f"{_remedy(error)} {_LOCAL}") from error


def _remedy(error: Exception) -> str:
    # The client wraps some refusals in an error about its cache.
    responses = [getattr(cause, "response", None) for cause in (error, error.__cause__)]
    statuses = {response.status_code for response in responses if response is not None}
    if 401 in statuses:
        return f"Hugging Face refused the token: {_TOKEN}."
    if statuses & {403, 404}:
        return (
            f"The token has no access to GAIA: with its account, {_TERMS}. "
            "A fine-grained token also needs read access to public gated repositories."
        )
    return f"GAIA could not be downloaded ({error}). Check the connection and run again."
