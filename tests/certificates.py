"""Throwaway certificates."""

import grpc
import trustme


class Authority:
    """An authority, and one certificate that it issued for "localhost", as PEM files."""

    def __init__(self, folder):
        folder.mkdir()
        self.ca, self.cert, self.key = (folder / name for name in ("ca.pem", "cert.pem", "key.pem"))
        authority = trustme.CA()
        issued = authority.issue_cert("localhost")
        authority.cert_pem.write_to_path(self.ca)
        issued.cert_chain_pems[0].write_to_path(self.cert)
        issued.private_key_pem.write_to_path(self.key)

    def credentials(self, presenting=None):
        """For a gRPC client that trusts this authority, and may present another's certificate."""
        own = [presenting.key, presenting.cert] if presenting else []
        return grpc.ssl_channel_credentials(*(path.read_bytes() for path in [self.ca, *own]))
