"""On the driver: send an exported file, and any data file of its, to the executors."""

import shutil
from pathlib import Path

import msgspec
from pyspark import SparkContext, SparkFiles

from deepcross._files import atomic_write
from deepcross._runtime import Scorer
from deepcross._runtime.metadata import METADATA_KEY, Metadata


def ship(context: SparkContext, path: Path, scorer: Scorer) -> str:
    """Send the file that `scorer` has loaded, once. Return its name among the `SparkFiles`.

    Spark knows a file by its name alone, and reads it whenever an executor starts. So it gets a
    copy that is named after its content, which a later export to `path` cannot change.
    """
    name = f"deepcross-{scorer.version}.onnx"
    files = {name: path}
    properties = scorer.session.get_modelmeta().custom_metadata_map
    if data := msgspec.json.decode(properties[METADATA_KEY], type=Metadata).data:
        beside_target = path.resolve().with_name(data)  # The path may be a link.
        files[data] = beside_target if beside_target.exists() else path.with_name(data)
    folder = Path(SparkFiles.getRootDirectory(), "deepcross")  # Spark removes it when it stops.
    folder.mkdir(exist_ok=True)
    for shipped, original in files.items():
        if not (copy := folder / shipped).exists():
            with atomic_write(copy) as draft:
                shutil.copyfile(original, draft)
            context.addFile(str(copy))
    return name
