"""The agent of looping.yaml. It knows nothing of Curfew, and its loop has no way out."""

import itertools
import sys

import openai

client = openai.OpenAI()
messages = []
for turn in itertools.count(1):
    messages.append({"role": "user", "content": "Are you sure?"})
    try:
        completion = client.chat.completions.create(model="gpt-4o", messages=messages)
    except openai.APIStatusError as error:
        sys.exit(f"HTTP {error.status_code}: {error.body['message']}")
    messages.append({"role": "assistant", "content": completion.choices[0].message.content})
    print(f"turn {turn}: {completion.usage.prompt_tokens} tokens in, {completion.usage.completion_tokens} out")
    sys.stdout.flush()
