"""Linear problems whose rows stay in the partitions of a Dask collection."""
