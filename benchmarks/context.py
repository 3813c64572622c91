"""Training time and score of the default context model against the paper's network, on the same rows.

    python benchmarks/context.py STUDY [--protocol P] [--rounds N]

Both are fitted on the first split of the protocol, at their defaults, after a warm-up that pays for imports
and for starting JAX. Run it on a quiet machine.
"""

import argparse
import time
from functools import partial

import numpy as np
import polars as pl

import mdf
from mdf.models.numerics import reproducible_algebra
from mdf.tasks.context import metrics, protocols
from mdf.tasks.context.data.samples import labelled_samples
from mdf.tasks.context.models.boosting import ContextBooster
from mdf.tasks.context.models.network import ContextNetwork
from mdf.tasks.context.options import FOLDS, Options
from mdf.tasks.context.pipeline import ContextPipeline, columns_for

WARM_UP_ROWS = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study")
    parser.add_argument("--protocol", choices=protocols.PROTOCOLS)
    parser.add_argument(
        "--rounds", type=int, default=1, help="runs of each model, of which the fastest counts"
    )
    arguments = parser.parse_args()

    study = mdf.open(arguments.study)
    samples = labelled_samples(study, Options(), leaky=arguments.protocol == "paper")
    protocol = arguments.protocol or protocols.least_leaky(samples.keys)
    samples = protocols.arranged(study, samples, protocol)
    train, test = protocols.make_splits(study, samples, protocol, FOLDS, 0)[0][0]
    fit = partial(
        ContextPipeline.fit, protocol=protocol, seed=0, options=Options(), threads=pl.thread_pool_size()
    )
    print(f"{protocol}: {len(train):,} training rows, {len(test):,} test rows")

    costs = []
    for name, model_class in (("lightgbm", ContextBooster), ("network", ContextNetwork)):
        columns, runs = columns_for(model_class, samples.layout), []
        with reproducible_algebra():
            fit(model_class, samples, train[:: len(train) // WARM_UP_ROWS + 1], columns)
            for _ in range(arguments.rounds):
                wall, cpu = time.perf_counter(), time.process_time()
                pipeline = fit(model_class, samples, train, columns)
                runs.append((time.perf_counter() - wall, time.process_time() - cpu))
        costs.append(np.min(runs, axis=0))
        guesses = metrics.Guesses.of(pipeline.predict(samples.matrix[test]), samples.is_multilabel)
        scores = metrics.scores(samples.targets[test], guesses)
        described = "  ".join(f"{metric} {value:.3f}" for metric, value in scores.items())
        print("{:9} {:7.2f} s {:7.2f} CPU s  {}".format(name, *costs[-1], described))
    print("lightgbm trains {:.1f} times faster, on {:.1f} times less CPU".format(*costs[1] / costs[0]))


if __name__ == "__main__":
    main()
