"""On the driver: send an exported file, and any data file of its, to the executors."""

import shutil
from pathlib import Path

from pyspark import SparkContext, SparkFiles

from deepcross._files import atomic_write
from deepcross._runtime import Scorer


def ship(context: SparkContext, path: Path, scorer: Scorer) -> str:
    """Send the file that `scorer` has loaded, once. Return its name among the `SparkFiles`.

    Spark knows a file by its name alone, and reads it whenever an executor starts. So it gets a
    copy that is named after its content, which a later export to `path` cannot change.
    """
    name = f"deepcross-{scorer.version}.onnx"
    files = {name: path}
    if scorer.data_file:
        files[scorer.data_file.name] = scorer.data_file
    folder = Path(SparkFiles.getRootDirectory(), "deepcross")  # Spark removes it when it stops.
    folder.mkdir(exist_ok=True)
    for shipped, original in files.items():
        if not (copy := folder / shipped).exists():
            with atomic_write(copy) as draft:
                shutil.copyfile(original, draft)
            context.addFile(str(copy))
    return name
