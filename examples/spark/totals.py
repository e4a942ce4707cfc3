"""An app's orders go through Spark, and come back as each region's running total."""

import os

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

import pgwake_spark


def start(spark, dsn, checkpoint):
    pgwake_spark.register(spark)
    orders = (
        spark.readStream.format("pgwake")
        .option("dsn", dsn)
        .option("stream", "orders:*")
        .option("startingCursor", "start")
        .load()
        .select(F.from_json("data", "region string, amount decimal(12, 2)").alias("order"))
        .select("order.*")
        # A region becomes part of a stream's name, and one bad name would stop the query.
        .where("region RLIKE '^[a-z]{1,20}\\\\z'")
    )
    totals = orders.groupBy("region").agg(
        F.count("*").alias("orders"), F.sum("amount").alias("sum")
    )
    query = (
        pgwake_spark.events(totals, stream=F.concat(F.lit("totals:"), "region"))
        .writeStream.format("pgwake")
        .outputMode("update")
        .option("dsn", dsn)
        .option("queue", "totals")
        .option("checkpointLocation", checkpoint)
        .start()
    )
    pgwake_spark.report_status(query, dsn, "totals")
    return query


if __name__ == "__main__":
    session = SparkSession.builder.config("spark.sql.shuffle.partitions", "2").getOrCreate()
    start(session, os.environ["PGWAKE_DSN"], "totals-checkpoint").awaitTermination()
