# Any model on any OpenAI-compatible server: api=custom api.name=NAME api.base_url=URL. See docs/models.md.
name: null
