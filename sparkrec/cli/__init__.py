"""Arguments in, messages out. Commands import Spark only when they run."""
