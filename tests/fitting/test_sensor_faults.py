import numpy as np
import pytest
from scipy.signal import lfilter

import tinysid
from tinysid import Record, TinysidWarning
from tinysid.data.plants import random_steps, stiffening_spring
from tinysid.errors import DataError
from tinysid.fitting.options import Options
from tinysid.fitting.prepare.faults.screening import without_faults
from tinysid.fitting.prepare.findings import FaultKind, Stretch
from tinysid.fitting.prepare.samples import prepare

ROWS = 1000
QUICK = {"states": 2, "hidden": 2, "effort": "quick", "jobs": 1}


def lag(u, pole=0.9):
    return lfilter([0, 1 - pole], [1, -pole], u - u[0]) + u[0]


def heater(seed, smooth=False, noise=0.05):
    """A pressure from 2 to 4 and a temperature from 40 to 60, by columns."""
    rng = np.random.default_rng(seed)
    u = lag(rng.normal(size=ROWS + 50), 0.8)[50:] if smooth else random_steps(ROWS, rng, 15)
    return np.column_stack([3 + u, 50 + 10 * lag(u) + noise * rng.normal(size=ROWS)])


def faults(log, **record):
    return without_faults([Record(log[:, :-1], log[:, -1], **record)])[1]


def places(log):
    return [(fault.kind, fault.signal, [stretch[1:] for stretch in fault.stretches]) for fault in faults(log)]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("fill", [0, -9999, 32767, 1e30])
@pytest.mark.parametrize(("column", "name"), [(0, "u"), (1, "y")])
def test_dropouts_are_found(seed, fill, column, name):
    log, stretches = heater(seed), [(0, 4), (300, 311), (500, 501), (700, 790)]
    for first, stop in stretches:
        log[first:stop, column] = fill
    assert places(log) == [(FaultKind.DROPOUT, name, stretches)]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("fill", [0, -9999])
def test_a_dropout_of_the_whole_logger_is_found(seed, fill):
    log = heater(seed)
    log[400:430] = fill
    assert places(log) == [(FaultKind.DROPOUT, name, [(400, 430)]) for name in "yu"]


@pytest.mark.parametrize("seed", range(5))
def test_spikes_in_every_signal_at_once_are_found(seed):
    log = heater(seed)
    log[[150, 420, 800]] += [[9, 100], [-12, 170], [20, -90]]
    assert places(log) == [(FaultKind.SPIKE, name, [(150, 151), (420, 421), (800, 801)]) for name in "yu"]


def test_a_dropout_is_found_in_an_output_that_crosses_its_range_in_a_row():
    u = np.random.default_rng(0).uniform(-1, 1, ROWS)
    log = np.column_stack([u, 2.5 + np.roll(u, 2)])
    log[300:311, 1] = 0
    assert places(log) == [(FaultKind.DROPOUT, "y", [(300, 311)])]


def test_two_fill_values_in_one_signal_are_found():
    log = heater(0)
    log[100:120, 1], log[600:640, 1] = -9999, 0
    assert [fault.value for fault in faults(log)] == [-9999, 0]


def test_a_dropout_to_a_zero_within_the_range_is_found():
    log = heater(0)
    log[:, 1] = 10 * np.sin(np.arange(ROWS) / 50) + np.random.default_rng(0).normal(0, 0.05, ROWS)
    log[60:90, 1] = 0
    assert places(log) == [(FaultKind.DROPOUT, "y", [(60, 90)])]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("columns", "kind", "name"),
    [([1], FaultKind.FROZEN, "y"), ([0], FaultKind.FROZEN, "u"), ([0, 1], FaultKind.HANG, "y")],
)
@pytest.mark.parametrize("stop", [400, ROWS])
def test_frozen_stretches_are_found(seed, columns, kind, name, stop):
    log = heater(seed, smooth=True)
    log[stop - 100 : stop, columns] = log[stop - 101, columns]
    assert places(log) == [(kind, name, [(stop - 100, stop)])]


def test_a_frozen_sensor_with_no_noise_is_found_by_its_jump_back():
    u = np.repeat([0.0, 1, 0.2, 0.8], 250)
    log = np.column_stack([u, np.round(lag(u, 0.97), 2)])
    log[450:600, 1] = log[449, 1]
    ((kind, name, [(first, stop)]),) = places(log)
    assert (kind, name, stop) == (FaultKind.FROZEN, "y", 600)
    assert np.all(log[first - 1 : 450, 1] == 1)  # it had come to rest there, which looks the same


@pytest.mark.parametrize("inputs", [1, 10])
def test_a_spike_is_found_wherever_it_is(inputs):
    rng = np.random.default_rng(0)
    for row in [0, 1, 498, 499, *rng.integers(500, size=100)]:
        u = np.column_stack([random_steps(500, rng, 20) for _ in range(inputs)])
        y = lfilter([0.1], [1, -0.9], u[:, 0]) + 0.02 * rng.normal(size=500)
        y[row] = 999
        assert places(np.column_stack([u, y])) == [(FaultKind.SPIKE, "y", [(row, row + 1)])]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("smooth", [False, True])
