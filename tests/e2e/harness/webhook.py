"""Where --regression-webhook calls."""

import http.server
import json
import threading

from harness.processes import free_port


class Receiver:
    """Keeps what it answered with 200. `statuses` are its next answers; None hangs until closed."""

    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/hook"
        self.taken, self.headers, self.statuses = [], [], []
        self.released = threading.Event()
        self.server = None

    def start(self):
        receiver = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status = receiver.statuses.pop(0) if receiver.statuses else 200
                receiver.headers.append(self.headers)
                if status is None:
                    receiver.released.wait()
                    return
                if status == 200:
                    receiver.taken.append(body)
                self.send_response(status)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        return self

    def services(self):
        return sorted(alert["labels"]["service"] for (alert,) in self.taken)

    def close(self):
        self.released.set()
        if self.server:
            self.server.shutdown()
            self.server.server_close()
