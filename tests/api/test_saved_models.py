"""Saved models load and predict the same, and new ones depend on nothing private."""

import copy
import io
import json
import pickle
import sys
import zipfile

import joblib
import numpy as np
import pytest

from gpudbscan import DBSCAN, HDBSCAN, CentroidDBSCAN, TextClusterer
from gpudbscan._api import saving
from gpudbscan._api.saving import format_1
from tests import saved_models

CASES = saved_models.cases()
LOADERS = {"pickle": pickle.load, "joblib": joblib.load}
ESTIMATORS = DBSCAN, HDBSCAN, CentroidDBSCAN, TextClusterer
PUBLIC = {("gpudbscan", kind.__name__) for kind in ESTIMATORS}

pytestmark = [
    # Version 0.1.0 stored scikit-learn's own estimators, which note their version.
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
    # Some versions of joblib read arrays in a way that newer versions of NumPy deprecate.
    pytest.mark.filterwarnings("ignore::DeprecationWarning:joblib"),
]


def stored(release, name):
    with zipfile.ZipFile(saved_models.FOLDER / f"{release}.zip") as archive:
        return io.BytesIO(archive.read(name))


ANSWERS = {
    path.stem: json.load(stored(path.stem, "answers.json"))
    for path in sorted(saved_models.FOLDER.glob("*.zip"))
}


def assert_as_saved(model, release, name):
    answers, case = dict(ANSWERS[release][name]), CASES[name]
    assert type(model) is type(case.model)
    assert all(hasattr(model, key) for key in answers.pop("attributes") if key[0] != "_")
    assert model.get_params().keys() == case.model.get_params().keys()
    if "recut" in answers:
        assert model.recut(2).labels_.tolist() == answers.pop("recut")
    assert saved_models.answers_of(model, case) == answers


def names_in(file):
    """Return the modules and names that loading a pickle looks up."""
    found = set()

    class Watcher(pickle.Unpickler):
        def find_class(self, module, name):
            found.add((module, name))
            return super().find_class(module, name)

    Watcher(file).load()
    return found


@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize(("release", "name"), [(r, name) for r in ANSWERS for name in ANSWERS[r]])
def test_a_released_model_predicts_the_same(release, name, loader):
    model = LOADERS[loader](stored(release, f"{name}.{loader}"))
    assert_as_saved(model, release, name)
    assert_as_saved(pickle.loads(pickle.dumps(model)), release, name)


def test_a_text_model_of_the_first_format_has_a_table_but_no_levels():
    model = pickle.load(stored("0.1.0", "text.pickle"))
    assert model.topics_["terms"] == model.top_terms_
    assert model.topics_["size"].tolist() == np.bincount(model.labels_).tolist()
    with pytest.raises(ValueError, match="fit it again"):
        model.recut(2)


@pytest.mark.parametrize("dtype", [float, int])
def test_a_model_of_the_first_format_still_rounds_large_integers(dtype):
    start = 1_700_000_000 * 10**9
    model = pickle.load(stored("0.1.0", "euclidean.pickle"))
    model._predictor.points = np.full(model.components_.shape, [start + 100, 0, 0], dtype)
    rows = [[start + 1, 0.001, 0], [start + 1001, 0.001, 0]]
    for loaded in model, pickle.loads(pickle.dumps(model)):
        assert loaded.predict(rows).tolist() == [0, -1]


def test_the_first_format_needs_none_of_its_private_classes():
    old = format_1.CORE_NAMES | format_1.TEXT_NAMES
    saved = ANSWERS["0.1.0"]
    looked_up = set().union(*(names_in(stored("0.1.0", f"{name}.pickle")) for name in saved))
    estimators = {name for _, name in PUBLIC}
    assert {(m, name) for m, name in looked_up if "gpudbscan" in m and name not in estimators} == {
        (module, name) for module, names in old.items() for name in names
    }
    with pytest.MonkeyPatch.context() as patch:
        for module in old:
            patch.setitem(sys.modules, module, None)  # As if it had been removed.
        format_1.provide(old)
        models = {name: pickle.load(stored("0.1.0", f"{name}.pickle")) for name in saved}
    for name, model in models.items():
        assert_as_saved(model, "0.1.0", name)


@pytest.mark.parametrize(
    "name", [name for name in CASES if name not in saved_models.NO_LONGER_FITTED]
)
def test_a_new_pickle_holds_public_names_and_plain_data(name, tmp_path):
    case = copy.deepcopy(CASES[name])
    model = case.model.fit(**case.fit) if case.fit else case.model
    answers = saved_models.answers_of(model, case)
    plain = ("builtins", "numpy", "scipy", *["sklearn"] * ("_own_" in name))
    names = names_in(io.BytesIO(pickle.dumps(model)))
    assert {pair for pair in names if not pair[0].startswith(plain)} <= PUBLIC
    joblib.dump(model, tmp_path / "model")
    for loaded in pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "model", mmap_mode="r"):
        assert vars(loaded).keys() == vars(model).keys()
        assert saved_models.answers_of(loaded, case) == answers


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_newer_format_is_refused(kind):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(saving, "FORMAT", saving.FORMAT + 1)
        saved = pickle.dumps(kind())
    with pytest.raises(ValueError, match=r"by a newer gpudbscan.*upgrade"):
        pickle.loads(saved)


class Annotated(DBSCAN):
    """A user's subclass."""


def test_a_subclass_keeps_its_type_and_attributes():
    model = Annotated(1, min_samples=2).fit([[0.0], [1.0]])
    model._note = "mine"
    loaded = pickle.loads(pickle.dumps(model))
    assert (type(loaded), loaded._note) == (Annotated, "mine")
    assert loaded.predict([[2.0], [3.0]]).tolist() == [0, -1]


def test_nothing_changes_a_fitted_model():
    inverse, X = np.eye(3), CASES["euclidean"].fit["X"]
    model = DBSCAN(0.9, min_samples=4, metric="mahalanobis", metric_params={"VI": inverse}).fit(X)
    saved = pickle.dumps(model)
    assert model.predict([[1e30, 0, 0]]).tolist() == [-1]
    assert pickle.dumps(model) == saved
    inverse *= 100
    assert np.array_equal(copy.copy(model.set_params(eps=9)).predict(X), model.labels_)
