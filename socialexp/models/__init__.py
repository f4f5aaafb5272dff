"""One async chat interface over local models and OpenAI-compatible servers."""
