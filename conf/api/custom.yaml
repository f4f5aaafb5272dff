# One model for every API role that names none of its own: api=custom api.name=NAME. See docs/paid_judges.md.
# Any other key of conf/model/_api.yaml can be added, as in +api.concurrency=8. A role's own keys win.
name: ???
base_url: null
api_key_env: OPENAI_API_KEY
price: null
structured_output: json_schema
max_tokens_field: max_tokens
reasoning_tokens: 0
omit: []
extra_body: null
