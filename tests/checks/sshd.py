"""An SSH server on loopback that runs nothing: it records a command, and gives a set reply."""

import contextlib
import select
import socket
import socketserver
import threading

import paramiko


class Sshd(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, client_key):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.port = self.server_address[1]
        self.host_key, self.client_key = paramiko.ECDSAKey.generate(), client_key
        self.output, self.status = "", 0
        self.logins, self.commands, self.tunnels = [], [], 0
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def known_host(self, key=None):
        key = key or self.host_key
        return f"[127.0.0.1]:{self.port} {key.get_name()} {key.get_base64()}\n"


class _Connection(socketserver.BaseRequestHandler, paramiko.ServerInterface):
    def handle(self):
        self.command = None
        with paramiko.Transport(self.request) as transport, contextlib.suppress(EOFError, OSError):
            transport.add_server_key(self.server.host_key)
            transport.start_server(threading.Event(), self)
            while transport.is_active():
                if channel := transport.accept(0.05):
                    (self._tunnel if self.command == "tunnel" else self._answer)(channel)

    def _answer(self, channel):
        given = channel.makefile("rb").read().decode()
        self.server.commands.append((self.command, given))
        channel.sendall(self.server.output.encode())
        channel.send_exit_status(self.server.status)
        channel.close()

    def _tunnel(self, channel):
        """Always back to this same server, whatever was asked for."""
        self.server.tunnels += 1
        with socket.create_connection(self.server.server_address) as onward:
            while True:
                source = select.select([channel, onward], [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                (onward if source is channel else channel).sendall(data)

    def get_allowed_auths(self, username):
        return "publickey"

    def check_auth_publickey(self, username, key):
        self.server.logins.append(username)
        return paramiko.AUTH_SUCCESSFUL if key == self.server.client_key else paramiko.AUTH_FAILED

    def check_channel_request(self, kind, chanid):
        return paramiko.OPEN_SUCCEEDED

    def check_channel_direct_tcpip_request(self, chanid, origin, destination):
        self.command = "tunnel"
        return paramiko.OPEN_SUCCEEDED

    def check_channel_exec_request(self, channel, command):
        self.command = command.decode()
        return True
