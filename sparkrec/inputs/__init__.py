"""Files, tables and DataFrames in; typed, clean DataFrames out."""
