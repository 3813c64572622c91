import pickle
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

import mdf
from mdf.features import FeatureExtractor, feature

START = datetime(2024, 1, 1, tzinfo=UTC)
# In each hour, a participant's screen is on for so many minutes, and an app is opened as it comes on.
HOURS = pl.DataFrame(
    [
        (code, START + timedelta(hours=hour), 1 + (7 * hour + code) % 20)
        for hour in range(8)
        for code in (10, 2, 1)
    ],
    ["participant", "time", "minutes"],
    orient="row",
)
ROWS = HOURS.select("participant", pl.col("time") + timedelta(hours=1))
MINUTES = HOURS["minutes"].to_numpy()


def frames(app="com.whatsapp"):
    on = HOURS.select("participant", "time", state=pl.lit("on"))
    off = HOURS.select("participant", pl.col("time") + pl.duration(minutes="minutes"), state=pl.lit("off"))
    return {"display": pl.concat([on, off]), "app_events": on.select("participant", "time", app=pl.lit(app))}


@feature("display")
def changes():
    return pl.len()


def test_each_row_gets_the_window_before_it_in_order():
    extractor = FeatureExtractor(frames(), "1h", only="screen_minutes,screen_episodes", custom=[changes])
    found = extractor.fit_transform(pl.concat([ROWS, ROWS[:1]]))
    assert list(extractor.get_feature_names_out()) == ["screen_minutes", "screen_episodes", "changes"]
    assert found.tolist() == [[minutes, 1, 2] for minutes in (*MINUTES, MINUTES[0])]
    assert extractor.transform(ROWS.clear()).shape == (0, 3)


def test_later_rows_change_nothing():
    extractor = FeatureExtractor(frames(), "3h").fit(ROWS)
    whole, moment = extractor.transform(ROWS), ROWS["time"][10]
    past = {name: rows.filter(pl.col("time") < moment) for name, rows in frames().items()}
    np.testing.assert_array_equal(extractor.set_params(data=past).transform(ROWS[10]), whole[[10]])


@pytest.mark.filterwarnings("error")
def test_the_columns_stay_whatever_later_data_have():
    extractor = FeatureExtractor(frames(), "1h", apps="com.whatsapp").set_output(transform="polars")
    trained = extractor.fit_transform(ROWS)
    battery = HOURS.select("participant", "time", level=0.5)
    later = {"app_events": frames("com.spotify.music")["app_events"], "battery": battery}
    found = extractor.set_params(data=later).transform(ROWS)
    assert found.schema == trained.schema
    names = "apps_uses", "apps_category_communication_uses", "apps_app_com_whatsapp_uses", "screen_minutes"
    assert trained.select(names).row(0) == (1, 1, 1, MINUTES[0])
    np.testing.assert_array_equal(found.select(names).row(0), (1, 0, 0, np.nan))
    assert extractor.set_params(data={"battery": battery}).transform(ROWS).schema == trained.schema


def test_someone_with_no_data_gets_a_row_but_wrong_codes_are_refused():
    stranger = ROWS[:1].with_columns(participant=99)
    with pytest.warns(UserWarning, match="no data"):
        found = FeatureExtractor(frames(), only="screen_minutes").fit(ROWS).transform(stranger)
    np.testing.assert_array_equal(found, [[np.nan]])
    with pytest.raises(mdf.MdfError, match="same codes"):
        FeatureExtractor(frames()).fit(stranger)


def test_a_study_gives_the_numbers_of_join_features_and_is_not_pickled(simulated):
    rows = simulated.study.table("app_events").select("participant", "time").collect().sample(3, seed=0)
    extractor = clone(FeatureExtractor(simulated.study, "6h")).fit(rows)
    joined = mdf.join_features(simulated.study, rows, "6h")[:, 4:].drop("activity_commonest")
    assert extractor.feature_names_ == joined.columns
    pickled = pickle.dumps(extractor)
    np.testing.assert_array_equal(pickle.loads(pickled).transform(rows), joined.to_numpy())
    assert b"com.whatsapp" not in pickled


def test_pandas_keeps_its_index():
    rows = ROWS.to_pandas().rename(columns={"participant": "who"}).set_index("time")
    extractor = FeatureExtractor(frames(), "1h", only="screen_minutes", columns={"participant": "who"})
    found = extractor.set_output(transform="pandas").fit_transform(rows)
    assert found.index.equals(rows.index)
    assert found.to_dict("list") == {"screen_minutes": MINUTES.tolist()}


@pytest.mark.parametrize("rows", [ROWS, ROWS.to_pandas()], ids=["polars", "pandas"])
def test_a_pipeline_is_cross_validated_tuned_and_pickled(rows):
    extractor = FeatureExtractor(frames(), "1h", only="screen_minutes", custom=[changes])
    pipeline = make_pipeline(extractor, SimpleImputer(), LinearRegression())
    scores = cross_val_score(pipeline, rows, MINUTES, groups=ROWS["participant"], cv=GroupKFold(3))
    assert scores == pytest.approx([1, 1, 1])
    search = GridSearchCV(pipeline, {"featureextractor__window": ["2h", "1h"]}, cv=2).fit(rows, MINUTES)
    assert search.best_params_ == {"featureextractor__window": "1h"}
    assert list(search.best_estimator_[:-1].get_feature_names_out()) == ["screen_minutes", "changes"]
    assert pickle.loads(pickle.dumps(search)).predict(rows) == pytest.approx(MINUTES)


def test_mistakes_are_named():
    with pytest.raises(NotFittedError):
        FeatureExtractor(frames()).transform(ROWS)
    with pytest.raises(TypeError, match="argument X takes a frame"):
        FeatureExtractor(frames()).fit(ROWS.to_numpy())
    with pytest.raises(TypeError, match="argument window takes"):
        FeatureExtractor(frames(), 24)
    with pytest.raises(mdf.MdfError, match="'activity_commonest' is not a number"):
        FeatureExtractor(frames(), only="activity_commonest").fit(ROWS)
