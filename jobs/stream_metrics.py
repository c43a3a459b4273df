"""Watch a stream of simulated orders: its rates, durations and state, and what each batch holds.

    spark-submit --properties-file conf/local.properties jobs/stream_metrics.py runs/orders

With --checkpoint, a second run goes on where the first stopped, and every batch still counts once.
"""

import argparse
import shlex

from pyspark.sql import DataFrame, SparkSession, functions

from sparksummary import SummaryWriter
from sparksummary.spark import StreamingListener, log_dataframe

ORDERS_PER_BATCH, CUSTOMERS = 500, 5000


def customer_totals(spark: SparkSession) -> DataFrame:
    """Amounts creep upward, so that there is something to see."""
    ticks = spark.readStream.format("rate-micro-batch").options(
        rowsPerBatch=ORDERS_PER_BATCH, numPartitions=2
    )
    orders = ticks.load().selectExpr(
        f"pmod(hash(value), {CUSTOMERS}) customer",
        "20 + value / 1000 + pmod(xxhash64(value), 100) / 5 amount",
    )
    observed = orders.observe("orders", functions.avg("amount").alias("mean_amount"))
    return observed.groupBy("customer").agg(functions.sum("amount").alias("total"))


def watch(spark: SparkSession, writer: SummaryWriter, batches: int, checkpoint: str | None) -> None:
    def handle(changed: DataFrame, batch: int) -> None:  # a replayed batch replaces what it logged before
        log_dataframe(writer, changed, "total", step=batch, prefix="customers")

    listener = StreamingListener(writer)
    spark.streams.addListener(listener)
    sink = customer_totals(spark).writeStream.queryName("orders").outputMode("update").foreachBatch(handle)
    query = (sink.option("checkpointLocation", checkpoint) if checkpoint else sink).start()
    while not query.awaitTermination(1):
        if (progress := query.lastProgress) and progress["batchId"] + 1 >= batches:
            query.stop()
    listener.wait_for(query)
    spark.streams.removeListener(listener)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("logdir", help="a path, or an hdfs://, webhdfs:// or s3a:// URL")
    parser.add_argument(
        "--batches", type=int, default=30, help="stop after about this many in all; 30 by default"
    )
    parser.add_argument("--checkpoint", metavar="DIRECTORY", help="where Spark keeps the query's progress")
    arguments = parser.parse_args()

    spark = (
        SparkSession.builder.appName("stream_metrics").config("spark.sql.shuffle.partitions", 2).getOrCreate()
    )
    with SummaryWriter(arguments.logdir, purge_step=None if arguments.checkpoint else 0) as writer:
        watch(spark, writer, arguments.batches, arguments.checkpoint)
    spark.stop()

    url = writer.get_logdir()
    viewer = "sparksummary board" if "://" in url else "tensorboard --logdir"
    print(f"View the run with: {viewer} {shlex.quote(url)}")


if __name__ == "__main__":
    main()
