"""Model files, from a folder or the Hugging Face hub."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from interp.errors import InterpError
from interp.files import digest
from interp.progress import Bar

TRANSFORMERS_FILES = ("*.json", "model*.safetensors", "merges.txt")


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

    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError, LocalEntryNotFoundError

    try:
        folder = Path(snapshot_download(str(name), allow_patterns=list(files), tqdm_class=Bar))
    except HFValidationError:
        raise InterpError(f"'{name}' is neither a folder nor a hub id such as owner/model.") from None
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        raise InterpError(
            f"Could not download {name}: check the name and your connection, accept any terms at "
            f"https://huggingface.co/{name} and run `hf auth login`, or give a folder that holds its files."
        ) from error
    return Checkpoint(str(name), folder, folder.name)
