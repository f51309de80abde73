import contextlib
import http.client
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest
import torch

from deepcross._data import Label, find_roles, open_log
from deepcross._pipeline import training
from deepcross._pipeline.job import Job
from deepcross._settings import Settings
from deepcross._targets.label import LabelTarget
from deepcross._targets.labelled import LabelledLog


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("torch finds no GPU")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data sets, which may not be redistributed with the project."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets are not in ../shared/data")
    return folder


SMALL = {"members": 1, "epochs": 3, "hidden": (16,), "statistics": 4, "threads": 1}


@pytest.fixture(scope="session")
def job():
    """Makes the job for a table whose label is its first column."""

    def make(table, **changes):
        settings, table = Settings().updated(SMALL | changes), pa.table(table)
        log, label = open_log(table), Label(table.column_names[0], settings.positive)
        return Job(
            settings=settings,
            columns=find_roles(log, label, settings),
            tables=[],
            train=LabelledLog(log, LabelTarget(label), impressions=settings.impressions),
            valid=None,
            init_model=None,
            file_digests=(),
        )

    return make


@pytest.fixture(scope="session")
def train(job):
    """Trains a small model on a table whose label is its first column."""
    return lambda table, **changes: training.train(job(table, **changes))


@pytest.fixture(scope="session")
def score():
    """Gives a model's probabilities for a table."""
    return lambda model, table: np.concatenate(
        [probabilities[:, 0] for _, probabilities in model.scores(open_log(pa.table(table)))]
    )


class Server(NamedTuple):
    process: subprocess.Popen
    port: int

    def connect(self):
        return contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=30))

    def ask(self, path, body=None, **headers):
        """The status, and the reply as JSON or text. A body makes it a POST."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        with self.connect() as connection:
            headers = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request("GET" if body is None else "POST", path, data, headers)
            reply = connection.getresponse()
            is_json = reply.headers["content-type"] == "application/json"
            return reply.status, json.load(reply) if is_json else reply.read().decode()


@pytest.fixture(scope="session")
def serving():
    """Runs the real command on a free loopback port."""

    @contextlib.contextmanager
    def start(path, *flags, **environment):
        command = [sys.executable, "-m", "deepcross", "serve", path, "--port", "0", *flags]
        with subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, env=os.environ | environment
        ) as process:
            try:
                line = process.stderr.readline()
                yield Server(process, int(re.search(r"http://127\.0\.0\.1:(\d+)", line)[1]))
            finally:
                process.terminate()

    return start
