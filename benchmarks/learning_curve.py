"""Train with no flags, and print the seconds and the loss at each validation as JSON.

    python benchmarks/learning_curve.py TRAIN VALID

The clock starts before the imports.
"""

import json
import sys
import time


def main() -> None:
    start = time.perf_counter()
    from deepcross._cli.sources import source_and_settings
    from deepcross._dialect import Dialect
    from deepcross._pipeline import job, sources, training
    from deepcross._threads import limit_library_threads

    train, valid = sys.argv[1:]
    source, settings = source_and_settings(
        [train], labels=["label"], targets=None, config=None, flags={}, dialect=Dialect()
    )
    curve = []
    with limit_library_threads(settings.threads):
        training.train(
            job.prepare(source, sources.FileSource([valid], Dialect()), settings),
            on_validation=lambda check: curve.append((time.perf_counter() - start, check.log_loss)),
        )
    print(json.dumps({"curve": curve, "seconds": time.perf_counter() - start}))


if __name__ == "__main__":
    main()
