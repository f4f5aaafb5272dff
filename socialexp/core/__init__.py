"""The base of every other layer: components, cached stages, files, ranks and the running job."""
