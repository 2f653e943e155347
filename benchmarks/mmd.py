"""One MMD permutation test beside Frouros: 1,000 rows against 1,000, with 10 features.

    python -m benchmarks.mmd

Each side runs on one core, in a process of its own. Frouros is installed under .cache/ on first use.
"""

import json
import os
import subprocess
import sys
import time

import numpy as np

from benchmarks.peers import python_with

PEER = "frouros==0.9.0"
ROWS, FEATURES, REPEATS = 1000, 10, 3
PERMUTATIONS = (100, 199)


def ours(x, y, permutations, seed, _):
    from monitor.stats.drift.mmd import mmd_test

    test = mmd_test(x, y, permutations=permutations, seed=seed)
    return test.mmd2, test.p_value, test.bandwidth


def frouros(x, y, permutations, seed, bandwidth):
    """It is handed the bandwidth, which the other side has to find."""
    from functools import partial

    from frouros.callbacks import PermutationTestDistanceBased
    from frouros.detectors.data_drift import MMD
    from frouros.utils.kernels import rbf_kernel

    callback = PermutationTestDistanceBased(
        permutations, num_jobs=1, method="conservative", random_state=seed
    )
    detector = MMD(kernel=partial(rbf_kernel, sigma=bandwidth), callbacks=callback)
    detector.fit(X=x)
    result, log = detector.compare(X=y)
    return float(result.distance), float(log[callback.name]["p_value"]), bandwidth


def time_side(test, permutations, bandwidth):
    x, y = np.random.default_rng(0).normal(size=(2, ROWS, FEATURES))
    y[:, 0] += 0.1
    x, y = (x - x.mean(axis=0)) / x.std(axis=0), (y - x.mean(axis=0)) / x.std(axis=0)
    test(x[:20], y[:20], 2, 0, bandwidth)  # imports are not timed
    seconds = []
    for seed in range(REPEATS):  # a new seed each time, so that no permutations are reused
        start = time.perf_counter()
        result = test(x, y, permutations, seed, bandwidth)
        seconds.append(time.perf_counter() - start)
    return min(seconds), *result


def run(python, side, permutations, bandwidth=1.0):
    command = [python, "-m", "benchmarks.mmd", side, str(permutations), str(bandwidth)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def main():
    python = python_with(PEER)
    print("| Permutations | cdi-monitor | Frouros | Times faster | MMD² of each | p of each |")
    print("|---|---|---|---|---|---|")
    for permutations in PERMUTATIONS:
        seconds, mmd2, p, bandwidth = run(sys.executable, "ours", permutations)
        peer_seconds, peer_mmd2, peer_p, _ = run(python, "frouros", permutations, bandwidth)
        print(
            f"| {permutations:,} | {seconds * 1000:.0f} ms | {peer_seconds:.1f} s "
            f"| {peer_seconds / seconds:.0f} | {mmd2:.6f}, {peer_mmd2:.6f} | {p:.2f}, {peer_p:.2f} |"
        )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        side = {"ours": ours, "frouros": frouros}[sys.argv[1]]
        print(json.dumps(time_side(side, int(sys.argv[2]), float(sys.argv[3]))))
    else:
        main()
