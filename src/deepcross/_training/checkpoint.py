"""The loop's state in one file, from which a stopped job goes on as if it had never stopped."""

import json
import logging
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import safetensors
import torch

from deepcross._errors import DeepcrossError
from deepcross._files import atomic_write, scratch_folder_of
from deepcross._stores import Location
from deepcross._training.tensor_file import AnyTensor, parts_of

MIN_SECONDS = 1.0  # Between two writes.
INTERVAL_FACTOR = 30  # The next write waits this many times as long as the last one took.
VERSION = "6"  # Raise it whenever the same job would save or train differently.
_DTYPES = {torch.float32: "F32", torch.float64: "F64", torch.int64: "I64", torch.uint8: "U8"}

logger = logging.getLogger("deepcross")


class Checkpoint:
    """`job` is a hash of all that decides the result: the data, the settings and the workers.

    A checkpoint in a store passes through the folder `scratch`.
    """

    def __init__(self, path: Location, job: str, *, resume: bool, scratch: str = "") -> None:
        self._path, self._job, self._scratch = path, job, scratch
        self._due = time.monotonic() + MIN_SECONDS
        exists = path.exists()
        self._resumes = resume and exists
        if exists:
            self._saved = self._local_file()
            self._check()
        elif resume:
            logger.info(f"there is no {path}, so training starts from the beginning")

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, tensors: Mapping[str, AnyTensor], progress: dict[str, Any]) -> None:
        start = time.monotonic()
        header = {"version": VERSION, "job": self._job, "progress": json.dumps(progress)}
        header["checksum"] = _checksum(header, tensors, tensors.__getitem__)
        with atomic_write(self._path, scratch=self._scratch) as draft:
            _write_safetensors(draft, tensors, header)
        now = time.monotonic()
        self._due = now + max(MIN_SECONDS, INTERVAL_FACTOR * (now - start))

    def saved_progress(self) -> dict[str, Any] | None:
        """The progress, if there is a job to resume."""
        if not self._resumes:
            return None
        with safetensors.safe_open(self._saved, "pt") as file:
            progress: dict[str, Any] = json.loads(file.metadata()["progress"])
        return progress

    def restore(self, tensors: Mapping[str, AnyTensor]) -> dict[str, Any] | None:
        """If there is a job to resume, fill the tensors and return the progress, only once."""
        self._due = time.monotonic() + MIN_SECONDS
        if (progress := self.saved_progress()) is None:
            return None
        self._resumes = False
        with safetensors.safe_open(self._saved, "pt") as file:
            shapes = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
        if shapes != {name: list(tensor.shape) for name, tensor in tensors.items()}:
            raise self._unusable("it was written on another kind of device")
        for name, tensor in tensors.items():
            for rows, part in parts_of(tensor, write_back=True):
                # The file is opened for each part, since only closing it frees its pages.
                with safetensors.safe_open(self._saved, "pt") as file:
                    part.copy_(file.get_slice(name)[rows])
        return progress

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)

    def _local_file(self) -> Path:
        if isinstance(self._path, Path):
            return self._path
        copy = scratch_folder_of(self, self._scratch) / "checkpoint"
        self._path.download(copy)
        return copy

    def _check(self) -> None:
        try:
            with safetensors.safe_open(self._saved, "pt") as file:
                header = file.metadata() or {}
            job = header["job"]
        except (safetensors.SafetensorError, KeyError, OSError):
            raise DeepcrossError(
                f"{self._path} is not a whole checkpoint.\nRemove it, or give another --out."
            ) from None
        if not self._resumes:
            logger.info(f"starting anew; --resume would have gone on from {self._path}")
        elif header.get("version") != VERSION:
            raise self._unusable("it was written by another release of deepcross")
        elif not self._is_intact():
            raise DeepcrossError(
                f"{self._path} is damaged: it has changed since it was saved.\n"
                "Leave out --resume to start anew."
            )
        elif job != self._job:
            raise self._unusable("the data, the settings or the number of workers have changed")

    def _is_intact(self) -> bool:
        with safetensors.safe_open(self._saved, "pt") as file:
            header = dict(file.metadata())
            saved = header.pop("checksum", None)
            return bool(saved == _checksum(header, file.keys(), file.get_tensor))

    def _unusable(self, cause: str) -> DeepcrossError:
        return DeepcrossError(
            f"cannot resume from {self._path}: {cause}.\n"
            "Give the same command as before, or leave out --resume to start anew."
        )


def _write_safetensors(
    path: Path, tensors: Mapping[str, AnyTensor], metadata: Mapping[str, str]
) -> None:
    """The library's own writer would need every tensor in memory at once."""
    # Wider types go first, so that every tensor is aligned.
    names = sorted(tensors, key=lambda name: -tensors[name].dtype.itemsize)
    entries: dict[str, object] = {"__metadata__": metadata}
    end = 0
    for name in names:
        shape, dtype = tensors[name].shape, tensors[name].dtype
        start, end = end, end + shape.numel() * dtype.itemsize
        entries[name] = {"dtype": _DTYPES[dtype], "shape": shape, "data_offsets": [start, end]}
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    with path.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for name in names:
            file.writelines(_bytes_of(tensors[name]))


def _checksum(
    header: Mapping[str, str], names: Iterable[str], read: Callable[[str], AnyTensor]
) -> str:
    """The CRC-32 of the header and the tensors, which are read one at a time."""
    crc = zlib.crc32(json.dumps(header, sort_keys=True).encode())
    for name in sorted(names):
        tensor = read(name)
        crc = zlib.crc32(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode(), crc)
        for part in _bytes_of(tensor):
            crc = zlib.crc32(part, crc)
    return f"{crc:08x}"


def _bytes_of(tensor: AnyTensor) -> Iterator[memoryview]:
    return (part.cpu().flatten().view(torch.uint8).numpy().data for _, part in parts_of(tensor))
