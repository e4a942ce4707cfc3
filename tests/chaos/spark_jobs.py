"""A Spark driver. Each line of input is a queue and rows, which it writes as one job."""

import json
import os
import sys
import tempfile
import traceback
from pathlib import Path

from pyspark.sql import SparkSession

import pgwake_spark
from pgwake_cli.demo import quick_spark

COLUMNS = "stream string, data string, visible_to array<string>"


def main(dsn, folder):
    os.environ["SPARK_HOME"] = str(quick_spark.make_home(folder / "home"))
    os.environ["JAVA_TOOL_OPTIONS"] = quick_spark.JAVA_OPTIONS
    spark = (
        SparkSession.builder.master("local[1,3]")
        .config("spark.ui.enabled", "false")
        .config("spark.sql.warehouse.dir", str(folder / "warehouse"))
        .getOrCreate()
    )
    pgwake_spark.register(spark)
    for queue, rows in map(json.loads, sys.stdin):
        values = [(row["stream"], json.dumps(row["data"]), row["visible_to"]) for row in rows]
        writer = spark.createDataFrame(values, COLUMNS).write.format("pgwake").mode("append")
        try:
            writer.options(dsn=dsn, queue=queue).save()
        except Exception:
            traceback.print_exc()
            print("failed", flush=True)
        else:
            print("committed", flush=True)
    spark.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(sys.argv[1], Path(name))
