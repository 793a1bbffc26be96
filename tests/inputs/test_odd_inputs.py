"""Arrays and columns at the edges of their types."""

from datetime import datetime, timedelta
from decimal import Decimal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
from column_types import cells_of, frame_with, makers
from scipy import sparse
from support import blobs, with_gaps

from latentia import HMM, LDA, GaussianMixture, Imputer, InputError, Mixture, plots
from latentia.inputs.chunk import Chunk
from latentia.inputs.completion import completed
from latentia.inputs.sequences import sort_keys
from latentia.report import pictures_for

pytestmark = pytest.mark.filterwarnings("ignore::latentia.FitWarning")

X = blobs()[0][::5]
QUICK = {"n_init": 1, "random_state": 0}
GRADES = ["low", "mid", "high"]


def same_fit(given, plain, estimator=Mixture):
    found, expected = (estimator(3, **QUICK).fit(rows).score(rows) for rows in (given, plain))
    return found == pytest.approx(expected)


@pytest.mark.parametrize("estimator", [GaussianMixture, Mixture, HMM])
def test_an_xarray_fits_as_its_values_do(estimator):
    assert same_fit(xr.DataArray(X, dims=["row", "column"]), X, estimator)


def test_an_xarray_is_imputed_counted_and_plotted():
    gapped, counts = with_gaps(X, 0.1), np.abs(X).round()
    imputer = Imputer(3, n_replicates=0, **QUICK).fit(xr.DataArray(gapped))
    assert (imputer.transform(xr.DataArray(gapped)) == imputer.transform(gapped)).all()
    assert (
        LDA(2, **QUICK).fit(xr.DataArray(counts)).components_ == LDA(2, **QUICK).fit(counts).components_
    ).all()
    assert len(pictures_for(imputer, xr.DataArray(gapped))) == len(pictures_for(imputer, gapped))


def test_an_xarray_over_dask_stays_lazy():
    lazy = xr.DataArray(X).chunk(50)
    model = GaussianMixture(3, **QUICK).fit(lazy)
    assert isinstance(model.predict(lazy), da.Array)
    assert (model.predict(lazy).compute() == model.predict(X)).all()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (xr.Dataset({"a": ("row", X[:, 0])}), "to_dataframe"),
        (xr.DataArray(X[:, 0]), "Reshape your data"),
        (xr.DataArray(X[:, 0]).chunk(50), "Reshape your data"),
        (X.astype(int).astype("datetime64[ns]"), "holds dates"),
        (sparse.csr_array(X + 1j), "Complex"),
        (np.ma.masked_array(X + 1j, X > 6), "complex numbers"),
    ],
)
def test_other_arrays_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        GaussianMixture(2).fit(given)


@pytest.mark.parametrize("dtype", [np.float16, np.longdouble, ">f8", ">i2"])
def test_an_array_of_any_numbers_fits(dtype):
    given = (10 * X).astype(dtype)
    assert same_fit(given, given.astype(float))
    assert same_fit(pd.DataFrame(given), given.astype(float))


def test_an_array_of_durations_is_in_seconds():
    assert same_fit((1000 * X).astype(int).astype("timedelta64[ms]"), (1000 * X).astype(int) / 1000)


def test_the_objects_of_a_mixed_frame_fit_as_the_frame_does():
    frame = pd.DataFrame(with_gaps(X, 0.1), columns=["a", "b"]).convert_dtypes()
    frame["when"] = [datetime(2020, 1, 1) + timedelta(row) for row in range(len(X))]
    frame["wait"] = pd.to_timedelta(X.prod(axis=1).round(3), "s")
    assert same_fit(frame.to_numpy(), frame)


@pytest.mark.parametrize(
    "name", [name for name in makers("numbers", "levels", "dates", "nothing") if name.startswith("arrow")]
)
def test_a_parquet_file_fits_as_its_table_does(name, tmp_path):
    column = makers("numbers", "levels", "dates", "nothing")[name]([row % 9 for row in range(len(X))])
    table = frame_with(column, a=X[:, 0], b=X[:, 1])
    try:
        pq.write_table(table, path := tmp_path / "t.parquet", row_group_size=50)
    except pa.ArrowNotImplementedError:
        pytest.skip("Parquet has no such type")
    found, expected = (Mixture(3, **QUICK).fit(given) for given in (path, pq.read_table(path)))
    assert (found.families_, found.left_out_) == (expected.families_, expected.left_out_)


def test_categories_that_a_partition_lacks_do_not_split_a_sequence():
    frame = pd.DataFrame({"x": X[:, 0], "who": pd.Categorical(np.repeat(GRADES, 40))})
    found, expected = (HMM(2, id="who", **QUICK).fit(given) for given in (dd.from_pandas(frame, 3), frame))
    assert found.score(frame) == pytest.approx(expected.score(frame), rel=0.01)


