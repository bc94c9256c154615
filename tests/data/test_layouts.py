"""The same small log, laid out as many instruments and people would."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tinysid.errors import DataError

U = [1.5, -2.25, 0.125, 4.0, 1200.5, -0.5]
Y = [20.5, 21.0, 22.75, 21.5, 20.25, 19.0]


def body(line, repeat=1, comma=False):
    signals = enumerate(zip(U * repeat, Y * repeat, strict=True))
    text = "".join(
        line.format(k=k, n=k + 1, t=k / 2, u=u, y=y, m=k // 120, s=k / 2 % 60) + "\n" for k, (u, y) in signals
    )
    return text.replace(".", ",") if comma else text


LVM = (
    "Channels\t2\t\nSamples\t6\t6\nDate\t2024/01/02\t2024/01/02\nTime\t10:00:00\t10:00:00\nY_Unit_Label\tV\tK\n"
    "X0\t0.0\t0.0\nDelta_X\t0.5\t0.5\n***End_of_Header***\t\t\nX_Value\tu\ty\tComment\n"
)
CSV, STAMP = "{t},{u},{y}", "2024-01-02 10:{m:02}:{s:04.1f}"
# name: (text above the data, a line of data, text below it, the sample time)
LAYOUTS = {
    "plain": ("time,u,y\n", CSV, "", 0.5),
    "no time": ("u,y\n", "{u},{y}", "", None),
    "padded": (" Time , U , Y \n", " {t} , {u} , {y} ", "", 0.5),
    "titles": ("Rig 7, run 2\n\nOperator: A, B and C\n\ntime,u,y\n", CSV, "\n\n", 0.5),
    "padded title": ("Step test,,\n,,\ntime,u,y\n", CSV, ",,\n,,\n", 0.5),
    "settings": ("Gain,5\nOffset,0.1\nPoints,6\nu,y\n", "{u},{y}", "", None),
    "many settings": ("".join(f"Key{k},{k}\n" for k in range(300)) + "\ntime,u,y\n", CSV, "", 0.5),
    "text settings": ("Operator,Ann\nSite,North\nu,y\n", "{u},{y}", "", None),
    "numbers in the preamble": ("points,dt,gain\n6,0.5,2\ntime,u,y\n", CSV, "", 0.5),
    "date in the preamble": ("2024-01-02\n10:00:00\ntime,u,y\n", CSV, "", 0.5),
    "units": ("time,u,y\ns,V,°C\n", CSV, "", 0.5),
    "odd units": ("time,u,y\nsec,widgets,furlongs\n", CSV, "", 0.5),
    "units without time": ("u,y\n[kg/h],[furlongs]\n", "{u},{y}", "", None),
    "dashes for units": ("u,y\n-,-\n", "{u},{y}", "", None),
    "units, then blank": ("time,u,y\n,V,K\n\n", CSV, "", 0.5),
    "groups": (",Inputs,Outputs\ntime,u,y\n", CSV, "", 0.5),
    "descriptions": ("time,u,y\n,Heater power,Oven temperature\ns,W,K\n", CSV, "", 0.5),
    "channel rows": ("time,u,y\nGain,1,2\nOffset,0,0\n", CSV, "", 0.5),
    "units in names": ("Time [s],u (V),y [deg C]\n", CSV, "", 0.5),
    "slashed units": ("t / s;u / V;y / °C\n", "{t};{u};{y}", "", 0.5),
    "units in cells": ("time,u,y\n", "{t} s,{u} V,{y}°C", "", 0.5),
    "numpy": ("# made by a script\n# time u y\n", "{t:e} {u:e} {y:e}", "", 0.5),
    "numpy csv": ("# time,u,y\n", CSV, "", 0.5),
    "tight comment": ("#time,u,y\n", CSV, "", 0.5),
    "tight comment, no time": ("#u,y\n", "{u},{y}", "", None),
    "comsol": ("% Model: a.mph\n% Nodes: 6\n% Time (s)     u (V)      y (K)\n", "{t:<10}{u:<12}{y}", "", 0.5),
    "ruled": ("time     u      y\n-----  -----  -----\n", "{t:5} {u:8} {y:8}", "-----  -----  -----\n", 0.5),
    "markdown": ("| time | u | y |\n|---|---|---|\n", "| {t} | {u} | {y} |", "", 0.5),
    "fenced": ("```csv\ntime,u,y\n", CSV, "```\n", 0.5),
    "comma and tab": ("time,\tu,\ty\n", "{t},\t{u},\t{y}", "", 0.5),
    "aligned with tabs": ("time\t\tu\ty\n", "{t}\t{u}\t{y}", "", 0.5),
    "final separator": ("time;u;y;\n", "{t};{u};{y};", "", 0.5),
    "final separator in data": ("time,u,y\n", CSV + ",", "", 0.5),
    "empty columns": (",,time,,u,y\n", ",,{t},,{u},{y}", "", 0.5),
    "sep line": ("sep=;\ntime;u;y\n", "{t};{u};{y}", "", 0.5),
    "quoted": ('"time","u","y"\n', '"{t}","{u}","{y}"', "", 0.5),
    "two-line names": ('"time\n(s)","u\n(V)",y\n', CSV, "", 0.5),
    "pandas index": (",u,y\n", "{k},{u},{y}", "", None),
    "R row names": ('"u" "y"\n', '"{n}" {u} {y}', "", None),
    "text first": ("tag,time,u,y\n", "pump {n} west," + CSV, "", 0.5),
    "status last": ("time,u,y,status\n", CSV + ',"ok, 3 of 4"', "", 0.5),
    "alarm columns": ("No.,Time,u,y,Alarm1\nNo.,Time,V,degC,A1234\n", "{n}," + STAMP + ",{u:+},{y:+},LLLL", "", 0.5),
    "footer": ("time,u,y\n", CSV, "\nEnd of log\nChecksum,77\n", 0.5),
    "summary": ("time,u,y\n", CSV, "Mean,1.0,2.0\nMax,3.0,4.0\n", 0.5),
    "summary table": ("time,u,y\n", CSV, "\nStatistic,u,y\nMean,1.0,2.0\n", 0.5),
    "date and time": ("Date\tTime\tu\ty\n", "31.01.2024\t10:{m:02}:{s:04.1f}\t{u}\t{y}", "", 0.5),
    "spaced stamp": ("timestamp u y\n", STAMP + " {u} {y}", "", 0.5),
    "coarse stamp and elapsed": ("Date,Elapsed (s),u,y\n", "2024-01-02," + CSV, "", 0.5),
    "stated rate": ("# Sample rate: 2 Hz\nu,y\n", "{u},{y}", "", 0.5),
    "stated interval": ("Sampling interval (ms);500\nu;y\n", "{u};{y}", "", 0.5),
    "rigol": ("X,u,y,Start,Increment,\nSequence,Volt,Volt,-6e-3,5e-1\n", "{k},{u},{y},", "", 0.5),
    "names among settings": ("TraceName,u,y\nVUnit,V,A\nSampleRate,2,2\nHUnit,s,s\n", ",{u},{y}", "", 0.5),
    "mostly unknown units": ("#YY MM u y\n#yr mo hr m/s\n", "2024 1 {u} {y}", "", None),
    "lvm": ("LabVIEW Measurement\t\nSeparator\tTab\n***End_of_Header***\t\n\n" + LVM, "\t{u}\t{y}", "", 0.5),
    "lvm with time": (LVM, "{t}\t{u}\t{y}", "", 0.5),
    "narrow toa5": (
        '"TOA5","a","CR6","1","os","p.CR6","2","fast"\n"TIMESTAMP","RECORD","u","y"\n"TS","RN","mV","arb"\n"","","Smp","Avg"\n',
        '"' + STAMP + '",{k},{u},{y}',
        "",
        0.5,
    ),
}


@pytest.mark.parametrize("repeat", [1, 20])
@pytest.mark.parametrize("name", LAYOUTS)
def test_layout(load, name, repeat):
    above, line, below, step = LAYOUTS[name]
    got = load(above + body(line, repeat) + below)
    assert (got.u.tolist(), got.y.tolist(), got.step) == (U * repeat, Y * repeat, step)
    assert bool(got.said) == (name in ("channel rows", "names among settings", "footer", "summary", "summary table")), (
        got.said
    )


@pytest.mark.parametrize("line", ["{t};{u};{y}", "{t}\t{u}\t{y}", "{t} {u} {y}", '"{t}"|"{u}"|"{y}"'])
def test_decimal_comma(load, line):
    got = load(line.format(t="t", u="u", y="y") + "\n" + body(line, comma=True))
    assert (got.u.tolist(), got.y.tolist(), got.step) == (U, Y, 0.5)


def test_one_column_with_a_decimal_comma(load):
    assert load("y\n" + body("{y}", comma=True), inputs=[]).y.tolist() == Y


@pytest.mark.parametrize("above", ["", "A title\n", "Gain,5\n", "Run 4, second try\n\n", "2024-01-02\n"])
def test_columns_go_by_number_without_a_header(load, above):
    got = load(above + body(CSV), [2], [3])
    assert (got.u.tolist(), got.y.tolist(), got.step, got.said) == (U, Y, 0.5, "")


@pytest.mark.parametrize("header", ["x-axis,1,2", "0,1,2"])
def test_channels_named_with_numbers_go_by_name(load, header):
    text = header + "\n" + body(CSV)
    assert load(text, ["1"], ["2"]).u.tolist() == U
    with pytest.raises(DataError, match="no column '3'"):
        load(text, ["1"], ["3"])


@pytest.mark.parametrize("third", ["", "Points"])
def test_settings_beside_the_data(load, third):
    left = [f"Record Length,120,{third}", "Source,CH1,", ",,", "Vertical Units,V,"] + [",,"] * 116
    got = load("".join(f"{a},{b}\n" for a, b in zip(left, body("{t},{y}", 20).splitlines(), strict=True)), [], [5])
    assert (got.y.tolist(), got.step, got.first.units, got.said) == (Y * 20, 0.5, {"5": "V"}, "")
    assert load("u,y\n1,2,,Gain,5\n3,4,,,\n5,6,,,\n").u.tolist() == [1, 3, 5]


def test_units(load):
    assert load("time,u (V),y\n" + body("{t},{u},{y} °C")).first.units == {"u": "V", "y": "°C"}
    assert load(LVM + body("\t{u}\t{y}")).first.units == {"u": "V", "y": "K"}


def test_a_repeated_header_splits_a_log_with_no_time(load):
    got = load(LVM + body("\t{u}\t{y}") + "\n" + LVM + body("\t{u}\t{y}"))
    assert (got.lengths, got.u.tolist()) == ([6, 6], U * 2)
    assert load(("u,y\n" + body("{u},{y}")) * 3).lengths == [6, 6, 6]


@pytest.mark.parametrize("line", ["", "   ", ",,", "# paused", "Logger restarted", "pump off, valve shut", "time,u,y"])
@pytest.mark.parametrize("place", [1, 3, 5])
def test_lines_among_the_data(load, line, place):
    rows = body(CSV).splitlines()
    got = load("\n".join(["time,u,y", *rows[:place], line, *rows[place:]]))
    assert (got.u.tolist(), got.lengths) == (U, [6])


@pytest.mark.parametrize("line", ["# paused", "Logger restarted"])
def test_a_message_is_no_row_where_rows_start_with_words(load, line):
    rows = body("pump,{u},{y}", 2).splitlines()
    assert load("\n".join(["tag,u,y", *rows[:7], line, *rows[7:]])).u.tolist() == U * 2


def test_a_second_table_is_not_read_under_the_first_one_s_names(load):
    text = "time,u,y\n" + body(CSV, 10) + "time,y,u\n" + body("{t},{y},{u}", 2)
    with pytest.raises(DataError, match="--header-row 1 or --header-row 62"):
        load(text)
    assert load(text, header_row=1).u.tolist() == U * 10
    assert load(text, header_row=62).u.tolist() == U * 2


@pytest.mark.parametrize("cell", ["", "#N/A", "Bad", "NaN", "inf", "-", "-999", "gone", "about 3", "1_0"])
@pytest.mark.parametrize("row", [0, 2, 5])
def test_missing_values_keep_their_row(load, cell, row):
    cells = [cell if place == row else u for place, u in enumerate(U)]
    got = load("u,y\n" + "".join(f"{u},{y}\n" for u, y in zip(cells, Y, strict=True)), missing=[-999, "Gone"])
    assert_array_equal(got.u, np.where(np.arange(6) == row, np.nan, U))
    assert got.y.tolist() == Y
    assert (f"on line {row + 2}" in got.said) == (cell in ("about 3", "1_0"))


def test_rows_of_empty_cells_are_missing_samples_where_no_time_shows_their_place(load):
    got = load("u,y\n1,2\n,\n,\n3,4\n,\n")
    assert_array_equal(got.u, [1, np.nan, np.nan, 3])
    assert "2 rows of empty cells" in got.said


def test_outputs_that_stop_early(load):
    for start, ending in (("u,y\n1,2\n3,4\n", "7,\n"), ("u,y\n1,2\n3,4\n", "7\n"), ("y,u\n2,1\n4,3\n", ",7\n")):
        got = load(start + ending * 100)
        assert (len(got.u), got.y[:2].tolist(), np.isnan(got.y[2:]).all()) == (102, [2, 4], True)


@pytest.mark.parametrize("text", ["u,y\n1,2\n3,4\n5,6,7\n8,9\n", "u y\n1 2\n3 4\n5\n8 9\n"])
def test_cells_that_may_have_shifted_are_not_trusted(load, text):
    got = load(text)
    assert_array_equal(got.u, [1, 3, np.nan, 8])
    assert "line 4" in got.said


def test_number_spellings(load):
    assert load('u,y\n"1,234.5",−2\n1.5D+01,３\n').first.u.tolist() == [[1234.5], [15]]
    assert load("u;y\n1.234,5;1\n2 000,25;1.000\n").y.tolist() == [1, 1000]
    assert load("u,y\n(2.5),1\n2.5-,2\n").u.tolist() == [-2.5, -2.5]
    got = load("u,y\nON,1\noff,2\nOn,3\n")
    assert (got.u.tolist(), "read as 1 and 0" in got.said) == ([1, 0, 1], True)


def test_a_comma_that_may_mark_thousands_needs_an_answer(load):
    text = "u\ty\n1,234\t5\n2,500\t6\n"
    with pytest.raises(DataError, match="--decimal"):
        load(text)
    assert load(text, decimal=",").u.tolist() == [1.234, 2.5]
    assert load(text, decimal=".").u.tolist() == [1234, 2500]


@pytest.mark.parametrize("marker", [-999, -9999, -32768, 99999, 9.9e37])
def test_a_logger_s_number_for_no_value_is_missing(load, marker):
    text = "u,y\n" + body("{u},{y}") + f"1,{marker}\n"
    assert_array_equal(load(text).y, [*Y, np.nan])
    assert "--missing none" in load(text).said
    assert load(text, missing="none").y.tolist() == [*Y, marker]


def test_such_a_number_stays_where_it_may_be_true(load):
    for values in ([0, 9999, 0, 9999], [0, 1000, 4000, 9999], [-999, -700, 0, 900]):
        assert load("u,y\n" + "".join(f"1,{value}\n" for value in values)).y.tolist() == values


def test_a_likely_marker_is_pointed_out(load):
    assert "--missing=-9999" in load("u,y\n1,2\n-9999,3\n2,4\n").said


@pytest.mark.parametrize("labels", [["rock", "mine", "None", None], ["01", "1", "1.0", None], ["a b", "2", "x", "x"]])
@pytest.mark.parametrize("line", ["{u},{y}", "{y},{u}"])
def test_labels_stay_as_spelled(load, labels, line):
    rows = [line.format(u=u, y=label or "") for u, label in zip(["u", *U], ["y", *labels], strict=False)]
    got = load("\n".join(rows), static=True, classify=True)
    assert [None if np.isnan(code) else got.first.labels[int(code)] for code in got.y] == labels


def test_overrides(load):
    text = "a:b\nu:y\n9:9\n1:2\n3:4\n"
    assert load(text, separator=":", header_row=2, data_row=4).u.tolist() == [1, 3]
    assert load("7,8\n1,2\n3,4\n", ["7"], ["8"], header_row=1).u.tolist() == [1, 3]
    assert load("u,y\n1,2\n3,4\n", [1], [2], header_row=0).u.tolist() == [1, 3]
    assert load("Ток,y\n1,2\n3,4\n".encode("cp1251"), ["ток"], encoding="cp1251").u.tolist() == [1, 3]


BAD = [
    (b"", "is empty"),
    (b"\n \n", "is empty"),
    (b"\xef\xbb\xbf", "is empty"),
    (b"u,y\n", "no rows of numbers"),
    (b"Dear reader,\nthis is no log.\n", "no rows of numbers"),
    (np.random.default_rng(0).bytes(5000), "binary"),
    (np.arange(500.0).tobytes(), "binary"),
    (b"\x1f\x8b\x08\x00", "compressed"),
    (b"PK\x03\x04 and no more", "truncated"),
    (b"MATLAB 5.0 MAT-file", "truncated"),
    (b"PAR1\x00\x00", "truncated"),
    (b'u,y\n1,2\n"3,4\n5,6\n7,8\n', "line 3 has a quote"),
    (b"u,y\n" + b"1" * 1_100_000, "line 2 is longer"),
    (b"1," * 20_000, "limit is 10,000"),
    (b"u,yy\n1,2\n", "Did you mean 'yy'"),
    (b"u,y,y\n1,2,3\n", "column 2.*column 3"),
    (b"u,y\n1,\n2,\n", "'y' has no values"),
    (b"u,y\n1,cat\n2,dog\n", "--classify"),
    (b"u,y\n1,2 V\n2,5 mV\n3,4 V\n", "holds text"),
    (b"time,u,y\n0,1,5,2\n1,2,5,3\n", "names 3 columns, but the data has 4"),
]


@pytest.mark.parametrize(("content", "message"), BAD, ids=range(len(BAD)))
def test_bad_files_get_one_message(load, content, message):
    with pytest.raises(DataError, match=message):
        load(content)


@pytest.mark.parametrize("ending", ["3.0,1.", "3.", "3.0,1.\0\0\0\0", '3.0,1.5,"2'])
def test_a_half_written_last_line_is_left_out(load, ending):
    got = load("time,u,y\n" + body(CSV) + ending)
    assert (got.u.tolist(), "truncated" in got.said) == (U, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("name", ["T °C", "Größe", "a m/s²", "µ", "€/h", "débit", "ΔP", "温度", "Ток"])
@pytest.mark.parametrize(("repeat", "zeros"), [(1, 0), (20, 0), (500, 4096)])
def test_encodings(load, name, encoding, repeat, zeros):
    name = name.encode(encoding, "replace").decode(encoding)
    got = load((f"{name},y\n" + body("{u},{y}", repeat)).encode(encoding) + bytes(zeros), [name])
    assert got.u.tolist() == U * repeat
