import numpy as np
import pyarrow as pa
import pytest

from deepcross._features.kinds.numeric import BinningBuilder
from deepcross._features.vocabulary import FIRST_ID, MISSING_ID, UNKNOWN_ID, Vocabulary

NOTHING = Vocabulary.empty(pa.float64())


def built(values, known=NOTHING):
    builder = BinningBuilder(known, 1000)
    for part in np.array_split(np.array(values, float), 7):
        builder.add(pa.array(part))
    return builder.build()


def test_bins_share_a_sorted_log_evenly_and_leave_a_spike_its_own_id():
    values = np.append(np.zeros(100_000), np.arange(1, 400_001))
    vocabulary = built(values)
    counts = np.bincount(vocabulary.number_ids(values))[FIRST_ID:]
    assert counts == pytest.approx([100_000, *[50_000] * 8], rel=0.001)
    assert vocabulary.counts[FIRST_ID:] == pytest.approx(counts, rel=0.001)


@pytest.mark.parametrize(("others", "zeros"), [(399, 10), (2000, 1000)])
def test_few_rows_or_a_small_share_make_no_bins(others, zeros):
    vocabulary = built([*range(1, others + 1), *[0] * zeros])
    assert vocabulary.number_ids(np.array([0, 5, np.nan])).tolist() == [2, UNKNOWN_ID, MISSING_ID]


def test_an_update_keeps_the_bins_though_a_start_becomes_common():
    vocabulary = built([*[200] * 50, *[7] * 20, *range(1000, 3000)], built(range(400)))
    assert vocabulary.values.to_pylist() == [7, 0, 200]
    assert vocabulary.number_ids(np.array([7, -1, 199, 200, 2500])).tolist() == [2, 3, 3, 4, 4]


def test_a_cross_of_a_number_and_a_category_gets_a_statistic(train):
    rng = np.random.default_rng(0)
    (x, other, chance), kind = rng.random((3, 4000)), rng.integers(0, 4, 4000)
    click = chance < 0.2 + 0.4 * ((x * 4).astype(int) % 2 == kind % 2)
    model = train({"y": click, "x": x, "other": other, "kind": kind.astype(str)}, epochs=1)
    statistics = [statistic.fields for statistic in model.encoder.statistics]
    assert statistics[0] == ("kind", "x")
    assert not {("x",), ("other", "x")} & set(statistics)
