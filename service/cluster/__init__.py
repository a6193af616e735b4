"""Jobs with `distributed`. Only `refusals` may be imported before such a job runs, for the rest imports Dask."""
