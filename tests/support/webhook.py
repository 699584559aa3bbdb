"""A receiver of notices on loopback, which checks each signature with the Standard Webhooks library."""

import base64
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

KEY = f"whsec_{base64.b64encode(b'a made-up key that signs notices').decode()}"
TOKEN = "made-up-token-in-the-url"


class WebhookReceiver:
    def __init__(self, tls=None):
        # `answers` are used up first, each a status and its headers. Only what is then answered 200 is `taken`.
        self.answers, self.tries, self.taken = [], [], []
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                message = Webhook(KEY).verify(self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers))
                status, headers = receiver.answers.pop(0) if receiver.answers else (200, {})
                receiver.tries.append((self.path, self.headers["webhook-id"]))
                if status == 200:
                    receiver.taken.append(message)
                self.send_response(status)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.address = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.address}/{TOKEN}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def of(self, event):
        return [message for message in self.taken if message["event"] == event]
