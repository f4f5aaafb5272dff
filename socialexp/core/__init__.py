"""What every layer stands on: components, cached stages, files, ranks and the running job."""
