"""What the detector catches and what it lets pass, with its default settings."""

import numpy as np
import pytest

from stream_mc import MarkovAnomalyDetector, example_ecg

N, AT = 12_000, 6000
T = np.arange(N)
PERIOD = 97.3


def noise(n=N, seed=0):
    return np.random.default_rng(seed).normal(size=n)


def wave(phase=T / PERIOD):
    return np.sin(2 * np.pi * phase) + 0.03 * noise()


def heartbeat(n=N):
    """One normal beat of the bundled ECG, 0.7 to 0.8 s apart, under fresh noise."""
    beat = example_ecg()[BEAT]
    beat = beat - np.linspace(beat[0], beat[-1], len(beat))
    rests = np.random.default_rng(0).integers(50, 90, n // len(beat))
    return np.concatenate([np.pad(beat, (0, rest)) for rest in rests])[:n] + 0.01 * noise(n)


BEAT = slice(270, 470)
SIGNALS = {"noise": noise, "wave": wave, "heartbeat": heartbeat}


@pytest.fixture(params=SIGNALS)
def y(request):
    return SIGNALS[request.param]()


def alarms(y, start=0, stop=None):
    """Each alarm's evidence, by how long after `start` it came."""
    run = MarkovAnomalyDetector().replay(y[:stop])
    return {int(t): run.evidence[start + t] for t in np.flatnonzero(run.alarm[start:])}


def caught(y, within):
    """The evidence of the one alarm that a fault at AT raises."""
    ((delay, evidence),) = alarms(y, AT, AT + 1000).items()
    assert delay < within
    return evidence


@pytest.mark.parametrize("sign", [1, -1])
def test_a_spike(y, sign):
    y[AT] += sign * 1.5 * np.ptp(y)
    assert caught(y, within=1) == "extreme"


def test_a_spike_that_stays_within_the_range():
    y = wave()
    y[AT] = -y[AT]
    assert caught(y, within=1) in ("cycle", "jump")


@pytest.mark.parametrize("sign", [1, -1])
def test_a_level_shift_smaller_than_the_noise_range(sign):
    assert caught(noise() + sign * 1.5 * (T >= AT), within=64) == "level"


def test_a_level_shift_is_accepted_and_the_watch_goes_on(y):
    size = np.ptp(y)
    y[AT:] += 100 * size
    y[AT + 2000] += 1.5 * size
    assert caught(y, within=1) == "extreme"
    assert MarkovAnomalyDetector().replay(y).score[AT + 1000 : AT + 2000].max() < 0.5
    assert 2000 in alarms(y, AT)


@pytest.mark.parametrize("gain", [0.3, 3, -1])
def test_a_lasting_change_becomes_the_new_normal(y, gain):
    y[AT:] *= gain
    score = MarkovAnomalyDetector().replay(y).score
    assert np.mean(score[AT + 1000 :] >= 0.5) < 0.005


@pytest.mark.parametrize("seed", range(4, 10))
def test_a_lasting_rise_in_noise_is_one_episode_while_it_is_learned(seed):
    assert len(alarms(noise(N, seed) * np.where(T < AT, 1, 5), AT, AT + 1500)) == 1


@pytest.mark.parametrize("seed", [0, 3, 5])
def test_a_cycle_that_grows_for_good_is_one_episode(seed):
    y = (3 * np.sin(T / 15) + 0.2 * noise(N, seed)) * np.where(T < AT, 1, 5)
    assert len(alarms(y, AT, AT + 1000)) == 1


def test_more_noise(y):
    y[AT:] += np.diff(y, 2).std() * noise(N - AT, 1)
    assert caught(y, within=64)


@pytest.mark.parametrize("seed", range(4))
def test_less_noise(seed):
    assert caught(noise(N, seed) * np.where(T < AT, 1, 0.4), within=80) == "noise"


def test_a_fading_signal(y):
    y[AT:] *= 0.3
    assert caught(y, within=300)


@pytest.mark.parametrize("pace", [0.8, 1.25])
def test_a_new_rhythm(pace):
    phase = np.where(T < AT, T, AT + pace * (T - AT)) / PERIOD
    assert caught(wave(phase), within=PERIOD) == "cycle"


def test_a_new_shape():
    sine = np.sin(2 * np.pi * (T - AT) / PERIOD)
    y = np.where(T < AT, sine, 2 / np.pi * np.arcsin(sine)) + 0.03 * noise()
    assert caught(y, within=2 * PERIOD) == "shape"


def test_a_stuck_sensor_each_time_and_for_as_long_as_it_lasts(y):
    y[AT : AT + 2000], y[AT + 3000 :] = y[AT], y[AT + 3000]
    assert list(alarms(y, AT, AT + 2000).values()) == ["stuck"]
    assert list(alarms(y, AT + 3000).values()) == ["stuck"]
    assert caught(y, within=40)
    assert MarkovAnomalyDetector().replay(y).score[AT + 3100 :].min() > 0.5


@pytest.mark.parametrize("at", [10, 170, 200])
def test_a_sensor_that_sticks_during_the_warm_up(at):
    y = noise(1000)
    y[at:] = y[at]
    assert alarms(y) == {max(at + 32, 192): "stuck"}


@pytest.mark.parametrize("missing", [np.nan, np.inf])
def test_a_long_run_of_missing_samples(y, missing):
    y[AT : AT + 2000] = missing
    assert alarms(y, AT, AT + 2500) == {127: "missing"}


@pytest.mark.parametrize("at", [30_000, 60_000, 90_000])
def test_faults_in_the_bundled_ecg(ecg, at):
    ahead = ecg[at : at + 700]  # the recording has an incident of its own at 30,748
    for fault, evidence in [
        (np.full(700, ecg[at - 1]), "stuck"),
        (np.full(700, np.nan), "missing"),
        (ahead + 10, "extreme"),
        (ahead + 0.1 * noise(700), "jump"),
    ]:
        ((delay, first),) = alarms(np.r_[ecg[:at], fault], at).items()
        assert first == evidence
        assert delay < 180


def test_a_reversed_lead():
    y = heartbeat()
    y[AT:] *= -1
    assert caught(y, within=360)


def test_quiet_on_noise():
    assert len(alarms(noise(300_000))) <= 8


def test_quiet_on_a_regular_heartbeat():
    assert len(alarms(heartbeat(100_000))) <= 2


@pytest.mark.parametrize(
    "steady", [0 * T, 0 * T + 3.3, 1.0 * T, np.sin(T / 14), T % 7, 1e9 + T % 2, T * np.nan]
)
def test_quiet_on_a_steady_signal(steady):
    assert alarms(steady) == {}


@pytest.mark.parametrize("lost", [1, 20, 100])
def test_quiet_after_a_lost_packet(y, lost):
    y[AT : AT + lost] = np.nan
    assert alarms(y, AT, AT + 1000) == {}


@pytest.mark.parametrize("lost", [1, 3, 6])
def test_the_kink_where_a_smooth_signal_lost_samples_is_no_noise(lost):
    y = np.sin(T / 13) + np.sin(T / 31)
    y[AT : AT + lost] = np.nan
    assert alarms(y, AT, AT + 1000) == {}


def test_frequent_losses_neither_alarm_nor_blind(y):
    y[np.random.default_rng(1).random(N) < 0.1] = np.nan
    assert len(alarms(y)) <= 3
    y[AT:] += 0.3 * np.nanmax(np.abs(y))
    y[AT:] += np.nanstd(np.diff(y, 2)) * noise(N - AT, 1)
    assert caught(y, within=128)


def test_quiet_while_it_warms_up(y):
    assert all(alarms(y[start:], stop=1000) == {} for start in range(0, 500, 50))
    y[[20, 150, 250]] = 1e6, np.nan, -1e9
    assert alarms(y, stop=320) == {}


def test_what_recurs_becomes_usual():
    y = noise() + 30 * (T % 500 == 0) * (T > 2000)
    spikes = [t for t in alarms(y) if t % 500 == 0]
    assert spikes == [2500, 3000, 3500]


GLITCHES = {
    "once": 3000,
    "first": 0,
    "in the warm-up": 100,
    "a run": slice(3000, 3500),
    "recurring": slice(1500, 5500, 333),
    "from the start": slice(0, 5800, 53),
}


@pytest.mark.parametrize("code", [1e300, -1.7e308, -9999])
@pytest.mark.parametrize("where", GLITCHES)
def test_a_glitch_hides_no_later_fault(y, where, code):
    y[AT:] += 0.6 * np.ptp(y)
    y[GLITCHES[where]] = code
    assert min(alarms(y, AT)) < 64
    if where in ("once", "a run"):
        assert alarms(y, 3000, 4000) == {0: "extreme"}


def test_a_burst_of_garbage_hides_no_later_fault(y):
    y[AT:] += np.ptp(y)
    y[3000:3050] = 1e200 * noise(50)
    assert alarms(y, 3000, 4000) == {0: "extreme"}
    assert caught(y, within=64)


@pytest.mark.parametrize("gain", [1e-6, 1e6])
def test_new_units_are_accepted(gain):
    y = noise(16_000)
    y[15_000] = 10
    y[AT:] *= gain
    found = alarms(y, AT)
    assert min(found) < 64
    assert found[15_000 - AT] == "extreme"
    assert len(found) <= 3


@pytest.mark.parametrize("fault", ["spike", "rhythm", "shift"])
@pytest.mark.parametrize("at", range(AT + 5, AT + 500, 100))
def test_a_logger_that_skips_one_sample_in_twenty_blinds_nothing(fault, at):
    y = wave(np.where(at > T, T, at + (0.7 if fault == "rhythm" else 1) * (T - at)) / PERIOD)
    y[at] -= (fault == "spike") * 0.6 * np.sign(y[at])
    y[at:] += (fault == "shift") * 0.5
    y[::20] = np.nan
    (delay,) = alarms(y, AT, at + 500)
    assert 0 <= AT + delay - at < (1 if fault == "spike" else 2 * PERIOD)


def office(seed, days=20):
    busy = np.maximum(np.sin(2 * np.pi * (np.arange(288 * days) / 288 - 0.25)), 0) ** 2
    return 30 * busy, 10 + noise(len(busy), seed)


@pytest.mark.parametrize("seed", range(4))
def test_a_day_at_night_level_is_one_incident_and_the_next_day_is_none(seed):
    busy, rest = office(seed)
    busy[288 * 17 : 288 * 18] = 0
    ((delay, evidence),) = alarms(busy + rest, 288 * 17).items()
    assert (evidence, 72 < delay < 120) == ("cycle", True)


@pytest.mark.parametrize("working_days", [5, 7])
def test_a_day_at_night_level_is_seen_by_noon_in_hourly_rows(working_days):
    day, hour = divmod(np.arange(24 * 56), 24)
    is_open = (day % 7 < working_days) & (day != 44)
    y = 30 * is_open * np.maximum(np.sin((hour - 6) * np.pi / 12), 0) ** 2 + noise(len(day))
    ((delay, evidence),) = alarms(y, 24 * 21).items()
    assert evidence in ("cycle", "shape")
    assert 6 < delay - 24 * 23 <= 12


def test_a_new_timetable_is_unusual_for_one_day():
    busy, rest = office(0, 24)
    busy[288 * 17 :] = np.roll(busy, 36)[288 * 17 :]
    assert list(alarms(busy + rest, 288 * 17).values()) == ["cycle"]


def solar(n=30_000):
    return np.maximum(np.sin(2 * np.pi * np.arange(n) / 1440), 0) * (100 + noise(n))


def test_a_solar_panels_night_is_no_stuck_sensor_but_its_dark_day_is_an_incident():
    y = solar()
    y[1440 * 18 : 1440 * 19] = 0
    found = alarms(y, 1440 * 4)
    assert list(found.values()) == ["cycle"]
    assert 0 < min(found) - 1440 * 14 < 200


def test_a_dark_day_is_one_incident_from_the_morning_even_at_a_sample_a_second():
    day, t = 86_400, np.arange(11 * 86_400)
    y = np.maximum(np.sin(2 * np.pi * t / day), 0) * (100 + noise(len(t))) * (t < 10 * day)
    ((delay, evidence),) = alarms(y, 10 * day).items()
    assert (evidence, delay < 3600) == ("cycle", True)


def test_a_sensor_that_often_rests_at_zero_can_still_stick_elsewhere():
    y = solar()
    y[1440 * 18 + 350 :] = y[1440 * 18 + 350]
    assert alarms(y, 1440 * 18 + 350) == {32: "stuck"}


@pytest.mark.parametrize("seed", range(3))
def test_quiet_on_signals_that_roam(seed):
    t, rng = np.arange(150_000), np.random.default_rng(seed)
    rounded = (5 * np.sin(2 * np.pi * t / 50_000) + rng.normal(0, 0.02, len(t))).round(1)
    for y in rng.normal(size=len(t)).cumsum(), rounded, rng.poisson(5, len(t)).cumsum():
        assert len(alarms(y)) <= 8


def test_the_first_step_of_a_constant_signal_is_an_alarm_only_if_it_is_large():
    assert alarms(np.where(T < AT, 20.0, 20.1)) == {}
    assert alarms(np.where(T < AT, 20.0, 35.0)) == {AT: "extreme"}


def test_a_nightly_job_soon_raises_no_alarm_and_then_its_absence_does():
    day, sample = divmod(np.arange(288 * 40), 288)
    y = 10 + 70 * (np.isin(sample, (72, 73)) & (day != 35)) + noise(len(day))
    assert alarms(y, 288 * 6) == {288 * 29 + 72: "cycle"}


def test_a_count_of_errors_that_returns_to_zero_is_no_incident():
    errors = np.random.default_rng(0).poisson(0.3, N) * (T < 3000)
    run = MarkovAnomalyDetector().replay({"load": noise(), "errors": errors})
    assert "errors" not in run.channel[3000:].tolist()


def test_a_switch_may_stay_on_for_as_long_as_it_likes():
    is_on = (np.sqrt(T).astype(int) % 2 == 0) | (T > AT)
    assert not MarkovAnomalyDetector().replay({"on": is_on, "off": ~is_on}).alarm.any()


@pytest.mark.parametrize("dwell", [50, 200, 500])
@pytest.mark.parametrize("states", [(0, 1), (0.1, 0.7, 2.3)])
def test_a_lone_switch_may_switch_at_any_time(dwell, states):
    turns = np.cumsum(np.random.default_rng(dwell).random(50_000) < 1 / dwell)
    run = MarkovAnomalyDetector().replay(np.take(states, turns, mode="wrap"))
    assert run.alarm[10_000:].sum() <= 3


@pytest.mark.parametrize(("day", "length"), [(96, 1), (288, 12), (288, 120)])
@pytest.mark.parametrize("state", [0, 1])
def test_a_switch_that_misses_its_daily_turn_raises_an_alarm(day, length, state):
    y = np.resize(np.arange(day) < length, 60 * day).astype(float)
    y[50 * day : 51 * day] = state
    run = MarkovAnomalyDetector().replay(y)
    first = 10 * day + run.alarm[10 * day :].argmax()
    assert (first, run.evidence[first]) == (50 * day + state * length, "cycle")


def test_a_busy_switch_that_changes_its_rhythm_is_new():
    y = np.resize([0.0, 1, 1, 0, 1, 0, 0, 0, 1], len(T))
    y[AT:] = np.resize([0.0, 0, 1, 1, 0, 1, 0, 1, 0], len(T) - AT)
    run = MarkovAnomalyDetector().replay(y)
    assert run.evidence[run.alarm].tolist() == ["shape"]


def test_a_relation_is_not_as_exact_under_load_as_at_rest():
    rng = np.random.default_rng(0)
    power = np.round((T % 700 < 10) * rng.normal(2000, 100, len(T)))
    current = power / (230 + np.convolve(rng.normal(0, 0.2, len(T)), np.ones(100), "same"))
    run = MarkovAnomalyDetector().replay({"power": power, "current": current})
    assert "relation" not in run.evidence.tolist()
    current[AT:] *= 1.2
    run = MarkovAnomalyDetector().replay({"power": power, "current": current})
    assert "relation" in run.evidence[AT:].tolist()


@pytest.mark.parametrize(("surge", "outcome"), [(3, "recovered"), (100, "accepted")])
def test_a_young_meter_need_not_go_back_to_recover_but_must_not_have_leapt(surge, outcome):
    power = (100 + 10 * np.sin(T / 46) + 2 * noise())[:4000]
    power[1200:1230] *= surge
    ends = MarkovAnomalyDetector().replay(power.cumsum()).episodes[1::2]
    assert [end.outcome for end in ends] == [outcome]


def test_stops_soon_raise_no_alarm_and_hide_no_later_loss():
    y = 100 + noise()
    for start in range(1500, 7000, 900):
        y[start : start + 200] = 0
    y[7500:] *= 0.85
    assert list(alarms(y, stop=8000)) == [1500, 2400, 7500]
