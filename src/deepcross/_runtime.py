"""An exported ONNX file, loaded for scoring. It needs ONNX Runtime, and never torch."""

import base64
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec
import numpy as np
import onnxruntime

from deepcross._errors import DeepcrossError
from deepcross._threads import cores

METADATA_KEY, METADATA_VERSION = "deepcross", 2
COUNTERS_KEY = "deepcross.counters"  # Holds the file that `history.stored` writes, in base64.
KNOWN, MISSING, UNKNOWN = 0, 1, 2  # The values of the second output.
SEAL_BYTES = 64  # The file ends with the SHA-256, in hex, of all that comes before.
# One run of the graph takes at most so many rows, and so many items of a list column with padding.
CHUNK_ROWS, CHUNK_ITEMS = 1024, 1 << 16
CHEAP_PADDING = 4096  # So many items of padding cost less than further runs would.
_DTYPES = {"tensor(string)": object, "tensor(double)": np.float64, "tensor(float)": np.float32}


class InputEntry(msgspec.Struct):
    """A column, and the graph's input for it. They share a name unless an output has taken it."""

    column: str
    role: str
    name: str
    form: str  # How the training log wrote the column, such as "DD/MM/YYYY" for times.


class HistoryEntry(msgspec.Struct):
    """The graph's optional input for history, and how the training log wrote its labels."""

    name: str
    label: str
    positive: tuple[str, ...]
    impressions: str  # The column of each total's impressions, or "".


class Metadata(msgspec.Struct, kw_only=True):
    """What the file says about itself, as JSON under `METADATA_KEY`. These names are the format."""

    version: int = 1  # Version 1 did not state it, and is otherwise read as version 2 is.
    inputs: list[InputEntry]
    data: str  # The name of the file beside it that holds its tables, if they did not fit.
    history: HistoryEntry | None = None


class Input(InputEntry):
    """An entry with the type of its tensor, and with the shape, which is `(n, *row_shape)`."""

    dtype: type
    row_shape: tuple[int, ...]

    @property
    def separator(self) -> str:
        """What joins the items, if the column holds lists."""
        return self.form or "|"

    def missing(self, rows: int) -> np.ndarray:
        """A tensor of so many missing values."""
        return np.full((rows, *self.row_shape), "" if self.dtype is object else np.nan, self.dtype)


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
            if metadata.data:
                _check_data(file.with_name(metadata.data))
            self.inputs = _describe_inputs(self.session, metadata)
            self.history = metadata.history
            self.outputs = [output.name for output in self.session.get_outputs()]
            # The first run is slow, and shows whether the graph runs at all.
            self.score({i.name: i.missing(1) for i in self.inputs})
        except DeepcrossError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no base class of their own.
            raise DeepcrossError(
                f"{path} is not a whole model that deepcross exported ({error!s:.200}).\n"
                "Write it again with deepcross export."
            ) from None

    def counters(self) -> bytes:
        """The stored counters of a model that has history."""
        return base64.b64decode(self.session.get_modelmeta().custom_metadata_map[COUNTERS_KEY])

    def score(self, feed: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities, `(n,)`, and each value's state, `(n, inputs)`."""
        count = len(feed[self.inputs[0].name])
        probabilities, states = np.empty(count), np.empty((count, len(self.inputs)), np.int32)
        for rows in self._chunks(feed, count):
            chunk = {name: tensor[rows] for name, tensor in feed.items()}
            probabilities[rows], states[rows] = self.session.run(None, chunk)
        return probabilities, states

    def _chunks(self, feed: Mapping[str, np.ndarray], count: int) -> Iterator[slice | np.ndarray]:
        """Split the rows into runs of the graph, so that the cost follows the number of items.

        The graph pads each list to the longest in its run. Where that would be most of the work,
        a row runs only with others whose longest list is within a factor of two of its own.
        """
        lengths = [
            [text.count(entry.separator) + 1 for text in feed[entry.name]]
            for entry in self.inputs
            if entry.role == "multi" and count
        ]
        longest = [max(column) for column in lengths]
        if count * sum(longest) <= 2 * sum(map(sum, lengths)) + CHEAP_PADDING:
            yield from _slices(count, longest=max(longest, default=1))
            return
        row_longest = np.max(lengths, axis=0)
        size_classes = np.ceil(np.log2(row_longest))
        for size_class in np.unique(size_classes):
            rows = np.flatnonzero(size_classes == size_class)
            yield from (rows[part] for part in _slices(len(rows), row_longest[rows].max()))


def _slices(count: int, longest: int) -> Iterator[slice]:
    """Cut `count` rows, whose lists have up to `longest` items, into chunks within the limits."""
    step = max(1, min(CHUNK_ROWS, CHUNK_ITEMS // longest))
    return (slice(start, start + step) for start in range(0, count, step))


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
    tensors = {tensor.name: tensor for tensor in session.get_inputs()}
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
