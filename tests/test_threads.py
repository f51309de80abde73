import pyarrow as pa
import pytest
from threadpoolctl import threadpool_info

from deepcross._threads import Prefetched, cores, limit_library_threads


@pytest.mark.parametrize(
    ("variable", "processes", "wanted"),
    [
        ("", 1, 8),
        ("3", 1, 3),
        ("3,2", 1, 3),
        ("64", 1, 8),
        ("0", 1, 8),
        ("many", 1, 8),
        ("3", 2, 3),
        ("", 2, 4),
        ("", 16, 1),
    ],
)
def test_omp_num_threads_limits_each_process(monkeypatch, variable, processes, wanted):
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert cores(processes) == wanted


def test_a_containers_quota_is_obeyed(monkeypatch, tmp_path):
    quota_file, real_open = "/sys/fs/cgroup/cpu.max", open
    (tmp_path / "cpu.max").write_text("250000 100000\n")  # docker run --cpus 2.5

    def redirected(path, *args, **options):
        return real_open(tmp_path / "cpu.max" if path == quota_file else path, *args, **options)

    with monkeypatch.context() as patch:
        patch.delenv("OMP_NUM_THREADS", raising=False)
        patch.setattr("os.cpu_count", lambda: 64)
        patch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
        patch.setattr("os.path.exists", lambda path: path == quota_file)
        patch.setattr("builtins.open", redirected)
        found = cores()
    assert found == 3


def test_library_limits_last_until_the_last_of_overlapping_calls_ends():
    def counts():
        blas = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
        return pa.cpu_count(), max(blas)

    before, first = counts(), limit_library_threads(1)
    first.__enter__()
    with limit_library_threads(1):
        first.__exit__(None, None, None)
        assert counts() == (1, 1)
    assert counts() == before


def test_an_error_while_prefetching_reaches_the_caller_in_its_turn():
    with Prefetched(1 / n for n in (1, 0)) as quotients:
        assert next(quotients) == 1
        with pytest.raises(ZeroDivisionError):
            next(quotients)
