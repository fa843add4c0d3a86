"""Everything that knows Dask: collections as blocks of rows, passes over them, shared products."""
