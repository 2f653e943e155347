"""TLS and SASL against a real broker, and the options of the mechanisms that are only passed through."""

import logging
import subprocess
import sys
from types import SimpleNamespace

import pytest
from kafka.net.sasl.oauth import AbstractTokenProvider

from monitor.config import load_settings
from monitor.errors import UsageError
from monitor.sources.kafka.clients.confluent import confluent_options
from monitor.sources.kafka.clients.kafka_python import python_options
from monitor.sources.kafka.preview import sample_topics
from tests.support.broker import Broker
from tests.support.topics import Topics, predictions, read_all

PASSWORD = "correct-horse"
SECURITY = "org.apache.kafka.common.security"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")

    def certificate(name, *more):
        command = f"openssl req -x509 -newkey rsa:2048 -days 2 -subj /CN={name} -keyout {name}.key"
        subprocess.run([*command.split(), "-out", f"{name}.pem", *more], cwd=folder, check=True)

    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    for authority in ("ca", "stranger"):
        certificate(authority, "-noenc", "-addext", "keyUsage=keyCertSign")
    certificate("broker", "-noenc", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    certificate("impostor", "-noenc", *signed, "-addext", "subjectAltName=DNS:impostor.invalid")
    certificate("monitor", "-passout", f"pass:{PASSWORD}", *signed)
    for name in ("broker", "impostor"):
        parts = [(folder / f"{name}.{suffix}").read_text() for suffix in ("key", "pem")]
        (folder / f"{name}.store").write_text("".join(parts))
    (folder / "password").write_text(PASSWORD + "\n")
    return folder


@pytest.fixture(scope="module")
def guarded(keys):
    """Topics with one prediction, and the addresses of the listeners that guard them."""
    scram = ("SCRAM-SHA-256", "SCRAM-SHA-512")
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keys / "broker.store",
        "listener.name.misnamed.ssl.keystore.location": keys / "impostor.store",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": keys / "ca.pem",
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.login.sasl.enabled.mechanisms": ",".join(["PLAIN", *scram]),
        "listener.name.login.plain.sasl.jaas.config": (
            f'{SECURITY}.plain.PlainLoginModule required user_monitor="{PASSWORD}";'
        ),
    }
    users = []
    for mechanism in scram:
        key = f"listener.name.login.{mechanism.lower()}.sasl.jaas.config"
        properties[key] = f"{SECURITY}.scram.ScramLoginModule required;"
        users += ["--add-scram", f"{mechanism}=[name=monitor,password={PASSWORD}]"]
    listeners = {"TLS": "SSL", "MISNAMED": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_SSL"}
    with Broker(keys, listeners, properties, users) as broker:
        topics = Topics(broker.address).create()
        topics.send(topics.predictions, predictions([1]))
        yield topics, broker.addresses


@pytest.fixture
def reach(guarded, keys, client, monkeypatch):
    topics, addresses = guarded
    monkeypatch.chdir(keys)

    def settings(listener, **changes):
        return topics.settings(client, **{"brokers": addresses[listener], "ca_file": "ca.pem", **changes})

    return settings


def login(mechanism, **secret):
    return {"sasl_mechanism": mechanism, "username": "monitor", **secret}


def test_each_way_in_reads_and_logs_no_secret(reach, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    for settings in [
        reach("TLS"),
        reach("MUTUAL", cert_file="monitor.pem", key_file="monitor.key", key_password_file="password"),
        reach("LOGIN", **login("PLAIN", password=PASSWORD)),
        reach("LOGIN", **login("SCRAM-SHA-256", password_file="password")),
        reach("LOGIN", **login("SCRAM-SHA-512", password=PASSWORD)),
    ]:
        assert read_all(settings).ids == [1]
        assert PASSWORD not in repr(settings) + settings.model_dump_json()
    assert PASSWORD not in caplog.text + "".join(capfd.readouterr())


def test_each_refusal_gives_its_cause(reach, impatient):
    for settings, cause in [
        (reach("TLS", ca_file="stranger.pem"), "certificate verify failed"),
        (reach("MISNAMED"), "certificate verify failed"),
        (reach("MUTUAL"), "(?i)certificate|authentication|pipe|reset"),
        (reach("LOGIN", **login("SCRAM-SHA-512", password="wrong-horse")), "(?i)authentication"),
        (reach("MUTUAL", cert_file="monitor.pem", key_file="monitor.key"), "key_password"),
    ]:
        with pytest.raises(UsageError, match=cause) as refusal:
            list(sample_topics(settings, 1))
        assert "horse" not in str(refusal.value)


@pytest.fixture
def from_environment(nowhere):
    def settings(**variables):
        variables = {"brokers": nowhere, **variables}
        return load_settings(environment={f"CDI_KAFKA__{k.upper()}": v for k, v in variables.items()})

    return settings


class Tokens(AbstractTokenProvider):
    def token(self):
        return "token"


def test_other_mechanisms_reach_kafka_python(from_environment):
    def options(**variables):
        return python_options(from_environment(**variables).kafka)

    oauth = options(sasl_mechanism="OAUTHBEARER", token_provider=f"{__name__}:Tokens")
    assert oauth["sasl_oauth_token_provider"].token() == "token"
    kerberos = options(sasl_mechanism="GSSAPI", tls="false", options__sasl_kerberos_service_name="broker")
    assert (kerberos["security_protocol"], kerberos["sasl_kerberos_service_name"]) == (
        "SASL_PLAINTEXT",
        "broker",
    )
    typed = options(options__request_timeout_ms="60000", options__check_crcs="false")
    assert (typed["request_timeout_ms"], typed["check_crcs"]) == (60000, False)


def test_msk_iam_asks_for_botocore_and_a_region_before_it_connects(from_environment, monkeypatch):
    """botocore is a stand-in here, since the real one may look for credentials on the network."""
    settings, aws = from_environment(sasl_mechanism="AWS_MSK_IAM"), {}
    monkeypatch.setitem(sys.modules, "botocore.session", None)
    with pytest.raises(UsageError, match="pip install botocore"):
        python_options(settings.kafka)
    session = SimpleNamespace(get_config_variable=aws.get)
    monkeypatch.setitem(sys.modules, "botocore.session", SimpleNamespace(Session=lambda: session))
    with pytest.raises(UsageError, match="set AWS_DEFAULT_REGION"):
        python_options(settings.kafka)
    aws["region"] = "eu-west-1"
    options = python_options(settings.kafka)
    assert (options["sasl_mechanism"], options["security_protocol"]) == ("AWS_MSK_IAM", "SASL_SSL")


def test_other_mechanisms_reach_confluent_kafka(from_environment):
    settings = from_environment(
        sasl_mechanism="OAUTHBEARER", options__sasl_oauthbearer_client_secret=PASSWORD
    )
    options = confluent_options(settings.kafka)
    assert (options["sasl.mechanism"], options["sasl.oauthbearer.client.secret"]) == ("OAUTHBEARER", PASSWORD)
    assert PASSWORD not in repr(settings) + settings.model_dump_json()


def test_a_password_is_encrypted_unless_the_user_says_otherwise(from_environment):
    settings = from_environment(**login("PLAIN", password="123456"))
    assert python_options(settings.kafka)["security_protocol"] == "SASL_SSL"
    assert confluent_options(settings.kafka)["security.protocol"] == "SASL_SSL"


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"brokers": "no-port"}, "HOST:PORT"),
        ({"brokers": ""}, "HOST:PORT"),
        ({"password": PASSWORD}, "needs sasl_mechanism"),
        (login("PLAIN"), "needs username, and password"),
        (login("PLAIN", password_file="absent"), "cannot read the password in absent"),
        ({"ca_file": "absent"}, "kafka.ca_file absent"),
        ({"ca_file": "absent", "tls": "false"}, "need TLS"),
        ({"options__isolation_level": "read_uncommitted"}, "cannot set isolation_level"),
        ({"options__pasword": PASSWORD}, "pasword"),
        ({"options__fetch_min_bytes": PASSWORD}, "fetch.min.bytes"),
    ],
)
def test_wrong_settings_are_refused_at_the_start(from_environment, client, variables, message):
    with pytest.raises(UsageError, match=message) as refusal:
        list(sample_topics(from_environment(client=client, **variables), 1))
    assert PASSWORD not in str(refusal.value)
