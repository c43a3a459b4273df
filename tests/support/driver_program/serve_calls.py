"""The application behind `Driver`. It has a directory to itself, which Python puts first on its path."""

import contextlib
import pickle
import sys
import traceback
from multiprocessing.connection import Listener

from pyspark import cloudpickle
from pyspark.sql import SparkSession

address, checkout = sys.argv[1:]
sys.path.append(checkout)
SparkSession.builder.getOrCreate()

with Listener(address) as listener, listener.accept() as connection, contextlib.suppress(EOFError):
    while request := connection.recv_bytes():
        try:
            function, args, kwargs = pickle.loads(request)
            reply = cloudpickle.dumps((None, function(SparkSession.builder.getOrCreate(), *args, **kwargs)))
        except Exception:
            reply = pickle.dumps((traceback.format_exc(), None))
        connection.send_bytes(reply)
