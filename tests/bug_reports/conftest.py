from tests.spark.conftest import without_worker_reuse

__all__ = ["without_worker_reuse"]
