"""The one seam that all parallel work goes through: local processes, or a Dask cluster."""
