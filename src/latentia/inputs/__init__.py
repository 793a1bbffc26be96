"""From what users hand over (arrays, frames, files, Dask collections) to blocks, and back."""
