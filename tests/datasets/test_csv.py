"""CSV files as spreadsheets and loggers save them."""

import numpy as np
import pytest

from motionpiece.datasets import describe
from motionpiece.datasets.readers import csv_cells
from motionpiece.errors import DatasetError
from tests.datasets.writing import assert_reads, opened, read, warned

CLEAN = "time,episode,x,y\n0.0,0,0.5,-1.25\n0.1,0,1.5,-2.125\n0.0,1,2.5,3.0\n0.1,1,3.5,4.0\n"
EPISODES = [[[0.5, -1.25], [1.5, -2.125]], [[2.5, 3], [3.5, 4]]]
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8", name="a.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n").rstrip(),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "# " + CLEAN.replace(",", "  "),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",\n") + ",,,,\n\n",
        CLEAN.replace("-", "\u2212").replace("0.5", '"5E-1"'),
        f"Arm log,,,\nRate,10,,\n\n{HEADER}\ns,,m,m\n{BODY}# stopped\n",
        CLEAN.replace("time,episode", "Time (s),Episode ID"),
        CLEAN.replace("episode", "demo_id"),
        CLEAN.replace("0.0,1,", f"{HEADER}\n0.0,1,"),
        CLEAN + "0.2,1,4",
    ],
)
def test_forms_of_one_table(saved, text):
    dataset = opened(saved(text))
    assert (dataset.columns, describe(dataset).estimated_fps) == (("x", "y"), 10)
    assert_reads(dataset, EPISODES)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(saved, encoding):
    assert_reads(opened(saved(CLEAN.replace("x,y", "x°,y°"), encoding)), EPISODES)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("1.5", "n/a"), "line 3: column 'x' holds 'n/a'"),
        (CLEAN.replace("1.5", ""), "line 3: column 'x' is empty"),
        (CLEAN.replace("1.5", '"1,500"'), "line 3: column 'x' holds '1,500'.*thousands"),
        (CLEAN.replace("1.5,", "1,5,"), "line 3 has 5 cells, not 4"),
        (CLEAN.replace("1.5,", ""), "line 3 has 3 cells, not 4"),
    ],
)
def test_a_faulty_line_is_named_and_costs_its_episode(saved, text, cause):
    with pytest.raises(DatasetError, match=cause):
        read(opened(saved(text)))
    assert_reads(opened(saved(text), skip_bad=True), EPISODES[1:], [1])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "Total,2,8,3.6\n", "line 6 sums up others"),
        ("x,y\n1,2\nx,y\n3,4\n", "line 3 repeats the header"),
        ("0,1\n1.5,2\n0,1\n3.5,4\n", "line 3 repeats the header"),
        (CLEAN.replace("x,y", "x,x"), "two columns are named 'x'"),
        (CLEAN.replace("episode", "z"), "timestamp goes back in row 2"),
        (CLEAN.replace("time,", ""), "line 1 is too short for rows of 4"),
        ("x\n0,5\n1,5\n", "line 1 is too short for rows of 2"),
        (HEADER, "no rows of numbers"),
    ],
)
def test_what_is_ambiguous_is_refused(saved, text, cause):
    with pytest.raises(DatasetError, match=cause):
        read(opened(saved(text)))


@pytest.mark.parametrize("header", ["", "0,1,2,3\n"])
def test_without_names_a_row_is_the_action(saved, header):
    dataset = opened(saved(header + BODY), columns=("action[2:]",), episode_column="1")
    assert (dataset.columns, dataset.named) == (("action.2", "action.3"), False)
    assert_reads(dataset, EPISODES)


def test_a_first_column_that_may_be_time_is_pointed_out(tmp_path):
    values = np.column_stack([np.arange(20) / 30, np.sin(np.arange(20))])
    np.savetxt(tmp_path / "a.txt", values)
    assert_reads(dataset := opened(tmp_path / "a.txt"), [values])
    assert warned(dataset, "--column 'action[1:]'")


@pytest.mark.parametrize(
    ("header", "chosen", "columns"),
    [
        ("a.pos,b.pos,a_temp,b_temp", (), ("a.pos", "b.pos")),
        ("action[0],action[1],q0,q1", (), ("action[0]", "action[1]")),
        ("Arm.Pos,GRIP.POS,Arm Raw Pos,b_temp", (), ("Arm.Pos", "GRIP.POS")),
        (",reward,j1,j2", (), ("j1", "j2")),
        ("a.pos,b.pos,a_temp,b_temp", ("*_temp", "A.POS"), ("a_temp", "b_temp", "a.pos")),
        ("q0,q1,q2,q3", ("q*[1:3]",), ("q1", "q2")),
    ],
)
def test_which_columns_are_read(saved, header, chosen, columns):
    dataset = opened(saved(f"{header}\n0,1,2,3\n4,5,6,7\n"), columns=chosen)
    places = np.array([header.split(",").index(name) for name in columns])
    assert dataset.columns == columns
    assert_reads(dataset, [[places, places + 4]])


def test_cells_that_hold_lists_and_ids_that_are_text(saved):
    file = saved('episode,action\npick,"[0.5, -1.25]"\npick,[ 1.5  -2.125]\npour,"[2.5,3]"\n')
    assert_reads(opened(file), [EPISODES[0], EPISODES[1][:1]])
    assert opened(file).segments(9)[0].read().episode_names == ("pick", "pour")


def test_logs_are_episodes_and_so_is_each_run_of_steps(saved, tmp_path):
    saved("step,x\n0,1.5\n1,2.5\n2,3.5\n0,4.5\n1,5.5\n", name="first.csv")
    saved("x,step\n6.5,0\n7.5,1\n8.5,2\n", name="second.csv")
    saved("score\n1\n", name="summary.csv")
    episodes = [[[1.5], [2.5], [3.5]], [[4.5], [5.5]], [[6.5], [7.5], [8.5]]]
    assert_reads(opened(tmp_path), episodes, [0, 0, 1])


