"""A synthetic ad log with known feature crosses."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

PLANTED = (("country", "ad_category"), ("device", "site"), ("age_group", "ad_format"))
"""The pairs of columns whose interaction affects the click rate, beyond their main effects."""

_CATEGORIES = {
    "country": ["US", "IN", "BR", "DE", "GB", "JP", "FR", "MX", "CA", "NG"],
    "age_group": ["18-24", "25-34", "35-44", "45-54", "55+"],
    "device": ["phone", "desktop", "tablet", "tv"],
    "site": ["news", "video", "social", "search", "mail", "weather", "recipes", "forum", "maps"],
    "ad_category": ["fashion", "travel", "games", "finance", "food", "cars", "sports", "music"],
    "ad_format": ["banner", "native", "video", "carousel"],
}
_INTERESTS = ["cooking", "football", "gadgets", "gardening", "hiking", "movies", "pets", "yoga"]
_USERS = 3_000
_ADS = 240
_WORLD_SEED = 1708


def ad_log(rows: int, seed: int = 0) -> pa.Table:
    """Generate ad impressions with the label ``click``.

    The seed changes only the rows. The users, the ads and the true effects are always the same.

    >>> ad_log(3).column_names[:4]
    ['click', 'user_id', 'country', 'age_group']
    """
    # `world_rng` draws the users, ads and effects, which must not depend on `rows` or `seed`.
    # `row_rng` draws whatever varies from row to row.
    world_rng = np.random.default_rng(_WORLD_SEED)
    row_rng = np.random.default_rng([seed, 1])

    def attribute(name: str, count: int) -> NDArray[np.int64]:
        """Draw a fixed value of the column for each of `count` users or ads."""
        return _draw(world_rng, len(_CATEGORIES[name]), count)

    user = _draw(row_rng, _USERS, rows)
    ad = _draw(row_rng, _ADS, rows)
    codes = {
        "country": attribute("country", _USERS)[user],
        "age_group": attribute("age_group", _USERS)[user],
        "device": _draw(row_rng, len(_CATEGORIES["device"]), rows),
        "site": _draw(row_rng, len(_CATEGORIES["site"]), rows),
        "ad_category": attribute("ad_category", _ADS)[ad],
        "ad_format": attribute("ad_format", _ADS)[ad],
    }
    likes = (world_rng.random((_USERS, len(_INTERESTS))) < 0.25)[user]
    price = np.round(world_rng.lognormal(3, 0.8, _ADS)[ad] * row_rng.uniform(0.8, 1.2, rows), 2)
    times_seen = row_rng.geometric(0.3, rows) - 1

    logit = -1.6 - 0.3 * (np.log(price) - 3) - 0.35 * np.log1p(times_seen)
    logit += world_rng.normal(0, 0.3, _USERS)[user] + world_rng.normal(0, 0.3, _ADS)[ad]
    logit += likes @ world_rng.normal(0, 0.25, len(_INTERESTS))
    for name, code in codes.items():
        logit += world_rng.normal(0, 0.2, len(_CATEGORIES[name]))[code]
    for left, right in PLANTED:
        effects = _cross_effects(world_rng, len(_CATEGORIES[left]), len(_CATEGORIES[right]))
        logit += effects[codes[left], codes[right]]

    text = {name: pa.array(_CATEGORIES[name]).take(code) for name, code in codes.items()}
    return pa.table(
        {
            "click": (row_rng.random(rows) < 1 / (1 + np.exp(-logit))).astype(np.int8),
            "user_id": 100_000 + world_rng.permutation(_USERS)[user],
            "country": text["country"],
            "age_group": pc.if_else(row_rng.random(rows) < 0.03, None, text["age_group"]),
            "interests": _join_interests(likes),
            "device": text["device"],
            "site": text["site"],
            "ad_id": 5_000 + world_rng.permutation(_ADS)[ad],
            "ad_category": text["ad_category"],
            "ad_format": text["ad_format"],
            "price": pa.array(price, mask=row_rng.random(rows) < 0.05),
            "view_count": times_seen,
        }
    )


def _popularity(values: int) -> NDArray[np.float64]:
    """Power-law probabilities for this many values, with the most common first."""
    weights = np.arange(2.0, values + 2) ** -0.7
    shares: NDArray[np.float64] = weights / weights.sum()
    return shares


def _draw(rng: np.random.Generator, values: int, size: int) -> NDArray[np.int64]:
    return rng.choice(values, size, p=_popularity(values))


def _cross_effects(world_rng: np.random.Generator, height: int, width: int) -> NDArray[np.float64]:
    """Draw a logit effect for each pair of values, centred so that it adds no main effect."""
    row_shares = _popularity(height)
    column_shares = _popularity(width)
    effects = world_rng.normal(size=(height, width))
    effects -= row_shares @ effects
    effects -= (effects @ column_shares)[:, None]
    scaled: NDArray[np.float64] = 0.7 * effects / np.sqrt(row_shares @ effects**2 @ column_shares)
    return scaled


def _join_interests(likes: NDArray[np.bool_]) -> pa.StringArray:
    """Turn a mask of rows by interests into text such as "hiking|pets", with null for none."""
    bounds = np.concatenate([[0], np.cumsum(likes.sum(axis=1))]).astype(np.int32)
    lists = pa.ListArray.from_arrays(bounds, pa.array(_INTERESTS).take(np.nonzero(likes)[1]))
    return pc.if_else(likes.any(axis=1), pc.binary_join(lists, "|"), None)
