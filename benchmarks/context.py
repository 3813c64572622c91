"""Training time and score of the default context model against the paper's network, on the same rows.

    python benchmarks/context.py STUDY [--protocol P] [--rounds N]

Both are fitted on the first split of the protocol, at their defaults, after a warm-up that pays for imports
and for starting JAX. Run it on a quiet machine.
"""

import argparse
import time

import numpy as np
import polars as pl

import mdf
from mdf.tasks.context import answers, protocols
from mdf.tasks.context.boosting import BoostedTrees
from mdf.tasks.context.classifier import fitting
from mdf.tasks.context.network import PaperNetwork
from mdf.tasks.context.options import FOLDS, Options
from mdf.tasks.context.recogniser import Recogniser
from mdf.tasks.context.samples import labelled_samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study")
    parser.add_argument("--protocol", choices=protocols.LEAKS)
    parser.add_argument(
        "--rounds", type=int, default=1, help="runs of each model, of which the fastest counts"
    )
    arguments = parser.parse_args()

    study = mdf.open(arguments.study)
    samples = labelled_samples(study, Options(), leaky=arguments.protocol == "paper")
    protocol = arguments.protocol or protocols.least_leaky(samples.keys)
    samples = protocols.arranged(study, samples, protocol)
    train, test = protocols.split(study, samples, protocol, FOLDS, 0)[0][0]
    examples = protocols.examples(samples, protocol, train, 0, 0, pl.thread_pool_size())
    print(f"{protocol}: {len(train):,} training rows, {len(test):,} test rows")

    costs = []
    for name, kind in (("lightgbm", BoostedTrees), ("network", PaperNetwork)):
        columns, runs = protocols.columns_for(kind, samples.inputs), []
        with fitting():
            kind.fit(_warm_up())
            for _ in range(arguments.rounds):
                wall, cpu = time.perf_counter(), time.process_time()
                model = Recogniser.fit(kind, examples, train, columns)
                runs.append((time.perf_counter() - wall, time.process_time() - cpu))
        costs.append(np.min(runs, axis=0))
        scores = answers.scores(samples.targets[test], model.predict_proba(samples.matrix[test]))
        described = "  ".join(f"{metric} {value:.3f}" for metric, value in scores.items())
        print("{:9} {:7.2f} s {:7.2f} CPU s  {}".format(name, *costs[-1], described))
    print("lightgbm trains {:.1f} times faster, on {:.1f} times less CPU".format(*costs[1] / costs[0]))


def _warm_up() -> protocols.Examples:
    labels = np.arange(20) % 2
    nothing = np.zeros(20, dtype=bool)
    return protocols.Examples(labels[:, None].astype(np.float32), labels, labels, nothing, nothing[:1])


if __name__ == "__main__":
    main()
