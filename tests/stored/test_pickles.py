"""The pickles that are written now: what they name, their form, and who can carry them."""

import copy
import io
import json
import pickle
import pickletools
import subprocess
import sys
import warnings
from collections import defaultdict

import cloudpickle
import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import margins as mg
from margins import estimators, pickles
from tests.stored.freeze import RELEASES, THREE, X, Y, objects, pickles_of
from tests.support import ROOT

FORMAT = max(int(folder.name) for folder in RELEASES.iterdir())


@pytest.fixture(scope="module")
def written():
    with warnings.catch_warnings(action="ignore", category=mg.MarginsWarning):
        return {name: pickle.dumps(each) for name, (each, _) in objects(FORMAT).items()}


def contents(stored):
    """The names of margins in these pickles, and for each version and tag the fields."""
    names, fields = set(), defaultdict(set)

    class Blank:
        """Stands for anything of margins, so that none of its code runs."""

        own = frozenset()

        def __init__(self, *arguments):
            if len(arguments) > 2 and isinstance(learners := arguments[2], dict):
                self.own = fields[arguments[:2]]
                self.own.update(learners)
                for learner in learners.values():
                    fields[arguments[0], learner].clear()

        def __setstate__(self, state):
            for name, value in state.items():
                columns = getattr(getattr(value, "dtype", None), "names", None) or ()
                self.own |= {name, *(f"{name}.{column}" for column in columns)}

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            if not module.startswith("margins"):
                return super().find_class(module, name)
            names.add((module, name))
            return Blank

    for each in stored.values():
        Reader(io.BytesIO(each)).load()
    return names, dict(fields)


def test_a_pickle_names_nothing_private(written):
    assert contents(written)[0] == {("margins.pickles", "restore")}
    for name, stored in written.items():
        texts = {text for _, text, _ in pickletools.genops(stored) if isinstance(text, str)}
        assert {text for text in texts if text.startswith("margins.")} == {"margins.pickles"}, name


def test_the_tags_and_fields_are_the_frozen_ones(written):
    """Once this format is released, a change needs a new version and an upgrade. See freeze.py."""
    assert contents(written)[1] == contents(pickles_of(FORMAT))[1]


def test_the_frozen_pickles_have_every_tag():
    assert set(contents(pickles_of(FORMAT))[1]) == {(FORMAT, tag) for tag in pickles._BY_TAG}


def test_the_old_names_are_those_in_the_old_pickles():
    table = json.loads((ROOT / "margins/pickles/old_names.json").read_bytes())
    modules = table["stored"] | table["partitioned"]
    listed = {(module, name) for module, names in modules.items() for name in names}
    assert listed == contents(pickles_of(1))[0] | contents(pickles_of(2))[0]


@pytest.mark.parametrize("version", [1, FORMAT])
def test_a_fresh_process_opens_a_model_with_no_heavy_package_and_then_an_estimator(version):
    script = """if True:
        import pickle, sys
        stored = pickle.load(sys.stdin.buffer)
        print(pickle.loads(stored["one_against_one"]).status, "sklearn" in sys.modules)
        print(pickle.loads(stored["SVC"]).solution_.status)
    """
    given = pickle.dumps(pickles_of(version))
    printed = subprocess.check_output([sys.executable, "-c", script], input=given, cwd=ROOT)
    assert printed.split() == [b"optimal", b"False", b"optimal"]


def test_a_newer_format_is_refused():
    class Newer:
        def __reduce__(self):
            return pickles.restore, (FORMAT + 1, "Unheard")

    with pytest.raises(mg.InputError, match=f"version {FORMAT + 1}, which is newer.*Upgrade"):
        pickle.loads(pickle.dumps(Newer()))


def test_joblib_maps_the_support_vectors(tmp_path):
    joblib.dump(fitted := estimators.SVC().fit(X, THREE), tmp_path / "svc")
    opened = joblib.load(tmp_path / "svc", mmap_mode="r")
    assert isinstance(opened.model_.support_vectors, np.memmap)
    assert_array_equal(opened.decision_function(X), fitted.decision_function(X))


@pytest.mark.parametrize("copied", [copy.copy, copy.deepcopy])
def test_a_copy_keeps_its_learner(copied):
    fitted = estimators.classifier(mg.Multiclass, learner=mg.NuMargin).fit(X, THREE)
    again = copied(fitted)
    assert again.learner is mg.NuMargin
    assert_array_equal(again.fit(X, THREE).decision_function(X), fitted.decision_function(X))


def test_cloudpickle_carries_the_users_own_code():
    class Square(mg.Kernel):
        def matrix(self, A, B):
            return (A @ B.T) ** 2

    class Own(estimators.SVC):
        pass

    fitted = Own(kernel=Square() + mg.Custom(lambda A, B: A @ B.T)).fit(X, Y)
    opened = pickle.loads(cloudpickle.dumps(fitted))
    assert type(opened).__name__ == "Own"
    assert_array_equal(opened.decision_function(X), fitted.decision_function(X))
