ROWS = "id,t,x,y\n" + "".join(
    f"{name},{t},{10 * t},{y}\n"
    for name, y, times in (("a", 0, range(300)), ("b", 50, range(100, 161)), ("a", 0, [7]))
    for t in times
)


def test_it_reports_interval_neighbours_and_the_busiest_window(write, inspect):
    facts = inspect(write(ROWS))
    assert (facts["points"], facts["dropped"]["duplicate"], facts["interval_s"]) == (362, 1, 1)
    assert facts["busiest"] == {
        "start": 100,
        "duration_s": 60,
        "vehicles": 2,
        "neighbours": {"range_m": 100, "mean": 1, "max": 1, "alone_share": 0},
    }


def test_it_warns_when_vehicles_are_out_of_range(write, inspect):
    assert "nobody to offload to" not in inspect(write(ROWS), as_json=False)
    assert "nobody to offload to" in inspect(write(ROWS), "--range-m", "20", as_json=False)


def test_options_change_what_is_kept_and_not_what_was_read(write, inspect):
    facts = inspect(write(ROWS), "--area=-5,-5,9000,5", "--start", "200")
    assert (facts["vehicles"], facts["kept"]) == (2, {"vehicles": 1, "span_s": 99, "gaps": 0})


def test_it_takes_the_trace_of_a_scenario(write, inspect):
    write(ROWS)
    assert inspect(write('[trace]\npath = "trace.csv"\nend = 50', "a.toml"))["kept"]["span_s"] == 50


def test_a_wrong_key_column_or_path_is_named(write, inspect, tmp_path):
    assert "did you mean 'max_gap_s'" in inspect(write(ROWS), "--set", "max_gap=5")
    assert "unknown column 'when'" in inspect(write(ROWS), "--columns", "time=when")
    assert "gone.csv: no such file" in inspect(tmp_path / "gone.csv")
