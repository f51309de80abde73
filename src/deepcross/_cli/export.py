"""``deepcross export``."""

from typing import Annotated

from typer import Option

from deepcross._cli import options
from deepcross._cli.dialect_flags import with_dialect_flags
from deepcross._cli.output import show
from deepcross._dialect import Dialect
from deepcross._extras import needing_extra
from deepcross._stores import locate, size_of


@with_dialect_flags
def export(
    model_folder: options.SavedModel,
    out: Annotated[str, Option(metavar="FILE", help="The .onnx file to write.")],
    quantize: Annotated[bool, Option("--quantize", help="Store the embeddings in int8.")] = False,
    join: options.FresherTables = None,
    *,
    dialect: Dialect,
) -> None:
    """Write one ONNX file that scores raw values."""
    from deepcross._model import folder

    with needing_extra("export"):
        from deepcross._export import file

    model, path = folder.load(model_folder).with_tables(join, dialect), locate(out)
    difference = file.export(model, path, int8=quantize)
    show(
        f"Wrote {path} ({size_of(path) / 1e6:,.2f} MB). ONNX Runtime agrees with "
        f"{'the rounded model' if quantize else 'predict'} to {difference:.0e}."
    )
