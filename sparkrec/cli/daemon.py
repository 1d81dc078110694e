"""Spark's Python daemon, with the task code already imported, so that workers fork ready to run."""

import gc

from pyspark import daemon

if __name__ == "__main__":
    import pyspark.worker  # noqa: F401

    import sparkrec.pipeline.fit
    import sparkrec.pipeline.program
    import sparkrec.pipeline.tables  # noqa: F401
    from sparkrec.sources import find_sources

    find_sources()
    gc.freeze()  # a worker collects garbage after every task
    daemon.manager()
