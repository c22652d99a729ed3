"""Schemas of whole inputs, from inference to prediction."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import make_small_classifier

from deepjury import JuryClassifier, load
from deepjury.preprocessing.columns import Column
from deepjury.preprocessing.inputs import as_data
from deepjury.preprocessing.scaling import NumericEncoding
from deepjury.preprocessing.schema import infer_schema


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "customer_id": rng.integers(10**9, size=300),
            "line": np.arange(300),
            "income": np.where(rng.random(300) < 0.1, np.nan, rng.lognormal(10, 2, 300)),
            "children": pd.array(rng.choice([0, 1, 2, None], 300), "Int64"),
            "country": rng.choice(["NA", "None", "FR", None], 300),
            "grade": pd.Categorical(rng.integers(1, 4, 300)),
            "member": rng.random(300) < 0.5,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=300), "D"),
            "token": [f"k{i}" for i in range(300)],
            "comment": [f"said {i} things" for i in range(300)],
            "planet": "Earth",
        }
    )
    return frame, np.where((frame["country"] == "NA") ^ frame["member"], "yes", "no")


def infer_kind(values, name="x"):
    frame = pd.DataFrame({name: values, "other": np.linspace(0, 1, len(values))})
    return infer_schema(as_data(frame)).columns[0].kind


def test_each_column_gets_its_kind(people):
    columns = infer_schema(people[0]).columns
    assert [column.kind for column in columns] == [
        *("identifier", "identifier", "number", "number", "category", "category", "number", "date"),
        *("identifier", "free text", "constant"),
    ]
    assert columns[4].categories == ("", "FR", "NA", "None")


def test_a_mixed_table_is_learnt_saved_and_matched_by_name(people, tmp_path):
    frame, y = people
    make_small_classifier(epochs=40).fit(frame[:200], y[:200]).save(tmp_path / "model.jury")
    estimator = load(tmp_path / "model.jury")
    assert estimator.score(frame[200:], y[200:]) > 0.9 and list(estimator.feature_names_in_) == list(frame)
    shuffled = frame.iloc[:, ::-1].drop(columns="token").assign(extra=1).rename(columns={"income": " income "})
    for variant in (shuffled, frame.astype("string"), frame.to_numpy()):
        np.testing.assert_allclose(estimator.predict_proba(variant), estimator.predict_proba(frame), atol=1e-6)
    with pytest.raises(ValueError, match="lacks columns that the model needs: 'income'"):
        estimator.predict(frame.drop(columns="income"))


def test_a_row_is_parsed_independently_of_other_rows(people):
    schema = infer_schema(people[0][:200])
    assert np.array_equal(
        schema.parse_rows(people[0][250:251]).numbers, schema.parse_rows(people[0]).numbers[250:251], equal_nan=True
    )


def test_new_categories_missing_values_and_infinities_give_finite_probabilities(people):
    estimator = make_small_classifier().fit(*people)
    edge_case_rows = people[0][:4].assign(
        country="Atlantis", grade=9, member=None, joined=pd.NaT, income=[np.inf, -np.inf, 1e300, 0]
    )
    assert np.isfinite(estimator.predict_proba(edge_case_rows)).all()


def test_a_case_variant_category_is_matched_unless_two_categories_match():
    column = Column("x", "category", ("0", "007", "20", "A", "a", "café", "ab", "AB"))
    spellings = {"0.0": 0, "7": 1, "20.0": 2, "a": 4, "CAFE\u0301": 5, "2": -1, "20.5": -1, "Ab": -1, "": -1}
    assert column.encode_categories(pd.Series(list(spellings))).tolist() == list(spellings.values())
    with pytest.warns(UserWarning, match="'x' has none of its training values"):
        assert (column.encode_categories(pd.Series(["tea"] * 50)) == -1).all()


def test_a_weekday_can_be_learnt_from_a_date():
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=700)})
    weekend = days["day"].dt.day_of_week >= 5
    assert make_small_classifier(epochs=20).fit(days[::2], weekend[::2]).score(days[1::2], weekend[1::2]) > 0.97


def test_numbers_in_text_stay_numbers():
    numbers = [f"{value / 7:.2f}" for value in range(60)]
    assert infer_kind([*numbers, "NA", "?", " ", "n/a"]) == infer_kind([f"${n}" for n in numbers]) == "number"
    assert infer_kind(["TRUE", "false"] * 20) == "number"
    with pytest.raises(ValueError, match="column 'x' holds numbers, but row 60 has '1.2 kg'"):
        infer_kind([*numbers, "1.2 kg"])
    with pytest.raises(ValueError, match="column 'x' holds numbers"):
        infer_kind([*numbers, *["<LOD"] * 200])
    with pytest.warns(UserWarning, match="mixes numbers with text such as '3\\+'"):
        assert infer_kind(["0", "1", "2", "3+"] * 10) == "category"


def test_text_in_a_number_column_is_rejected_at_prediction(people):
    with pytest.raises(ValueError, match="'income' holds numbers, but row 0 has 'lots'"):
        infer_schema(people[0]).parse_rows(people[0].assign(income="lots"))


def test_eight_bit_images_stay_eight_bit_and_any_form_gives_equal_predictions(digits):
    X, y = digits
    estimator = make_small_classifier(epochs=1).fit(X, y)
    assert np.shares_memory(estimator.features_.parse_rows(X).numbers, X)
    flat = pd.DataFrame(X.reshape(-1, 64)).add_prefix("pixel")
    for form in (X.astype(float), X[..., None], flat):
        np.testing.assert_allclose(estimator.predict_proba(form), estimator.predict_proba(X), atol=1e-6)
    named_estimator = make_small_classifier(epochs=1, image_shape=(8, 8)).fit(flat, y)
    np.testing.assert_allclose(named_estimator.predict_proba(flat.iloc[:, ::-1]), estimator.predict_proba(X), atol=1e-4)
    with pytest.raises(ValueError, match=r"shape \(8, 8, 1\); got \(4, 16\)"):
        estimator.predict(X.reshape(-1, 4, 16))


def test_flat_pixels_share_one_scale_and_other_wide_tables_do_not(digits):
    rng = np.random.default_rng(0)
    assert infer_schema(digits[0].reshape(-1, 64)).kind == "pixels"
    for table in (rng.random((200, 80)), rng.integers(2, size=(200, 80)), rng.poisson(np.arange(80) / 9, (200, 80))):
        assert infer_schema(table).kind == "table"


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (scipy.sparse.csr_array((10, 10**6)), "limit is 50,000"),
        (scipy.sparse.csr_array((10**7, 40_000)), "GB"),
        (np.zeros((2, 600, 600), np.uint8), "limit of 512"),
        (np.zeros((2, 3, 32, 32)), "channel axis comes last"),
        (np.full((2, 8, 8), np.nan), "missing or infinite"),
        (pd.DataFrame([[1, 2]], columns=["a", "a "]), "used twice"),
        (pd.DataFrame({"a": [f"k{i}" for i in range(50)]}), "no column can be learnt from"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_input_is_rejected(X, message):
    with pytest.raises(ValueError, match=message):
        infer_schema(as_data(X))


@pytest.mark.parametrize("kind", ["rank", "flag among scores"])
def test_default_model_learns_from_a_column_that_type_inference_could_discard(kind):
    rng = np.random.default_rng(0)
    ranks = rng.permutation(300)
    y = ranks // 150
    scores = rng.integers(101, size=(300, 70)) * (rng.random((300, 70)) > 0.4)
    X = np.column_stack([ranks, rng.normal(size=300)] if kind == "rank" else [scores, y])
    estimator = JuryClassifier(compute_budget="fast", random_state=0).fit(X[:200], y[:200])
    assert estimator.score(X[200:], y[200:]) >= 0.97


def test_numeric_encoding_does_not_depend_on_row_order():
    rng = np.random.default_rng(0)
    column = np.where(np.arange(200_000) % 2, rng.normal(50, 10, 200_000), np.nan)
    encoding = NumericEncoding.fit(column, 1)
    assert encoding == NumericEncoding.fit(rng.permutation(column), 1)
    assert (encoding.mean, encoding.deviation) == pytest.approx((50, 10), rel=0.03)
