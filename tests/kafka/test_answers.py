"""Output messages: their JSON, and the chance of passing a limit."""

import json
import math
import threading
from itertools import chain

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_mc import MarkovForecaster
from stream_mc.config import read_config
from stream_mc.kafka import worker
from stream_mc.messages import json_columns
from stream_mc.messages.survey import Survey
from tests.kafka.cluster import strict_json
from tests.kafka.test_partition import answer, blank, records_of


@given(st.lists(st.lists(st.floats(), min_size=1, max_size=4), min_size=1, max_size=6))
def test_a_column_keeps_every_bit_of_each_message(blocks):
    texts = json_columns.lists(np.array([*chain(*blocks)]), np.cumsum([*map(len, blocks)]))
    finite = [[y if math.isfinite(y) else None for y in block] for block in blocks]
    assert repr([strict_json(text) for text in texts]) == repr(finite)


def test_keys_names_and_labels_stay_text():
    odd = '%b,"],[\\\né'
    (found,) = answer(blank({"kafka.fields.value": "*"}), records_of([(odd, {odd: 1, "b": 2})]))
    assert (found["key"], list(found["channels"])) == (odd, [odd, "b"])
    labels = [[odd, 2**70], [True, None, 0.5]]
    found = answer(blank({"model.kind": "classifier"}), records_of(("a", own) for own in labels))
    assert json.dumps([own["value"] for own in found]) == json.dumps(labels)


@pytest.mark.parametrize("horizon", [1, 20])
@pytest.mark.parametrize("above", [0.2, {"value": 0.2}])
def test_each_answer_has_the_chance_of_passing_a_limit(ecg, horizon, above):
    flags = {"forecast": {"horizon": horizon, "above": above, "below": -0.3}}
    blocks = [[None], *ecg[:600].reshape(3, -1).tolist()]
    first, *found = answer(blank(flags), records_of(("a", block) for block in blocks))
    assert first["forecast"]["chance"] == [None] * horizon
    model = MarkovForecaster()
    model.learn_one(None)
    for block, own in zip(blocks[1:], found, strict=True):
        model.replay(block)
        assert own["forecast"]["chance"] == model.crossing_probability(horizon, 0.2, -0.3).tolist()
    assert any(0 < own["forecast"]["chance"][-1] < 1 for own in found)


def test_a_limit_belongs_to_its_field():
    flags = {"forecast.above": {"pump": {"current": 5}}}
    records = records_of([("a", {"pump": {"current": [9] * 50, "voltage": [9] * 50}})])
    (one,) = answer(blank(flags | {"kafka.fields.value": "pump.current"}), records)
    (both,) = answer(blank(flags | {"kafka.fields.value": "pump.*"}), records)
    current, voltage = (own["forecast"] for own in both["channels"].values())
    assert one["forecast"]["chance"] == current["chance"] == [1]
    assert "chance" not in voltage


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"forecast.above": {"curent": 1}}, "a limit for 'curent', which is not forecast"),
        ({"forecast.below": 0, "model.kind": "classifier"}, "only the default forecaster"),
    ],
)
def test_a_limit_that_could_have_no_chance_is_refused(flags, cause):
    with pytest.raises(ValueError, match=cause):
        worker.run(read_config(flags=flags), threading.Event())


def test_a_limit_for_a_field_that_never_comes_is_reported():
    survey = Survey(read_config(flags={"kafka.fields.value": "*", "forecast.above": {"curent": 1}}))
    survey.look_at(records_of([("a", {"current": 1})]))
    assert survey.findings() == ["no message has the field 'curent', which a limit names"]
