"""Sums 1 to 1000 by remainder, with a shuffle, and writes the result to the file named first.

The divisor comes from an archive that each executor's node has to unpack.
"""

import operator
import sys
from pathlib import Path

from pyspark import SparkContext


def keyed(number: int) -> tuple[int, int]:
    return number % int(Path("settings/inner/divisor").read_text()), number


with SparkContext() as spark:
    sums: list[tuple[int, int]] = spark.parallelize(range(1, 1001), 4).map(keyed).reduceByKey(operator.add, 2).collect()
    Path(sys.argv[1]).write_text("{" + ", ".join(f"{key}={total}" for key, total in sorted(sums)) + "}")
