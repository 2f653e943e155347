"""A stand-in for a pager: it prints each notification that Alertmanager posts to it."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer

PORT = 19094


class Pager(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        notification = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        for alert in notification["alerts"]:
            words = alert["annotations"]
            lines = [f"{alert['status'].upper()}: {words['summary']}"]
            if alert["status"] == "firing":
                lines += [words.get(key, "") for key in ("description", "next_step", "runbook_url")]
            print(*lines, sep="\n", flush=True)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        """Print nothing but notifications."""


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", PORT), Pager).serve_forever()
