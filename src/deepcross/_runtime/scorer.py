"""Load an exported file, check that it is whole, and run it."""

import base64
import hashlib
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np
import onnxruntime

from deepcross._errors import DeepcrossError
from deepcross._runtime.chunks import chunks
from deepcross._runtime.metadata import (
    METADATA_KEY,
    METADATA_VERSION,
    SEAL_BYTES,
    Input,
    Metadata,
)
from deepcross._threads import cores

_DTYPES = {"tensor(string)": object, "tensor(double)": np.float64, "tensor(float)": np.float32}


class _Version(msgspec.Struct):
    version: int = 1


class Scorer:
    """`version` identifies the model: it is the start of the file's SHA-256."""

    def __init__(self, path: Path, threads: int | None = None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or cores()
        options.log_severity_level = 4  # Only fatal errors. Others are raised.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            file = _beside_its_data(path)
            self.version = _digest_if_sealed(file)[:12]
            self.session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
            metadata = _read_metadata(self.session, path)
            self.data_file = file.with_name(metadata.data) if metadata.data else None
            if self.data_file:
                _check_data(self.data_file)
            self.inputs = _describe_inputs(self.session, metadata)
            self.format_version = metadata.version
            self.history = metadata.history
            self._longest_stored = metadata.longest_stored
            # The graph may repeat a side table's column for each key, so `chunks` must count it.
            self._sharable = {i.name for i in self.inputs if metadata.broadcasts and not i.table}
            self.outputs = metadata.outputs
            # The first run is slow, and shows whether the graph runs at all.
            self.score({i.name: i.missing(1) for i in self.inputs})
        except DeepcrossError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no base class of their own.
            raise DeepcrossError(
                f"{path} is not a whole model that deepcross exported ({error!s:.200}).\n"
                "Write it again with deepcross export."
            ) from None

    def attachment(self, key: str) -> bytes:
        """What the file keeps in base64 under that key, if anything."""
        return base64.b64decode(self.session.get_modelmeta().custom_metadata_map.get(key, ""))

    def score(self, feed: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """The scores of each of the `outputs`, `(n,)`, and last the states, `(n, inputs)`.

        If a tensor is one row that `np.broadcast_to` repeats, that row's work is done once.
        """
        count = len(next(iter(feed.values())))
        scores = [np.empty(count) for _ in self.outputs]
        results: list[np.ndarray] = [*scores, np.empty((count, len(self.inputs)), np.int32)]
        shared = {
            name: tensor[:1]
            for name, tensor in feed.items()
            if tensor.strides[0] == 0 and name in self._sharable
        }
        own = {name: tensor for name, tensor in feed.items() if name not in shared}
        for rows in chunks(own, self.inputs, count, self._longest_stored):
            chunk = shared | {name: tensor[rows] for name, tensor in own.items()}
            for result, part in zip(results, self.session.run(None, chunk), strict=True):
                result[rows] = part
        return results


def _beside_its_data(path: Path) -> Path:
    """Follow a link if data files lie beside its target. ONNX Runtime looks beside the link."""
    target = path.resolve()
    return target if any(target.parent.glob("*.data")) else path


def _read_metadata(session: onnxruntime.InferenceSession, path: Path) -> Metadata:
    text = session.get_modelmeta().custom_metadata_map[METADATA_KEY]
    version = msgspec.json.decode(text, type=_Version).version
    if version > METADATA_VERSION:
        raise DeepcrossError(
            f"{path} has format version {version}, and this deepcross reads up to "
            f"{METADATA_VERSION}. Upgrade deepcross."
        )
    return msgspec.json.decode(text, type=Metadata)


def _describe_inputs(session: onnxruntime.InferenceSession, metadata: Metadata) -> list[Input]:
    tensors = {
        tensor.name: tensor
        for tensor in [*session.get_inputs(), *session.get_overridable_initializers()]
    }
    return [
        Input(
            **msgspec.structs.asdict(entry),
            dtype=_DTYPES[tensors[entry.name].type],
            row_shape=tuple(tensors[entry.name].shape[1:]),
        )
        for entry in metadata.inputs
    ]


def _digest_if_sealed(path: Path) -> str:
    """The file's SHA-256, if it ends with the right checksum.

    ONNX Runtime alone would load damaged weights, and give wrong scores with no error.
    """
    content = memoryview(path.read_bytes())
    digest, seal = hashlib.sha256(content[:-SEAL_BYTES]), content[-SEAL_BYTES:]
    if digest.hexdigest().encode() != seal:
        raise ValueError("its checksum is missing or wrong")
    digest.update(seal)
    return digest.hexdigest()


def _check_data(path: Path) -> None:
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest()[:16] not in path.name:
            raise ValueError(f"{path.name} has changed since it was written")
