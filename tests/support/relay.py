"""A TCP relay on loopback in front of a real server, to see what a client sends and to lose replies."""

import contextlib
import re
import socket
import socketserver
import threading


class Relay(socketserver.ThreadingTCPServer):
    """Use it in a `with` block. Clients connect to `port` instead of the server's.

    lose_reply_to: the next request holding these bytes reaches the server, and its connection is then cut.
    silent: connections are accepted, and nothing is passed on.
    """

    daemon_threads = True

    def __init__(self, server_port):
        super().__init__(("127.0.0.1", 0), None)
        self.server_port, self.port = server_port, self.server_address[1]
        self.sent, self.lose_reply_to, self.lost, self.silent = bytearray(), None, 0, False
        self._clients = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def http_methods(self):
        return [m.decode() for m in re.findall(rb"(GET|HEAD|PUT|POST|DELETE) /\S* HTTP/1", bytes(self.sent))]

    @property
    def http_body_bytes(self):
        return sum(map(int, re.findall(rb"\r\nContent-Length: (\d+)", bytes(self.sent))))

    def server_close(self):
        self.shutdown()
        for client in self._clients:
            with contextlib.suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)
        super().server_close()

    def finish_request(self, client, address):
        self._clients.append(client)
        doomed = threading.Event()
        with (
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", self.server_port)) as server,
        ):
            for side in (client, server):
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pass_replies, args=(server, client, doomed), daemon=True).start()
            while data := client.recv(1 << 16):
                self.sent += data
                if self.lose_reply_to and self.lose_reply_to in data:
                    self.lose_reply_to = None
                    doomed.set()
                if not self.silent:
                    server.sendall(data)
            server.shutdown(socket.SHUT_RDWR)

    def _pass_replies(self, server, client, doomed):
        with contextlib.suppress(OSError):
            while data := server.recv(1 << 16):
                if doomed.is_set() and data != b"HTTP/1.1 100 Continue\r\n\r\n":
                    self.lost += 1
                    break
                client.sendall(data)
            client.shutdown(socket.SHUT_RDWR)
