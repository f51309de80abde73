"""``deepcross export``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from deepcross._cli import options
from deepcross._cli.dialect_flags import with_dialect_flags
from deepcross._cli.output import show
from deepcross._dialect import Dialect
from deepcross._extras import needing_extra


@with_dialect_flags
def export(
    model_folder: options.SavedModel,
    out: Annotated[Path, Option(metavar="FILE", help="The .onnx file to write.")],
    quantize: Annotated[bool, Option("--quantize", help="Store the embeddings in int8.")] = False,
    join: options.FresherTables = None,
    *,
    dialect: Dialect,
) -> None:
    """Write one ONNX file that scores raw values."""
    from deepcross._model import folder

    with needing_extra("export"):
        from deepcross._export import file

    model = folder.load(model_folder).with_tables(join, dialect)
    difference = file.export(model, out, int8=quantize)
    show(
        f"Wrote {out} ({out.stat().st_size / 1e6:,.2f} MB). ONNX Runtime agrees with "
        f"{'the rounded model' if quantize else 'predict'} to {difference:.0e}."
    )
