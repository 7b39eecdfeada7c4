"""Counts the words under the first path, and writes the counts under the second."""

import operator
import sys

from pyspark import SparkContext


def ones(line: str) -> list[tuple[str, int]]:
    return [(word, 1) for word in line.split()]


def row(count: tuple[str, int]) -> str:
    return f"{count[0]}\t{count[1]}"


with SparkContext() as spark:
    spark.textFile(sys.argv[1]).flatMap(ones).reduceByKey(operator.add, 2).map(row).saveAsTextFile(sys.argv[2])
