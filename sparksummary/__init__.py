"""Log to TensorBoard from Spark tasks."""
