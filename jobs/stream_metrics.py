"""Watch a stream of simulated orders: its rates, durations and state, and what each batch holds.

    spark-submit --properties-file conf/local.properties jobs/stream_metrics.py runs/orders

With --workdir, a second run adds more orders and goes on from the checkpoint. Every batch still counts once.
"""

import argparse
import shlex
import tempfile

from pyspark.sql import DataFrame, SparkSession, functions

from sparksummary import SummaryWriter
from sparksummary.spark import StreamingListener, log_dataframe

ORDERS_PER_BATCH, CUSTOMERS = 500, 5000


def simulate_orders(spark: SparkSession, directory: str, batches: int) -> DataFrame:
    """One file for each batch. Amounts creep upward, so that there is something to see."""
    for batch in range(batches):
        orders = spark.range(ORDERS_PER_BATCH, numPartitions=1).selectExpr(
            f"floor(rand() * {CUSTOMERS}) customer", f"20 + {batch} / 2 + rand() * 20 amount"
        )
        orders.write.json(directory, mode="append")
    return spark.readStream.option("maxFilesPerTrigger", 1).json(directory, "customer long, amount double")


def watch(spark: SparkSession, writer: SummaryWriter, batches: int, workdir: str) -> None:
    def handle(changed: DataFrame, batch: int) -> None:  # a replayed batch replaces what it logged before
        log_dataframe(writer, changed, "total", step=batch, prefix="customers")

    totals = (
        simulate_orders(spark, f"{workdir}/input", batches)
        .observe("input", functions.avg("amount").alias("mean_amount"))
        .groupBy("customer")
        .agg(functions.sum("amount").alias("total"))
    )
    listener = StreamingListener(writer)
    spark.streams.addListener(listener)
    sink = totals.writeStream.queryName("orders").outputMode("update").foreachBatch(handle)
    query = sink.trigger(availableNow=True).start(checkpointLocation=f"{workdir}/checkpoint")
    query.awaitTermination()
    listener.wait_for(query)
    spark.streams.removeListener(listener)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("logdir", help="a path, or an hdfs://, webhdfs:// or s3a:// URL")
    parser.add_argument("--batches", type=int, default=25, help="25 by default")
    parser.add_argument("--workdir", help="for the orders and the checkpoint; a cluster needs a shared one")
    arguments = parser.parse_args()
    if arguments.batches < 1:
        parser.error("--batches must be 1 or more")

    builder = SparkSession.builder.appName("stream_metrics").config("spark.sql.shuffle.partitions", 2)
    spark = builder.getOrCreate()
    purge_step = None if arguments.workdir else 0
    with (
        tempfile.TemporaryDirectory() as scratch,
        SummaryWriter(arguments.logdir, purge_step=purge_step) as writer,
    ):
        watch(spark, writer, arguments.batches, arguments.workdir or f"file://{scratch}")
    spark.stop()

    url = writer.get_logdir()
    viewer = "sparksummary board" if "://" in url else "tensorboard --logdir"
    print(f"View the run with: {viewer} {shlex.quote(url)}")


if __name__ == "__main__":
    main()