WAVES = np.sin(np.arange(400)[:, None] / 30 * np.linspace(0.5, 1.5, 4) + 1).round(4)
LINES = [",".join(map(str, row)) for row in WAVES]


@pytest.fixture(params=[1 << 20, 500])
def any_block_size(request, monkeypatch):
    monkeypatch.setattr(csv_cells, "_BLOCK_CHARACTERS", request.param)


def with_notes(notes):
    rows = (f"{line},{notes.get(row, 'ok')}\n" for row, line in enumerate(LINES))
    return "a,b,c,d,note\n" + "".join(rows)


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize("header", ["", "a,b,c,d\n"])
@pytest.mark.parametrize(("word", "rows"), [("None", 120), ("", 390), ("waiting", 300)])
def test_a_column_whose_numbers_start_late_is_not_dropped(saved, header, word, rows):
    late = [f"{line.rpartition(',')[0]},{word}" for line in LINES[:rows]]
    with pytest.raises(DatasetError, match=f"line {1 + bool(header)}: column '[d3]' (is|holds)"):
        read(opened(saved(header + "\n".join(late + LINES[rows:]))))


@pytest.mark.parametrize("header", ["", "a,b,c,d\n"])
@pytest.mark.parametrize("first", ["0.5,,,", "0.5,None,None,None", "None,None,None,None"])
def test_first_rows_that_are_mostly_gaps_are_no_titles(saved, header, first):
    with pytest.raises(DatasetError, match=f"line {1 + bool(header)}: column"):
        read(opened(saved(header + "\n".join([first, *LINES]))))


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize(
    "notes",
    [{250: '"slow'}, {10: '"slow'}, {250: '"slow', 252: 'fast"'}, {250: '5" bolt,"slow'}],
)
def test_an_open_quote_is_refused(saved, notes):
    with pytest.raises(DatasetError, match=f"line {min(notes) + 2} opens a quote before 'slow'"):
        read(opened(saved(with_notes(notes))))


@pytest.mark.usefixtures("any_block_size")
def test_notes_may_hold_anything(saved):
    notes = dict.fromkeys(range(0, 400, 7), '"one, and\n\n# two ""x"""')
    notes |= {1: "x" * 200_000, 2: '5" bolt', 3: ' "a, b"'}
    assert_reads(opened(saved(text := with_notes(notes))), [WAVES])
    with pytest.raises(DatasetError, match=f"line {text.count(chr(10)) + 1}: column 'b' holds 'x'"):
        read(opened(saved(text + "1,x,1,1,ok\n")))


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("1,2,3,4", "action.0 action.1 action.2 action.3"),
        ("left,,right,\nx,y,x,y", "left.x left.y right.x right.y"),
        ("arm,,,grip\nx,y,z,", "arm.x arm.y arm.z grip"),
        ("lift,0,1,2", "lift 0 1 2"),
    ],
)
def test_headers_of_numbers_and_of_merged_cells(saved, header, columns):
    dataset = opened(saved("\n".join([header, *LINES])))
    assert dataset.columns == tuple(columns.split())
    assert_reads(dataset, [WAVES])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0,8415, 1,2312\n0,8515, 1,2412\n", "line 1 holds '0,8415, 1,2312'.*semicolons"),
        ("0,8415,0,1312\n0,8515,-0,2412\n", "line 2 holds .*decimals and cells"),
        ("1,2,3\n7,8,7\n", "line 1 holds '1,2,3', which may be a header or a frame"),
        ("action_0,action_1\n1.5,open\n", "line 2: column 'action_1' holds 'open'"),
        ("a,,c\n1.5,2,3\n", "column 2 holds numbers and has no name"),
    ],
)
def test_what_could_change_the_columns_is_refused(saved, text, cause):
    with pytest.raises(DatasetError, match=cause):
        read(opened(saved(text)))


@pytest.mark.parametrize("mark", ["\u00a0", "\u202f", "\u2019"])
def test_a_column_with_marks_for_thousands_is_not_taken_for_text(saved, mark):
    with pytest.raises(DatasetError, match=r"line 2: column 'y' holds .*thousands"):
        read(opened(saved(f"x;y\n1,5;1{mark}200,5\n2,5;1{mark}201,5\n")))


@pytest.mark.parametrize("name", ["episode", "run"])
def test_long_ids_stay_apart(saved, name):
    ids = [20240101120000000, 20240101120000001]
    file = saved(f"{name},x\n{ids[0]},1.5\n{ids[0]},2.5\n{ids[1]},3.5\n")
    assert_reads(opened(file, episode_column=name), [[[1.5], [2.5]], [[3.5]]], ids)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("x,grip\n1.5,True\n", "'grip' holds only true and false"),
        ("action_x,action_y\n1.5,open\n", "'action_y' holds text"),
        ("action_x,action_y\n1.5,\n", "'action_y' holds no values"),
        ("1.5,open\n", "'1' holds text"),
    ],
)
def test_a_column_that_is_left_out_is_named(saved, text, warning):
    assert_reads(dataset := opened(saved(text)), [[[1.5]]])
    assert warned(dataset, warning)


def test_rounded_numbers_are_not_taken_for_split_ones(saved):
    assert_reads(opened(saved("-0,1,5\n-2,-2,4\n")), [[[0, 1, 5], [-2, -2, 4]]])


def test_a_row_without_a_time_is_a_frame(saved):
    assert_reads(opened(saved(CLEAN.replace("0.1,0,", "n/a,0,"))), EPISODES)
