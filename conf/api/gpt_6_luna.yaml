# The default: the model that OpenAI names as GPT-4o's successor.
name: gpt-6-luna
