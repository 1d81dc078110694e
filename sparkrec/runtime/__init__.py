"""What every job stands on: the Spark session, storage, stages, settings and errors."""
