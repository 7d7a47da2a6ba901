"""A dose as a llama.cpp control vector."""

from pathlib import Path

import gguf

from interp.errors import InterpError
from interp.files import atomic
from interp.models.push import Push


def export_gguf(push: Push, path: str | Path) -> None:
    """Write a file for `--control-vector`, with the dose built in. An existing file is refused."""
    path = Path(path).expanduser()
    if path.exists():
        raise InterpError(f"{path} exists; delete it, or choose another name.")
    if push.curve != (1.0,):
        raise InterpError("llama.cpp can't change a dose over the clip; export one scale.")
    if min(push.vectors) < 2:
        raise InterpError("llama.cpp can't add a vector at layers 0 and 1; choose layer 2 or later.")
    with atomic(path) as scratch:
        writer = gguf.GGUFWriter(scratch, "controlvector")
        writer.add_string("controlvector.model_hint", "llama")
        writer.add_uint32("controlvector.layer_count", len(push.vectors))
        if push.made_for:
            writer.add_description(f"Made by interp for {push.made_for[0]}")
        for layer, vector in sorted(push.vectors.items()):
            # llama.cpp numbers a vector by the block that it follows, counting from 0.
            writer.add_tensor(f"direction.{layer - 1}", vector.float().numpy())
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
