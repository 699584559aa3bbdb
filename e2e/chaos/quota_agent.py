"""Makes so many model calls, or fewer if it is refused. It notes in a file the times at which it is alive."""

import json
import os
import sys
import threading
import time
from http.client import HTTPConnection

# With its framing and its answer, it is billed as 1,000 tokens.
PROMPT = "1" * 973

record, calls, pause = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])


def beat():
    with open(record, "a", buffering=1) as file:
        while True:
            print(time.time(), file=file)
            time.sleep(0.1)


threading.Thread(target=beat, daemon=True).start()
_, _, host, path = os.environ["OPENAI_BASE_URL"].split("/", 3)
for number in range(calls):
    model = f"our_answer_{os.environ['CURFEW_RUN']}.{number}"
    body = {"model": model, "max_tokens": 100, "stream": True, "messages": [{"role": "user", "content": PROMPT}]}
    connection = HTTPConnection(host)
    connection.request("POST", f"/{path}/chat/completions", json.dumps(body), {"Content-Type": "application/json"})
    answer = connection.getresponse()
    answer.read()
    if answer.status != 200:
        break
    time.sleep(pause)
# Or agents that were let start together would seldom be seen alive together.
time.sleep(2)