def test_spikes_in_an_input_are_found(seed, smooth):
    log = heater(seed, smooth)
    log[[200, 640, 641], 0] += [8, -11, -12]
    assert places(log) == [(FaultKind.SPIKE, "u", [(200, 201), (640, 642)])]


@pytest.mark.parametrize("export_period", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("columns", [[1], [0, 1]])
def test_a_historians_period_is_named_and_its_repeats_are_missing(export_period, columns):
    log = heater(0, smooth=True)
    update = np.arange(ROWS) * export_period // 10
    stored = np.searchsorted(update, update)
    log[:, columns] = log[stored][:, columns]
    (record,), (fault,) = without_faults([Record(log[:, 0], log[:, 1], export_period)])
    assert "'y' is updated only every 10 s" in str(fault)
    assert np.array_equal(np.flatnonzero(~np.isnan(record.y)), np.unique(stored))


def sound_logs(rng):
    """Inputs and outputs that look faulty, and are not."""
    steps, quick_steps = random_steps(ROWS, rng, 120), random_steps(ROWS, rng, 5)
    noise, other_noise = rng.normal(size=(2, ROWS))
    pulses = np.zeros(ROWS)
    pulses[rng.choice(900, 4)] = 1
    late = np.append(np.zeros(rng.integers(60)), 1)
    running = np.ones(ROWS)
    for first in rng.choice(900, rng.integers(1, 4)):
        running[first : first + rng.integers(5, 60)] = 0
    speed = running * (5 + steps)
    supply = running * (5 + np.sin(np.arange(ROWS) / 40))
    beat = np.repeat(rng.uniform(-1, 1, ROWS // 10), 10)
    bits = np.repeat(rng.choice([-1.0, 1], ROWS // 8), 8)
    manual = lag(noise, 0.8)
    manual[400:600] = manual[399]
    one_step = (np.arange(ROWS) > rng.integers(50, 250)) * 1.0
    position, stuck = 0.0, []
    for force in lag(steps, 0.95):
        position += 0.2 * np.sign(force - position) * max(abs(force - position) - 0.1, 0)
        stuck.append(position)
    return {
        "pulses": (pulses, lfilter(late, [1, -0.1], pulses) + 0.01 * noise),
        "pulses, no noise": (pulses, lfilter(late, [1], pulses)),
        "measured pulses": (pulses + 0.001 * other_noise, lfilter(late, [1, -0.9], pulses) + 0.01 * noise),
        "pulses on steps": (steps + 8 * pulses, lag(steps + 8 * pulses) + 0.01 * noise),
        "saturated pulses": (steps + 8 * pulses, lag(np.tanh(steps + 8 * pulses)) + 0.01 * noise),
        "high-pass": (steps, lfilter([1, -1], [1, -0.1], steps) + 0.002 * noise),
        "heavy tails": (noise, noise * np.abs(noise)),
        "steps": (steps, lag(steps) + 0.05 * noise),
        "no noise": (steps, lag(steps, 0.3)),
        "no noise, rounded": (steps, np.round(lag(steps, rng.uniform(0.05, 0.95)), 3)),
        "no lag": (steps, steps**2),
        "no lag, regular steps": (beat, np.roll(beat, 2) ** 2),
        "regular steps": (beat, lag(beat) + 0.01 * noise),
        "pump": (speed, 3 * speed + 0.05 * running * noise),
        "pump, late": (speed, np.roll(3 * speed + 0.05 * running * noise, 3)),
        "pump, on or off": (running, running * (5 + 0.05 * noise)),
        "heater switched off": (speed, lag(speed) + 0.05 * noise),
        "step from rest": (one_step, lag(one_step, 0.3) * (1 + 0.01 * noise)),
        "limits": (quick_steps, np.clip(lag(quick_steps, 0.6) + 0.02 * noise, -0.4, 0.5)),
        "rest at zero": (steps, np.maximum(lag(steps) + 0.02 * noise, 0)),
        "dead zone": (
            steps,
            np.where(np.abs(lag(steps)) < 0.3, 0, lag(steps) - 0.3 * np.sign(lag(steps)) + 0.01 * noise),
        ),
        "stiction": (steps, np.round(stuck, 4)),
        "quantised": (steps, np.round(10 * lag(steps) + rng.uniform(0, 1) * noise)),
        "quantised ramps": (bits, np.floor(np.cumsum(bits) / 4)),
        "relay": (noise, np.sign(lag(noise))),
        "counter that wraps": (steps, np.cumsum(2 + steps) % 360),
        "resistor, measured": (supply + 0.05 * running * noise, 2 * supply + 0.05 * running * other_noise),
        "duty cycle, no cause logged": (np.zeros(ROWS), (bits > 0) * (5 + 0.1 * noise)),
        "controller in manual": (manual, lag(manual) + 0.01 * other_noise),
    }


@pytest.mark.parametrize("seed", [*range(15), 33])
def test_a_plants_own_behaviour_is_no_fault(seed):
    logs = sound_logs(np.random.default_rng(seed))
    assert {name: found for name, log in logs.items() if (found := places(np.column_stack(log)))} == {}


def test_a_short_record_at_another_level_is_no_spike():
    y = np.sin(np.arange(300) / 20)
    y[100:108] += 5
    record = Record(np.zeros(300), y)
    assert without_faults([record])[1][0].stretches == (Stretch(0, 100, 108),)
    assert without_faults([record[:100], record[100:108], record[108:]])[1] == []


@pytest.mark.parametrize("seed", range(30))
def test_screening_only_makes_the_named_values_missing(seed):
    """On logs of any shape and size, with gaps, whatever the detectors make of them."""
    rng = np.random.default_rng(seed)
    inputs, outputs = rng.integers(3), rng.integers(1, 3)
    records = []
    for rows in rng.choice([0, 1, 3, 25, 60, 400], 3):
        log = np.round(rng.normal(size=(rows, inputs + outputs)).cumsum(axis=0), rng.integers(4))
        for value in (np.nan, 0, -9999, 7.5):
            first = rng.integers(rows + 1)
            log[first : first + rng.integers(30), rng.random(inputs + outputs) < 0.5] = value
        log *= 10.0 ** (100 * (seed % 3 - 1))
        records.append(Record(log[:, :inputs], log[:, inputs:]))
    expected = [np.hstack([record.u, record.y]) for record in records]
    with np.errstate(divide="raise", invalid="raise", over="raise"):
        sound, found = without_faults(records)
    for fault in found:
        column = (records[0].inputs + records[0].outputs).index(fault.signal)
        for record, first, stop in fault.stretches:
            expected[record][first:stop, slice(None) if fault.kind is FaultKind.HANG else column] = np.nan
    for record, values in zip(sound, expected, strict=True):
        assert np.array_equal(np.hstack([record.u, record.y]), values, equal_nan=True)


def test_faults_give_the_model_that_missing_values_give():
    clean = stiffening_spring(500)
    faulty, gappy = clean.y.copy(), clean.y.copy()
    faulty[[60, 200, 201, 202, 431], 0] = [-777, 50, 80, 50, 1e9]
    faulty[100:130], faulty[300:360] = -9999, clean.y[299]
    gappy[faulty != clean.y] = np.nan
    with pytest.warns(TinysidWarning, match="Dropout|Spike|Frozen") as caught:
        model = tinysid.fit(Record(clean.u, faulty), **QUICK)
    assert [str(warning.message).split(":")[0] for warning in caught] == ["Dropout", "Spike", "Frozen sensor"]
    with pytest.warns(TinysidWarning, match="95 missing"):
        expected = tinysid.fit(Record(clean.u, gappy), **QUICK)
    assert np.array_equal(model.simulate(clean.u), expected.simulate(clean.u))


def test_a_faulty_input_is_bridged_or_splits_the_record():
    log = heater(0)
    log[200:202, 0] = log[600:640, 0] = -9999
    samples = prepare(Record(log[:, 0], log[:, 1]), Options()).samples
    assert samples.records.tolist() == [[0, 600], [600, 960]]
    assert samples.input_scaling.undo(samples.u).min() >= 2


def test_a_warning_names_the_signal_the_record_the_rows_and_the_times():
    log = heater(0)
    log[700:711, 1] = 0
    whole = Record(log[:, 0], log[:, 1], 0.5, inputs=["pressure"], outputs=["temperature"])
    assert prepare([whole[:400], whole[400:]], Options()).warnings == (
        "Dropout: 'temperature' reads 0 in 11 rows, treated as missing: rows 300 to 310 (150 to 155 s) of record 2, "
        "counting from 0",
    )
    assert np.array_equal(whole.y[:, 0], log[:, 1])


@pytest.mark.parametrize("option", ["static", "keep_faults"])
def test_every_value_is_kept_in_a_table_or_on_request(option):
    log = heater(0)
    log[700:711, 1] = 0
    prepared = prepare(Record(log[:, 0], log[:, 1]), Options(**{option: True}))
    assert prepared.warnings == ()
    assert prepared.outputs[0].low == 0


def test_idle_inputs_are_named():
    u, y = heater(0).T
    record = Record(np.column_stack([u, np.ones(ROWS), -2 * u]), y, inputs=["a", "b", "c"])
    assert prepare(record, Options()).warnings == (
        "The input 'b' is constant, so the model does not use it",
        "The input 'c' repeats 'a', so the model does not use it",
    )
    assert prepare(record, Options(), retraining=True).warnings[1] == "The input 'c' repeats 'a'"


def test_records_in_other_units_are_refused():
    def record(**units):
        return Record(*heater(0).T, units=units)

    with pytest.raises(DataError, match=r"Record 3 .*kPa.*bar"):
        prepare([record(), record(u="bar"), record(u="kPa")], Options())
    assert prepare([record(), record(y="degC"), record(y="°C")], Options()).outputs[0].unit == "degC"
