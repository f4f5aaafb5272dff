# The papers' judge and partner. OpenAI shuts it down on 2027-01-14.
name: gpt-4o
judge_name: gpt-4o-2024-08-06  # [stated] SOTOPIA's judge; the bare name gpt-4o may move to a later model
