"""A bucket in memory, with the part of the XML API that S3 and Google share. It has no bulk delete."""

import json
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock
from urllib.parse import parse_qs, unquote, urlsplit

MODIFIED = "<LastModified>2025-01-01T00:00:00Z</LastModified>"


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        url, blobs = urlsplit(self.path), self.server.blobs
        key, body = (
            unquote(url.path).removeprefix("/bucket/"),
            self.rfile.read(int(self.headers["Content-Length"] or 0)),
        )
        self.server.open.wait()
        if self.command in self.server.refused:
            return self.reply(403, b"<Error><Code>AccessDenied</Code><Token>not-for-the-log</Token></Error>")
        if "list-type" in url.query:
            (prefix,) = parse_qs(url.query).get("prefix", [""])
            found = [name for name in blobs if name.startswith(prefix)]
            entries = (f"<Contents><Key>{name}</Key><Size>1</Size>{MODIFIED}</Contents>" for name in found)
            return self.reply(200, f"<ListBucketResult>{''.join(entries)}</ListBucketResult>".encode())
        if self.command == "PUT":
            blobs[key] = body
            return self.reply(200)
        if key not in blobs:
            return self.reply(404)
        self.reply(200, blobs.pop(key) if self.command == "DELETE" else blobs[key])

    do_GET = do_HEAD = do_PUT = do_DELETE = answer

    def reply(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", "1")
        self.send_header("Last-Modified", self.date_time_string())
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def plain_bucket():
    """It is named `bucket`. The variables lead this process's clients to it, with fixed credentials."""
    with Server(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        server.blobs, server.refused, server.open = {}, set(), threading.Event()
        server.open.set()
        account = {"disable_oauth": True, "client_email": "", "private_key": "", "private_key_id": ""}
        variables = {"AWS_ENDPOINT_URL": url, "AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "not-for-the-log"}
        variables |= {"GOOGLE_BASE_URL": url, "GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(account | {"gcs_base_url": url})}
        variables |= {"AZURE_STORAGE_ENDPOINT": url, "AZURE_STORAGE_ACCOUNT_NAME": "a", "AZURE_STORAGE_TOKEN": "b"}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            with mock.patch.dict(os.environ, variables):
                yield server
        finally:
            server.open.set()
            server.shutdown()
