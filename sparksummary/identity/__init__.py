"""Who is logging: a Spark task, a torchrun rank or a plain process. Nothing here imports pyspark."""
