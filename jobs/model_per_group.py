"""Fit a price model for each of 10,000 simulated stores with applyInPandas, and log them all to one run.

    spark-submit --properties-file conf/local.properties jobs/model_per_group.py runs/stores

The dashboard shows the mean loss, the spread of the results and the worst stores. Each store's own curve is
in read_scalars(logdir, by_source=True).
"""

import argparse
import shlex

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from sparksummary import SummaryWriter
from sparksummary.spark import log_dataframe

DAYS, STEPS, LEARNING_RATE, WORST = 30, 10, 0.3, 5


def simulate_sales(spark: SparkSession, stores: int) -> DataFrame:
    """Each store has its own base level, sensitivity to discounts, and noise."""
    days = spark.range(0, stores * DAYS, 1, 4).selectExpr(f"id div {DAYS} store", "randn(1) discount")
    level, sensitivity, noise = "3 + sin(store)", "1 + cos(store * 7) / 2", "0.4 + sin(store * 3) / 4"
    return days.selectExpr("*", f"{level} + ({sensitivity}) * discount + ({noise}) * randn(2) sales")


def fit_stores(sales: DataFrame, writer: SummaryWriter) -> DataFrame:
    def fit(key: tuple[int], days: pd.DataFrame) -> pd.DataFrame:  # runs on the executors
        inputs = np.column_stack([np.ones(len(days)), days["discount"].to_numpy()])
        target, weights, losses = days["sales"].to_numpy(), np.zeros(2), []
        for _ in range(STEPS):
            weights -= LEARNING_RATE * inputs.T @ (inputs @ weights - target) / len(target)
            losses.append(np.mean((inputs @ weights - target) ** 2))
        # The store is the source, so it counts once wherever, and however often, Spark runs it.
        writer.for_key(key).add_scalar_series("mean_loss", losses, range(STEPS))
        return pd.DataFrame({"store": key, "sensitivity": weights[1:], "loss": losses[-1:]})

    return sales.groupBy("store").applyInPandas(fit, "store long, sensitivity double, loss double")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("logdir", help="a path, or an hdfs://, webhdfs:// or s3a:// URL")
    parser.add_argument("--stores", type=int, default=10_000, help="10,000 by default")
    arguments = parser.parse_args()
    if arguments.stores < 1:
        parser.error("--stores must be 1 or more")

    spark = (
        SparkSession.builder.appName("model_per_group")
        .config("spark.sql.shuffle.partitions", 4)
        .getOrCreate()
    )
    with SummaryWriter(arguments.logdir, reduce="mean", purge_step=0) as writer:
        models = fit_stores(simulate_sales(spark, arguments.stores), writer).cache()
        log_dataframe(writer, models, ["sensitivity", "loss"], step=STEPS - 1, prefix="stores")
        worst = models.orderBy("loss", ascending=False).head(WORST)
        table = ["| store | loss |", "|---|---|", *(f"| {row.store} | {row.loss:.3f} |" for row in worst)]
        writer.add_text("worst_stores", "\n".join(table), STEPS - 1)
    spark.stop()

    url = writer.get_logdir()
    viewer = "sparksummary board" if "://" in url else "tensorboard --logdir"
    print(f"Worst store: {worst[0].store}")
    print(writer.report)
    print(f"View the run with: {viewer} {shlex.quote(url)}")


if __name__ == "__main__":
    main()
