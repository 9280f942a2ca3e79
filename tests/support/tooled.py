"""One service with every tool, and the servers that stand in for the house."""

import ssl
from datetime import UTC, datetime, timedelta

import pytest

from tests.support import catalogue
from tests.support.house import House
from tests.support.service import ON_STUB_NETWORK, PATIENCE, Service
from tests.support.toolfiles import write


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """A file with a self-signed certificate for house.test, and its key."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=house.test")
    now, day = datetime.now(UTC), timedelta(days=1)
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("house.test")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return write(tmp_path_factory.mktemp("tls") / "house.pem", signed.public_bytes(pem) + private)


@pytest.fixture(scope="session")
def secure_house(certificate):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    with House(tls) as running:
        yield running


@pytest.fixture(scope="session")
def tooled(tmp_path_factory, house, secure_house, certificate, mcp_socket, closed_socket):
    """On the stub network, logging at DEBUG, and with a proxy that it must ignore."""
    mcp_port, closed_port = mcp_socket.getsockname()[1], closed_socket.getsockname()[1]
    content = catalogue.everything(house, secure_house.port, mcp_port, closed_port)
    proxies = ["http_proxy", "https_proxy", "all_proxy"]
    with Service(
        "local",
        command=(*ON_STUB_NETWORK, "serve"),
        TOOLS_FILE=write(tmp_path_factory.mktemp("tools") / "tools.yaml", content),
        ENABLE_MCP_NETWORK_TOOLS=True,
        MAX_TOOL_CALLS=30,
        MAX_TOOL_RESULT_BYTES=2**20,
        EXECUTION_TIMEOUT=PATIENCE,
        POOL_SIZE=2,
        LOG_LEVEL="DEBUG",
        SSL_CERT_FILE=certificate,
        no_proxy="",
        **dict.fromkeys(proxies, f"http://127.0.0.1:{closed_port}"),
        **catalogue.SECRETS,
    ) as service:
        yield service
