"""The long form of the exactly-once test: faults in a chance order, on a cluster of its own.

.venv/bin/python scripts/kafka_faults.py [--faults 60] [--seed 0] [--nodes 3]
"""

import argparse
import random
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.kafka.cluster import Cluster
from tests.kafka.faults import CLUSTER_FAULTS, FAULTS, Trial


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--nodes", type=int, choices=[1, 3], default=3)
    options = parser.parse_args()
    kinds = FAULTS if options.nodes == 1 else CLUSTER_FAULTS
    faults = [kinds[i % len(kinds)] for i in range(options.faults)]
    random.Random(options.seed).shuffle(faults)

    folder = tempfile.mkdtemp(prefix="stream-mc-faults-")
    print(f"Logs are in {folder}, and stay there if the run fails.")
    with Cluster(folder, nodes=options.nodes) as cluster:
        trial = Trial(cluster, options.seed, channels=("I", "II"))
        checked = trial.run(faults)
    print(f"Workers loaded their models again {trial.reconnections} times.")
    shutil.rmtree(folder)
    print(f"{trial.interrupted} kills and freezes came inside a transaction.")
    silences = trial.alarms[True, "start"] + trial.alarms[True, "end"]
    print(f"{trial.alarms.total():,} alarm records came once, {silences:,} of them for silence.")
    print(f"{trial.commands:,} commands were obeyed once.")
    print(f"After {len(faults)} faults, {checked:,} messages came once, in order and as offline.")


if __name__ == "__main__":
    main()
