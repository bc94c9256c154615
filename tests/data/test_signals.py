"""A signal keeps its name and its unit from one log to the next."""

from itertools import combinations

import pytest

from tinysid import read
from tinysid.data.units import same_unit
from tinysid.errors import DataError

# Each entry is one unit, and no two entries are the same.
UNITS = [
    *("degC|°C|deg C|Deg C|℃|ºC|C|Celsius|degrees C|deg_C|° C|degrees Celsius", "K|kelvin", "degF|°F", "deg|°|degrees"),
    *("bar|Bar|BAR|bar(a)", "barg|bar g|bar(g)", "mbar|hPa|millibar", "kPa|KPa|kpa", "MPa|Mpa", "mPa", "Pa|pascal"),
    *("mV|mv|millivolts", "MV", "V|v|Volt|volts", "µV|μV|uV|microvolt", "kW|KW|kilowatts", "MW", "mW", "A|Amps"),
    *("m/s²|m/s^2|m/s2|m s-2|m/sec^2", "m/s|m s^-1|metres per second", "m³/h|m3/h|m^3/hr|M3/H", "l/min|L/min|lpm"),
    *("l/s", "ml/min|mL/min", "rpm|RPM|1/min", "rad/s|rad/sec", "Nm|N·m|N m|N-m|N.m", "%|percent", "kΩ|kOhm|kohms"),
    *("s|sec|seconds", "ms|msec|milliseconds", "min", "m|meters", "mm|MM", "kg/h", "t/h", "psi", "psig"),
]


def test_spellings_of_one_unit_agree_and_no_others():
    spellings = [(unit, spelling) for unit in UNITS for spelling in unit.split("|")]
    assert [(a, b) for (one, a), (other, b) in combinations(spellings, 2) if same_unit(a, b) != (one == other)] == []


@pytest.fixture
def logs(tmp_path):
    def write(*headers):
        paths = [tmp_path / f"{number}.csv" for number in range(len(headers))]
        for path, header in zip(paths, headers, strict=True):
            path.write_text(f"{header}\n0,1.5,7\n1,2.5,8\n2,3.5,9\n", encoding="utf-8")
        return paths

    return write


@pytest.mark.parametrize("name", ["p", "p (bar)", "2"])
@pytest.mark.parametrize("other", ["time,p (kPa),T", "time,p [barg],T", "time,p,T\ns,kPa,K"])
def test_logs_in_different_units_are_not_pooled(logs, name, other):
    paths = logs("time,p,T", "time,p (bar),T", other)
    with pytest.raises(DataError, match=r"2\.csv has 'p' in (kPa|barg), but .* in bar.*--unit p=bar"):
        read(paths, [name], ["T"])
    assert [[*run.units.values()][:1] for run in read(paths, [name], ["T"], units={"p": "bar"})] == [["bar"]] * 3


def test_one_unit_in_two_spellings_is_pooled(logs):
    assert len(read(logs("time,p,T (degC)", "time,p,T [°C]"), ["p"], ["T (degC)"])) == 2


def test_a_model_s_units(load):
    text = "p (kPa),T (K)\n1,2\n3,4\n"
    with pytest.raises(DataError, match="in kPa, but the model has it in bar"):
        load(text, ["p"], ["T"], model={"units": {"p": "bar", "T": None}})
    with pytest.raises(DataError, match=r"in K, but .* in degC"):
        load(text, ["p"], ["T (degC)"], model={"outputs_optional": True})
    assert load("F (%)\n1\n3\n", ["F (%)"], ["F (l/s)"], model={"outputs_optional": True}).u.tolist() == [1, 3]


def test_the_command_line_declares_a_unit(cli, logs):
    [path] = logs("time,p (kPa),T")
    assert " bar " in cli("inspect", path, "--unit", "p=bar").out
    assert "NAME=UNIT" in cli("inspect", path, "--unit", "bar").err
    assert "no column 'x'" in cli("inspect", path, "--unit", "x=bar").err


def test_a_column_chosen_by_number_keeps_its_name(logs):
    first, swapped, unnamed = read(logs("time,p (bar),T", "time,T,p (bar)", ""), [2], [3])
    assert {(run.inputs, run.outputs) for run in (first, swapped, unnamed)} == {(("p",), ("T",))}
    assert (first.u[0, 0], swapped.u[0, 0], unnamed.u[0, 0]) == (1.5, 7, 1.5)
    assert read(logs("time,a,a"), [2], [3])[0].inputs == ("2",)
