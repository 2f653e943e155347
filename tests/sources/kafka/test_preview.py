"""The sample that `check` reads, and the publisher that the demo writes with."""

from contextlib import closing

import pytest

from monitor.config.settings import Settings
from monitor.demo.publisher import Publisher
from monitor.errors import UsageError
from monitor.sources.kafka.preview import sample_topics
from tests.support.topics import Topics, predictions, read_all


def test_a_sample_is_bounded_and_commits_nothing(topics, settings):
    topics.send(topics.predictions, predictions(range(100)))
    rows = {}
    for topic, batch in sample_topics(settings, 30):
        rows[topic.holds] = rows.get(topic.holds, 0) + len(batch.predictions) + len(batch.outcomes)
    assert rows == {"predictions": 30, "outcomes": 0}
    assert sum(len(batch.predictions) for _, batch in sample_topics(settings, 1000)) == 100
    assert topics.committed() == {}


def test_a_sample_creates_no_topic(broker, client):
    topics = Topics(broker.address)
    with pytest.raises(UsageError, match=f"no topic {topics.predictions}"):
        list(sample_topics(topics.settings(client), 10))
    topics.create()  # fails if either exists


def test_the_publisher_creates_its_topics_and_delivers(broker, client):
    settings = Topics(broker.address).settings(client)
    with closing(Publisher(settings)) as publisher:
        publisher.send("predictions", iter(predictions(range(50))))
        assert read_all(settings).ids == list(range(50))


@pytest.mark.parametrize("use", [Publisher, lambda settings: list(sample_topics(settings, 1))])
def test_no_broker_is_assumed(use):
    with pytest.raises(UsageError, match="no broker is set"):
        use(Settings())
