"""Tables, the report page and W&B."""
