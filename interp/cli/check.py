"""The command `check`."""

from typing import TYPE_CHECKING

from typer import Exit

from interp.cli import options

if TYPE_CHECKING:
    from pandas import DataFrame


def check(
    model: options.Model = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
    as_json: options.Json = False,
) -> None:
    """Check this machine and a model's weights. The exit status is 1 if a line fails."""
    from interp.studies.checks.check import check

    result = check(model, device, dtype)
    options.show(result, as_json, _print_lines)
    raise Exit(int((result.status == "fail").any()))


def _print_lines(result: "DataFrame") -> None:
    for line in result.itertuples():
        print(
            f"{line.status:4}  {line.check:8}  {line.found}" + f"\n{'':16}{line.remedy}" * bool(line.remedy)
        )
