"""Print the CPU seconds of Sequenzo's optimal matching and Ward, by period (OM) and by spell.

    python bench/sequenzo_ward.py WIDE_TABLE_OF_STATES

Other benchmarks run it with a Python that has Sequenzo. Constant costs are its fastest.
"""

import sys
import time
from functools import partial
from unittest.mock import Mock

import pandas as pd

from harness import seconds

sys.modules["sequenzo.version_check"] = Mock()  # It would look for updates.
from sequenzo import Cluster, SequenceData, get_distance_matrix  # noqa: E402

wide = pd.read_csv(sys.argv[1])
periods = list(wide.columns[1:])
data = SequenceData(wide, periods, sorted(set(wide[periods].to_numpy().ravel())), id_col="id")


def work(method):
    distances = get_distance_matrix(data, method=method, sm="CONSTANT", indel=1)
    Cluster(distances, data.ids, "ward_d2")


print(*(seconds(partial(work, each), 5, time.process_time) for each in ("OM", "OMspell")))
