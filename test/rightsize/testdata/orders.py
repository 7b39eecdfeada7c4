"""A Spark job that caches a table, joins it, and passes it through Python's workers."""

from pyspark.sql import SparkSession, functions

ROWS = 400_000
CUSTOMERS = 1000

with SparkSession.builder.config("spark.sql.shuffle.partitions", "4").getOrCreate() as spark:
    orders = spark.range(ROWS, numPartitions=4).withColumn("customer", functions.col("id") % CUSTOMERS).cache()
    totals = orders.groupBy("customer").agg(functions.sum("id").alias("total"))
    assert orders.join(totals, "customer").count() == ROWS
    assert orders.rdd.map(lambda order: order.id).sum() == ROWS * (ROWS - 1) // 2
