"""A file server on loopback that takes ranges, and can be slow or fail. It also runs alone:

python tests/servers.py FOLDER PORT SECONDS_OF_DELAY
"""

import re
import sys
import time
from collections import Counter
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote


class Files(BaseHTTPRequestHandler):
    protocol_version, wbufsize, disable_nagle_algorithm = "HTTP/1.1", -1, True

    def do_GET(self):
        server, (name, _, query) = self.server, self.path.partition("?")
        path, data, headers = server.folder / unquote(name[1:]), b"", {"Content-Length": 0}
        server.asked[path.name] += 1
        time.sleep(server.delay)
        status = server.refusal(path.name, query) or (200 if path.is_file() else 404)
        if status == 200:
            size, modified = (facts := path.stat()).st_size, formatdate(facts.st_mtime, usegmt=True)
            start, stop, headers = 0, size, {"Accept-Ranges": "bytes", "Last-Modified": modified}
            if part := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
                status, start, stop = 206, int(part[1]), min(size, int(part[2]) + 1)
                headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
            headers["Content-Length"] = stop - start
            with path.open("rb") as file:
                file.seek(start)
                data = file.read((stop - start) * (self.command == "GET"))
        self.send_response(status)
        for key, value in headers.items():
            self.send_header(key, value)
        self.end_headers()
        server.sent += len(data)
        self.wfile.write(data)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


class FileServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, folder, port=0, delay=0):
        super().__init__(("127.0.0.1", port), Files)
        self.folder, self.delay, self.sent, self.asked = Path(folder), delay, 0, Counter()
        self.url, self.refusal = f"http://127.0.0.1:{self.server_port}", lambda name, query: None

    def handle_error(self, *_):
        pass  # A client has hung up.


if __name__ == "__main__":
    FileServer(sys.argv[1], int(sys.argv[2]), float(sys.argv[3])).serve_forever()
