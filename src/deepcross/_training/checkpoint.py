"""The loop's state in one file, from which a stopped job goes on as if it had never stopped."""

import json
import logging
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from deepcross._errors import DeepcrossError
from deepcross._files import atomic_write, remove_drafts

MIN_SECONDS = 1.0  # Between two writes.
INTERVAL_FACTOR = 30  # The next write waits this many times as long as the last one took.
VERSION = "2"  # Raise it whenever the same job would save or train differently.

logger = logging.getLogger("deepcross")


class Checkpoint:
    """`job` is a hash of all that decides the result: the data, the settings and the workers."""

    def __init__(self, path: Path, job: str, *, resume: bool) -> None:
        self._path, self._job = path, job
        self._due = time.monotonic() + MIN_SECONDS
        self._resumes = resume and path.exists()
        if path.exists():
            self._check()
        elif resume:
            logger.info(f"there is no {path}, so training starts from the beginning")

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, tensors: Mapping[str, torch.Tensor], progress: dict[str, Any]) -> None:
        start = time.monotonic()
        header = {"version": VERSION, "job": self._job, "progress": json.dumps(progress)}
        with atomic_write(self._path) as draft:
            try:
                safetensors.torch.save_file(dict(tensors), draft, metadata=header)
            except safetensors.SafetensorError as error:  # Such as a full disk.
                raise OSError(str(error)) from None
        now = time.monotonic()
        self._due = now + max(MIN_SECONDS, INTERVAL_FACTOR * (now - start))

    def restore(self, tensors: Mapping[str, torch.Tensor]) -> dict[str, Any] | None:
        """Fill the tensors and return the progress, if there is a job to resume."""
        self._due = time.monotonic() + MIN_SECONDS
        if not self._resumes:
            return None
        with safetensors.safe_open(self._path, "pt") as file:
            shapes = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
            if shapes != {name: list(tensor.shape) for name, tensor in tensors.items()}:
                raise self._unusable("it was written on another kind of device")
            for name, tensor in tensors.items():
                tensor.copy_(file.get_tensor(name))
            progress: dict[str, Any] = json.loads(file.metadata()["progress"])
        return progress

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
        remove_drafts(self._path)

    def _check(self) -> None:
        try:
            with safetensors.safe_open(self._path, "pt") as file:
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
        elif job != self._job:
            raise self._unusable("the data, the settings or the number of workers have changed")

    def _unusable(self, cause: str) -> DeepcrossError:
        return DeepcrossError(
            f"cannot resume from {self._path}: {cause}.\n"
            "Give the same command as before, or leave out --resume to start anew."
        )
