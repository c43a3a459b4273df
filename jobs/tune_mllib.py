"""Tune an MLlib pipeline, and log its grid, its best model, its graph and its precision-recall curve.

    spark-submit --properties-file conf/local.properties jobs/tune_mllib.py runs/tuning

The data is scikit-learn's 569 breast cancer biopsies, which only the driver needs.
"""

import argparse
import shlex

from pyspark.ml import Pipeline
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder
from pyspark.sql import SparkSession
from sklearn.datasets import load_breast_cancer

from sparksummary import SummaryWriter
from sparksummary.spark import log_graph, log_model, log_pr_curve, log_tuning

FEATURES = ["radius", "texture", "perimeter", "area", "smoothness"]  # the data's first five


def tune(spark: SparkSession, writer: SummaryWriter, arguments: argparse.Namespace) -> float:
    """Return the best grid point's mean area under the ROC curve."""
    features, benign = load_breast_cancer(return_X_y=True)
    rows = [
        (*row[: len(FEATURES)], 1.0 - y) for row, y in zip(features.tolist(), benign.tolist(), strict=True)
    ]
    training, held_out = (
        spark.createDataFrame(part, [*FEATURES, "label"]).coalesce(1).cache()
        for part in ([row for at, row in enumerate(rows) if at % 4], rows[::4])
    )
    classifier = LogisticRegression(maxIter=arguments.iterations)
    grid = (
        ParamGridBuilder()
        .addGrid(classifier.regParam, arguments.penalties)
        .addGrid(classifier.elasticNetParam, arguments.l1_shares)
    )
    model = CrossValidator(
        estimator=Pipeline(stages=[VectorAssembler(inputCols=FEATURES, outputCol="features"), classifier]),
        estimatorParamMaps=grid.build(),
        evaluator=BinaryClassificationEvaluator(),
        numFolds=arguments.folds,
        parallelism=2,
        seed=0,
    ).fit(training)

    log_tuning(writer, model)
    log_model(writer, model)
    log_graph(writer, model)
    log_pr_curve(writer, "held_out", model.transform(held_out), "label", "probability", step=0)
    return float(max(model.avgMetrics))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("logdir", help="a path, or an hdfs://, webhdfs:// or s3a:// URL")
    parser.add_argument("--penalties", type=float, nargs="+", default=[0.001, 0.03, 0.3], help="regParam")
    parser.add_argument("--l1-shares", type=float, nargs="+", default=[0.0, 1.0], help="elasticNetParam")
    parser.add_argument("--folds", type=int, default=3, help="3 by default")
    parser.add_argument("--iterations", type=int, default=20, help="at most 20 by default")
    arguments = parser.parse_args()
    if arguments.folds < 2:
        parser.error("--folds must be 2 or more")

    spark = SparkSession.builder.appName("tune_mllib").getOrCreate()
    with SummaryWriter(arguments.logdir) as writer:
        best = tune(spark, writer, arguments)
    spark.stop()

    url = writer.get_logdir()
    viewer = "sparksummary board" if "://" in url else "tensorboard --logdir"
    print(f"Best area under the ROC curve: {best!r}")
    print(f"View the run with: {viewer} {shlex.quote(url)}")


if __name__ == "__main__":
    main()
