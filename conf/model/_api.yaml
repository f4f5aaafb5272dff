# The keys of a model behind an OpenAI-compatible server, in any role. See docs/models.md.
_target_: socialexp.models.api.model.ApiModel
name: ${api.name}  # a role that names another model gets none of api's settings
shutdown: auto  # the day its server drops it, as 2027-01-14, or never; auto: by our table of providers' notices
base_url: null  # null: $OPENAI_BASE_URL, or else OpenAI's own
api_key_env: OPENAI_API_KEY  # the variable that holds the key; null for a server that needs none
server_id: null  # names the server in the cache in place of base_url, for one whose address changes
price: null  # dollars per million tokens, as {prompt: 2.5, completion: 10} or with cached: 1.25 too; null: the provider's
concurrency: 32  # [ours] requests at once, from all of a job's processes together
timeout: 120  # [ours] seconds for one reply; a request that ran out of time gets twice, then four times as long
retries: 8  # [ours] how often to try again a request that draws errors or timeouts while others are answered
patience: 1800  # [ours] seconds to wait out an outage or a rate limit; then the job stops, and the same command resumes it
attempts: 3  # [ours] how often to ask before an unreadable reply counts as a failure
batch: false  # [ours] true sends judging that can wait through the Batch API: half the price, in up to 24 hours
explains: true  # [ours] a judge writes a reason before each score; false asks for the scores alone
structured_output: json_schema  # json_object or none for a server that cannot follow a schema
max_tokens_field: max_tokens  # reasoning models want max_completion_tokens
reasoning_tokens: 0  # added to every request's limit, for a model that reasons before it answers
omit: []  # fields that the server rejects: temperature, seed
extra_body: null  # further fields for every request, such as {reasoning_effort: low}
dialect: auto  # [ours] vllm adds the fields that make vLLM sample as a local model does; openai never does; auto goes by the reply
thinking: false  # the chat template's thinking switch (Qwen3's), on vLLM; reasoning_tokens also turns it on
system_messages: true  # false opens the first user turn with the briefing, as happens anyway if the server rejects one
