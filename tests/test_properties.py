"""What must hold for any input: of the frame layout, the splits and the manifest reader."""

import csv
import io

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from interp import InterpError
from interp.manifest import read_manifest
from interp.models.layout import Layout
from interp.probes.splits import FOLDS, make_design

seeded = settings(derandomize=True, deadline=None, max_examples=50, database=None)


@st.composite
def framed(draw):
    """Any layout, with some frames of its codes."""
    bands = tuple(draw(st.lists(st.integers(1, 9), min_size=2, max_size=7)))
    frames = draw(st.lists(st.tuples(*(st.integers(0, band - 1) for band in bands)), min_size=1, max_size=6))
    return Layout(draw(st.integers(1, 99)), bands, stop=0), np.array(frames)


@seeded
@given(framed())
def test_codes_survive_the_trip_through_tokens(case):
    layout, codes = case
    tokens = layout.tokens(codes)
    assert all(token in layout.allowed(n % layout.size) for n, token in enumerate(tokens))
    found = layout.frames(tokens)
    assert (found.codes.tolist(), found.invalid) == (codes.tolist(), 0)
    assert found.starts.tolist() == list(range(0, len(tokens), layout.size))


@seeded
@given(framed(), st.data())
def test_a_lost_token_costs_its_own_frame_only(case, data):
    layout, codes = case
    tokens = list(layout.tokens(codes))
    lost = data.draw(st.integers(0, len(tokens) - 1))
    del tokens[lost]
    found = layout.frames(tokens)
    assert (found.codes.tolist(), found.invalid) == (np.delete(codes, lost // layout.size, 0).tolist(), 1)


@seeded
@given(
    st.lists(st.lists(st.integers(1, 4), min_size=1, max_size=3), min_size=3, max_size=12), st.integers(0, 99)
)
def test_folds_hold_out_whole_groups_evenly_in_any_row_order(clip_lengths, seed):
    rows = [
        (f"g{group}", f"g{group}c{clip}")
        for group, lengths in enumerate(clip_lengths)
        for clip, length in enumerate(lengths)
        for _ in range(length)
    ]
    groups, clips = np.array(rows).T
    design = make_design(len(rows), groups, clips, seed=seed)
    assert sorted(np.concatenate(design.fold_rows())) == list(range(len(rows)))
    held_out = [len(set(groups[fold])) for fold in design.fold_rows()]
    assert sum(held_out) == len(clip_lengths)
    assert len(held_out) == min(FOLDS, len(clip_lengths)) and np.ptp(held_out) <= 1
    order = np.random.default_rng(seed).permutation(len(rows))
    shuffled = make_design(len(rows), groups[order], clips[order], seed=seed)
    assert shuffled.folds.tolist() == design.folds[order].tolist()


@seeded
@given(
    rows=st.lists(
        st.tuples(
            st.text("ab 0é,;\t\n\"'’😀", min_size=1).map(str.strip).filter(bool),
            st.sampled_from(["007", "12", "NA", "Zoë"]),
            st.integers(-999, 999).map(lambda hundredths: hundredths / 100),
        ),
        min_size=1,
        max_size=4,
    ),
    delimiter=st.sampled_from(",;\t"),
    decimal=st.sampled_from(".,"),
    newline=st.sampled_from(["\n", "\r\n"]),
    top=st.sampled_from(["", "\ufeff", "\ufeffMy clips, March\n\n"]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
)
def test_a_manifest_is_read_back_however_it_was_saved(
    tmp_path_factory, rows, delimiter, decimal, newline, top, case
):
    content, path = io.StringIO(), tmp_path_factory.getbasetemp() / "saved.csv"
    writer = csv.writer(content, delimiter=delimiter, lineterminator=newline)
    writer.writerow(map(case, ["file_name", "text", "speaker", "level"]))
    writer.writerows(("a\\b.wav", text, who, str(level).replace(".", decimal)) for text, who, level in rows)
    path.write_bytes((top + content.getvalue()).encode())
    table = read_manifest(path)
    assert list(table[["text", "speaker", "level"]].itertuples(index=False, name=None)) == rows
    assert set(table["file"]) == {str(path.parent / "a" / "b.wav")}


@seeded
@given(st.lists(st.sampled_from(["a.wav", "1", "0,5", "é", "\0", *',,;"\n\n\r ']), max_size=12).map("".join))
def test_any_content_gives_rows_with_paths_or_a_message_that_names_the_file(tmp_path_factory, body):
    path = tmp_path_factory.getbasetemp() / "mangled.csv"
    path.write_bytes(f"path,level\n{body}".encode())
    try:
        table = read_manifest(path)
    except InterpError as error:
        assert str(error).startswith(str(path))
    else:
        assert len(table) and table["path"].notna().all()
