"""Model files, from a folder or the Hugging Face hub."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from interp.errors import InterpError
from interp.files import digest
from interp.progress import Bar

TRANSFORMERS_FILES = ("*.json", "model*.safetensors", "merges.txt")
PATIENCE = 10.0  # seconds to wait for the hub's first answer


@dataclass(frozen=True)
class Checkpoint:
    """Model files on disk. `revision` is the hub commit or, for a folder, a key of its files."""

    name: str
    folder: Path
    revision: str


def fetch(name: str | Path, files: Sequence[str] = TRANSFORMERS_FILES) -> Checkpoint:
    """Find the files that match the `files` patterns in a folder, or download them from a hub repository."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        found = sorted({path for pattern in files for path in folder.glob(pattern)})
        stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in found]
        return Checkpoint(str(name), folder, digest([str(folder.resolve()), stamps]))

    from huggingface_hub.errors import HFValidationError

    try:
        folder = _snapshot(str(name), list(files))
    except HFValidationError:
        raise InterpError(f"'{name}' is neither a folder nor a hub id such as owner/model.") from None
    except Exception as error:  # the hub's HTTP client has errors of its own, under no class of the hub's
        if isinstance(error, OSError) and error.errno:  # such as a full disk
            raise
        raise InterpError(
            f"Could not download {name}: check the name and your connection, accept any terms at "
            f"https://huggingface.co/{name} and run `hf auth login`, or give a folder that holds its files."
        ) from error
    return Checkpoint(str(name), folder, folder.name)


def _snapshot(name: str, files: list[str]) -> Path:
    """Files that are whole in the cache cost no request, so a later commit can't change a run midway."""
    from huggingface_hub import get_cached_repo_tree, model_info, snapshot_download
    from huggingface_hub.errors import CachedRepoTreeNotFoundError, LocalEntryNotFoundError

    def download(offline: bool) -> Path:
        return Path(snapshot_download(name, allow_patterns=files, local_files_only=offline, tqdm_class=Bar))

    with suppress(CachedRepoTreeNotFoundError, LocalEntryNotFoundError):
        get_cached_repo_tree(name)  # without the listing, half a snapshot would pass for a whole one
        return download(offline=True)
    try:
        model_info(name, timeout=PATIENCE)  # snapshot_download would wait for ever
    except Exception:
        return download(offline=True)  # another program may have cached the files, with no listing
    return download(offline=False)
