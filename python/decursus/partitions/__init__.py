"""Both jobs on Parquet data of any size, a partition at a time, on threads or on Dask."""
