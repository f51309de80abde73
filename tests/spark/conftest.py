"""A real Spark on loopback, whose Python workers cannot import torch."""

import sys

import pytest


@pytest.fixture(scope="session")
def spark_folder(tmp_path_factory):
    """Where the JVM starts, and so where it looks for a relative path."""
    return tmp_path_factory.mktemp("spark")


@pytest.fixture(scope="session")
def spark(spark_folder, tmp_path_factory):
    from pyspark.sql import SparkSession  # Only `make test-spark` installs it.

    folder = tmp_path_factory.mktemp("no_torch")
    (folder / "torch.py").write_text("raise RuntimeError('an executor imported torch')")
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",  # Short jobs end sooner.
        "spark.driver.host": "127.0.0.1",
        "spark.executorEnv.PYTHONPATH": str(folder),
        "spark.sql.execution.arrow.maxRecordsPerBatch": 64,
        "spark.sql.session.timeZone": "Asia/Kolkata",
        "spark.sql.shuffle.partitions": 2,
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.chdir(spark_folder)
        session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    with session:
        yield session
