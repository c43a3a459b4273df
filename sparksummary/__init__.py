"""Log to TensorBoard from Spark tasks."""

from sparksummary.errors import DamageError, SparkSummaryWarning, StorageError
from sparksummary.format.compression import TFRecordCompressionType, TFRecordOptions
from sparksummary.reading.events import read_events
from sparksummary.reading.tables import read_histograms, read_scalars
from sparksummary.reading.tfrecords import read_records
from sparksummary.writing.tfrecords import TFRecordWriter

__all__ = [
    "DamageError",
    "SparkSummaryWarning",
    "StorageError",
    "TFRecordCompressionType",
    "TFRecordOptions",
    "TFRecordWriter",
    "read_events",
    "read_histograms",
    "read_records",
    "read_scalars",
]
