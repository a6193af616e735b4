"""Work on a Dask cluster. The only importer of dask, and imported only for a job that asks for it."""