LONG = [10**30 + row // 40 for row in range(len(X))]


@pytest.mark.parametrize(
    "column",
    [pd.Series(LONG), pl.Series(LONG, dtype=pl.Int128), pa.array(map(Decimal, LONG), pa.decimal128(38, 0))],
    ids=["pandas", "polars", "arrow"],
)
def test_long_identifiers_stay_apart(column):
    assert len(set(sort_keys(Chunk.of(frame_with(column)), "c", "id"))) == 3


def graded(*parts):
    return pa.chunked_array(
        pa.DictionaryArray.from_arrays(pa.array(codes, pa.int8()), levels, ordered=True)
        for codes, levels in parts
    )


def test_parts_with_dictionaries_of_their_own_keep_the_declared_order():
    column = graded(([1, 0], ["low", "high"]), ([1], GRADES))
    assert sort_keys(Chunk.of(frame_with(column)), "c", "time").tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    "column",
    [
        graded(([0, 1], ["low", "high"]), ([0, 1], ["low", "mid"])),
        graded(([0, 1], ["low", "high"]), ([0, 1], ["high", "low"])),
        pa.array(GRADES).dictionary_encode(),
        pl.Series(GRADES, dtype=pl.Categorical),
        pd.Series(GRADES, dtype="category"),
    ],
)
def test_categories_without_one_order_cannot_give_the_time(column):
    with pytest.raises(InputError, match="cannot order the rows"):
        sort_keys(Chunk.of(frame_with(column)), "c", "time")


def test_a_declared_order_beats_the_numbers_that_levels_spell():
    column = pl.Series(["1", "12", "11"], dtype=pl.Enum(["11", "12", "1"]))
    assert sort_keys(Chunk.of(frame_with(column)), "c", "time").tolist() == [2, 1, 0]


def test_ordered_times_label_the_axis():
    steps = [f"step {row}" for row in range(len(X))]
    frame = pl.DataFrame({"x": X[:, 0], "t": pl.Series(steps, dtype=pl.Enum(steps))}).reverse()
    ax = plots.regimes(HMM(2, time="t", **QUICK).fit(frame), frame)
    assert ax.get_xticklabels()[0].get_text() == "step 0"


def with_fill(column, value):
    """Column "c" with its last cell filled."""
    fill = np.array([len(column) - 1]), np.array([value], float if isinstance(value, float) else object)
    return cells_of(completed(Chunk.of(frame_with(column)), {0: fill}))


@pytest.mark.parametrize(
    ("column", "value", "expected"),
    [
        (pd.Series([1, None], dtype="Int8"), 300.0, 127),
        (pd.Series([1, None], dtype="Int64"), 1e30, 2**63 - 1024),
        (pd.Series([1, None], dtype="UInt8"), -3.0, 0),
        (pd.Series([2**62 + 1, None], dtype="Int64"), 2.6, 3),
        (pd.Series([1, None], dtype="float16"), 1e6, 65504),
        (pd.Series([True, None], dtype="boolean"), False, False),
        (pd.Series([True, None], dtype=object), False, False),
        (pd.Series([Decimal("1.50"), None]), 123.456, Decimal("123.46")),
        (pd.Series([1, "many", None]), 1, 1),
        (pl.Series([1, None], dtype=pl.UInt8), 300.0, 255),
        (pl.Series([10**30, None], dtype=pl.Int128), 2.6, 3),
        (pl.Series([None], dtype=pl.Int128), 2.6, 3),
        (pl.Series([True, None]), False, False),
        (pl.Series([1.0, float("nan")]), 2.5, 2.5),
        (pa.array([Decimal("1.50"), None], pa.decimal128(3, 2)), 12.0, Decimal("9.99")),
        (pa.array([1, None], pa.duration("s")), 1.6, timedelta(seconds=2)),
    ],
)
def test_a_fill_is_the_nearest_value_of_the_type(column, value, expected):
    before, kind = cells_of(frame_with(column))
    assert with_fill(column, value) == ([*before[:-1], expected], kind)


@pytest.mark.parametrize("value", ["low", 2.5])
@pytest.mark.parametrize(
    "column", [pd.Series([np.nan]), pd.Series([None]), pl.Series([None]), pl.Series([np.nan]), pa.nulls(1)]
)
def test_a_column_of_only_blanks_takes_any_fill(column, value):
    assert with_fill(column, value)[0] == [value]


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(pd.Categorical(["low", None], GRADES, ordered=True)),
        pl.Series(["low", None], dtype=pl.Enum(GRADES)),
        graded(([0, None], GRADES)),
    ],
)
def test_a_fill_has_no_place_in_an_order_that_lacks_it(column):
    with pytest.raises(InputError, match="'top' is not among its ordered categories"):
        with_fill(column, "top")


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow", "pandas, arrow"])
def test_a_table_of_every_type_is_summarised_and_pictured(library):
    rng, columns = np.random.default_rng(0), {}
    for kind, most in {"numbers": 300, "levels": 3, "dates": 300, "nothing": 300}.items():
        for name, make in makers(kind).items():
            if name.startswith(f"{library} "):
                columns[f"{kind} {name}"] = make([None, *rng.integers(most, size=199).tolist()])
    frame = {"polars": pl.DataFrame, "arrow": pa.table}.get(library, pd.DataFrame)(columns)
    imputer = Imputer(2, covariance_type="diag", n_replicates=2, **QUICK).fit(frame)
    assert list(imputer.left_out_) == [name for name in columns if name.startswith(("dates", "nothing"))]
    assert all(name in imputer.families_ or name in imputer.left_out_ for name in columns)
    assert "left out" in str(imputer.summary())
    assert [len(table) for table in (*imputer.draw(frame, 1), *imputer.intervals(frame))] == [200] * 3
    for model in (imputer, imputer, HMM(2, covariance_type="diag", **QUICK).fit(frame)):
        assert len(pictures_for(model, frame)) >= 3
