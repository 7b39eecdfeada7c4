"""A small Spark job with one shuffle."""

import operator

from pyspark import SparkContext


def keyed(number: int) -> tuple[int, int]:
    return number % 100, number


with SparkContext() as spark:
    assert spark.range(100_000, numSlices=8).map(keyed).reduceByKey(operator.add, 4).count() == 100
