"""A certificate authority for tests, which runs the openssl command."""

import itertools
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

_NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc".split()
_serials = itertools.count(1)


def openssl(*arguments: str | Path) -> None:
    subprocess.run(["openssl", *arguments], check=True, capture_output=True)


@dataclass(frozen=True)
class Identity:
    cert: Path
    key: Path


class Authority:
    def __init__(self, home: Path, name: str = "ca") -> None:
        self._home = home
        self.cert, self._key = home / f"{name}.pem", home / f"{name}.key"
        files: list[str | Path] = ["-keyout", self._key, "-out", self.cert]
        usage = ["-addext", "keyUsage=critical,keyCertSign,cRLSign"]  # Python 3.13 insists on it.
        openssl("req", "-x509", *_NEW_KEY, "-subj", f"/CN={name}", *usage, *files)

    def issue(self, names: str, purposes: str = "", days: int = 1) -> Identity:
        """Signs a certificate for `names`, such as "DNS:nas.test,IP:127.0.0.11".

        With `days=0` the certificate has already expired.
        """
        home = Path(tempfile.mkdtemp(dir=self._home))
        identity, request = Identity(home / "cert.pem", home / "key.pem"), home / "request"
        options = ["-subj", "/O=test", "-addext", f"subjectAltName={names}"]
        options += ["-addext", f"extendedKeyUsage={purposes}"] if purposes else []
        openssl("req", *_NEW_KEY, *options, "-keyout", identity.key, "-out", request)
        signing = f"-copy_extensions copy -days {days} -set_serial {next(_serials)}".split()
        signer: list[str | Path] = ["-CA", self.cert, "-CAkey", self._key]
        openssl("x509", "-req", "-in", request, *signer, *signing, "-out", identity.cert)
        return identity
