"""Finding out whether a port can be listened on, and if not, why."""

import errno
import os
import socket

from tercet.errors import SetupError
from tercet.rpc.settings import address


def check_port(host: str, port: int) -> None:
    """Raise SetupError, naming the cause, unless a server could listen here."""
    try:
        for family, *_, where in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[:1]:
            socket.create_server(where, family=family).close()
    except socket.gaierror as error:
        raise SetupError(f"Cannot listen on {host!r}: {error.strerror}.") from None
    except UnicodeError:
        raise SetupError(f"Cannot listen on {host!r}: it is not a host name.") from None
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        if error.errno == errno.EADDRINUSE:
            cause = f"port {port} is in use. Stop what holds it, or choose another"
        raise SetupError(f"Cannot listen on {address(host, port)}: {cause}.") from None
