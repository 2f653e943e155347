from datetime import timedelta

import pytest

from monitor.config import Settings, load_settings
from monitor.config.base import Group
from monitor.errors import UsageError


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "cdi.toml"
    path.write_text('horizon = "1d"\ngrace = "1h"\nmin_rows = 7\n[models.fraud]\nhorizon = "90d"\n')
    return path


def test_flags_override_the_environment_which_overrides_the_file(file):
    environment = {
        "CDI_HORIZON": "2d",
        "CDI_GRACE": "2h",
        "CDI_THRESHOLDS": "[0.1, 0.2]",
        "CDI_MONITOR_PORT": "x",
    }
    settings = load_settings(file, {"horizon": "3d"}, environment)
    other, fraud = settings.of("other"), settings.of("fraud")
    assert (other.horizon, other.grace, other.min_rows) == (timedelta(days=3), timedelta(hours=2), 7)
    assert (fraud.horizon, fraud.grace, fraud.thresholds) == (
        timedelta(days=90),
        timedelta(hours=2),
        (0.1, 0.2),
    )


@pytest.mark.parametrize(
    ("text", "environment", "message"),
    [
        (
            "[models.a]\nhorizn = '1d'",
            {},
            r"models\.a\.horizn in .*cdi\.toml: unknown setting; did you mean horizon",
        ),
        ("[kafka.options]\na = [1]", {}, r"^kafka\.options\.a in .*: Input should be a valid string"),
        ("[[kafka.topics]]\nname = 'a'", {}, r"^kafka\.topics\.0\.holds in .*: Field required"),
        ("horizon = 30", {}, r"horizon in .*cdi\.toml: give a number and a unit"),
        ("timezone = 'Mars/Base'", {}, "timezone in .*not a time zone"),
        ("horizon = ", {}, r"cdi\.toml: .*(line 1|end of document)"),
        ("", {"CDI_KAFKA__BROKER": "a:1"}, "kafka.broker in the variable CDI_KAFKA__BROKER: unknown"),
        ("", {"CDI_TOLERANCE": "nan"}, "tolerance in the variable CDI_TOLERANCE"),
    ],
)
def test_a_fault_is_named_with_its_place(file, text, environment, message):
    file.write_text(text)
    with pytest.raises(UsageError, match=message):
        load_settings(file, {}, environment)


BAD_FORMS = {
    "listen": ("9464", "HOST:PORT"),
    "public_url": ("example.org", "https://"),
    "input.id": ("a\tb", "a column or a path"),
    "input.ignore": ([""], "a column or a path"),
    "input.time_format": ("sas", '"seconds since 1960-01-01"'),
    "input.outcome_time_format": ("fortnights since 1960", '"days since 1970-01-01"'),
    "input.delimiter": (";;", "one printable"),
    "input.schema_registry": ("registry:8081", "http://"),
    "kafka.token_provider": ("provider", "module:Class"),
    "kafka.topics": ([{"name": "a b", "holds": "both"}], "letters, digits"),
}


@pytest.mark.parametrize("key", BAD_FORMS)
def test_a_setting_in_the_wrong_form_is_told_the_right_one_in_words(key):
    value, advice = BAD_FORMS[key]
    with pytest.raises(UsageError, match=advice) as refusal:
        load_settings(None, {key: value}, {})
    assert not set(str(refusal.value)) & set("^$\\")


def test_every_setting_that_has_a_pattern_has_such_words():
    fields = (pair for group in [Settings, *Group.__subclasses__()] for pair in group.model_fields.items())
    patterned = {key for key, field in fields if "pattern=" in repr(field)}
    assert "listen" in patterned and patterned <= {key.rpartition(".")[2] for key in BAD_FORMS} | {"name"}


def test_a_topic_adds_to_the_categorical_features(file):
    file.write_text("[[kafka.topics]]\nname = 'a'\nholds = 'both'\ninput.categorical = ['ward']")
    settings = load_settings(file, {}, {"CDI_INPUT__CATEGORICAL": "drg, zip"})
    assert settings.input.under(settings.kafka.topics[0].input).categorical == ("drg", "zip", "ward")


def test_a_refused_token_is_not_printed():
    with pytest.raises(UsageError, match="token") as refusal:
        load_settings(None, {}, {"CDI_TOKEN": "hunter2"})
    assert "hunter2" not in str(refusal.value)


def test_a_file_saved_on_windows_reads_alike(file):
    clean = load_settings(file, {}, {})
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert load_settings(file, {}, {}) == clean
