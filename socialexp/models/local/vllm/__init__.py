"""vLLM as the engine of local models: its servers, and generating through them. See docs/models.md."""
