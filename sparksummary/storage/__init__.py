"""One small interface over local disks, HDFS, S3 and every other fsspec filesystem."""
