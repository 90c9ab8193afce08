"""`[forecast] above` and `below`."""

import pytest

from stream_mc.config import read_config


def test_a_limit_is_for_all_channels_or_for_those_it_names(tmp_path):
    path = tmp_path / "limits.toml"
    path.write_text('[forecast]\nbelow = 0\nabove = { fields.Amps = 2.5, "fields.kV" = 1 }')
    forecast = read_config(path).forecast
    assert forecast.limited_channels == ["fields.Amps", "fields.kV"]
    assert [forecast.limits(name) for name in ("fields.Amps", "other")] == [(2.5, 0), (None, 0)]
    assert read_config(flags={"forecast.above": {"a": 1}}).forecast.limits("b") is None


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"above": float("nan")}, "above must be a finite number"),
        ({"below": {"a": "low"}}, "below must be a finite number, not 'low'"),
        ({"above": {"a": 1}, "below": 2}, "below must not exceed above, but 2 > 1"),
    ],
)
def test_limits_that_make_no_sense_are_refused(limits, cause):
    with pytest.raises(ValueError, match=cause):
        read_config(flags={"forecast": limits})
