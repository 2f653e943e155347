"""The settings of a connection that both libraries share: brokers, TLS and passwords."""

import ssl
from collections.abc import Collection
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from monitor.config.kafka import KafkaSettings
from monitor.errors import UsageError


def brokers(settings: KafkaSettings) -> str:
    """The brokers' addresses, with commas between. Raises UsageError if none is set."""
    if settings.brokers is None:  # the libraries would try localhost
        raise UsageError("no broker is set; give --kafka HOST:PORT or kafka.brokers")
    return settings.brokers


def security_protocol(settings: KafkaSettings) -> str:
    """Kafka's name for the settings' security: PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL."""
    return ("SASL_" if settings.sasl_mechanism else "") + ("SSL" if settings.encrypted else "PLAINTEXT")


def read_password(value: SecretStr | None, file: Path | None) -> str | None:
    """The password in `file`, without its line break, or else `value`. None if neither is set."""
    if file is None:
        return value.get_secret_value() if value else None
    try:
        return file.read_text(encoding="utf-8").rstrip("\r\n")
    except OSError as error:
        raise UsageError(f"cannot read the password in {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"the password in {file} is not UTF-8 text") from None


def tls_context(settings: KafkaSettings) -> ssl.SSLContext:
    """A context that checks the broker's certificate and name."""
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        raise UsageError(f"cannot use kafka.ca_file {settings.ca_file}: {error}") from None
    if settings.cert_file:
        password = read_password(settings.key_password, settings.key_password_file)
        try:
            # With None for a password, OpenSSL would ask for one at the terminal.
            context.load_cert_chain(settings.cert_file, settings.key_file, password or "")
        except OSError as error:
            raise UsageError(
                f"cannot use kafka.cert_file {settings.cert_file}, key_file or key_password: {error}"
            ) from None
    return context


def user_options(settings: KafkaSettings, separator: str, reserved: Collection[str]) -> dict[str, Any]:
    """`kafka.options`, with the library's `separator` between words, since a variable cannot hold a dot.

    An option in `reserved` raises UsageError.
    """
    options = {}
    for key, value in settings.options.items():
        name = key.replace("_", separator).replace(".", separator)
        if name in reserved:
            raise UsageError(f"kafka.options cannot set {key}: the monitor sets it itself")
        options[name] = value.get_secret_value() if isinstance(value, SecretStr) else value
    return options
