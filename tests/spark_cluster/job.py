"""The application that spark-submit runs. It does what the test sends it."""

import sys
import threading
from multiprocessing.connection import Client

from pyspark.sql import SparkSession

import pgwake_spark


def load(dsn, queue, rows, partitions):
    df = spark.range(0, rows, 1, partitions).selectExpr("string(id) AS data")
    writer = df.write.format("pgwake").mode("append")
    writer.save(dsn=dsn, stream=f"{queue}:n", jobKey="the load")


def copy(dsn, source, target, checkpoint):
    rows = spark.readStream.format("pgwake").load(dsn=dsn, stream=source, startingCursor="start")
    sink = rows.select("data").writeStream.format("pgwake").trigger(availableNow=True)
    query = sink.start(dsn=dsn, stream=target, checkpointLocation=checkpoint)
    query.awaitTermination()
    return [(each["batchId"], each["numInputRows"]) for each in query.recentProgress]


def run(job, arguments):
    spark._jvm.SparkSession.setActiveSession(spark._jsparkSession)
    try:
        link.send(globals()[job](**arguments))
    except Exception as error:
        link.send(str(error))


link = Client(sys.argv[1])
spark = SparkSession.builder.getOrCreate()
pgwake_spark.register(spark)
while True:
    threading.Thread(target=run, args=link.recv(), daemon=True).start()
