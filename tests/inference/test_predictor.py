import itertools
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image

import sceneadapt
from sceneadapt.errors import ImageError
from sceneadapt.policy.chain import run_chain


def test_files_folders_arrays_and_batches_give_the_same_answers(trained, scenes):
    paths = sorted((scenes / "river").iterdir())
    arrays = [cv2.imread(str(path))[..., ::-1] for path in paths]
    expected = trained().predict(scenes / "river")
    assert expected.paths == list(map(str, paths))
    for given in (
        paths,
        iter(paths),
        np.array(list(map(str, paths))),
        arrays,
        np.stack(arrays),
        map(Image.open, paths),
        [path.read_bytes() for path in paths],
    ):
        assert (trained().predict(given).probabilities == expected.probabilities).all()
    assert trained().predict(arrays[3]).labels == expected.labels[3:4]
    assert trained().predict([]).probabilities.shape == (0, 6)


def test_an_image_runs_only_as_far_as_its_exit(trained, scenes):
    seen = dict.fromkeys(trained().spec.exit_names, 0)

    def counting(name):
        def run(known):
            seen[name] += len(known["pixels"])
            return trained().segments[name](known)

        return run

    pixels = np.stack([cv2.imread(str(path))[..., ::-1] for path in scenes.glob("*/*")])
    exits = run_chain(trained().policy, {name: counting(name) for name in seen}, pixels).exits
    assert list(seen.values()) == [(exits >= index).sum() for index in range(3)]
    assert seen["low"] > seen["high"] > 0


def test_the_budget_moves_without_retraining(trained, scenes):
    early = [
        np.mean(trained().predict(scenes, max_accuracy_drop=points).exit_indices < 2)
        for points in (0.5, 2, 50)
    ]
    assert (
        early[0] == 0 < early[1] <= early[2] <= 1
    )  # 72 validation images cannot bound half a point.
    assert set(trained().predict(scenes, early_exit=False).exits) == {"high"}


def test_a_bad_file_is_named_and_loses_no_other_answer(trained, scenes, tmp_path):
    (tmp_path / "bad.jpg").write_text("no image")
    good = sorted((scenes / "water").iterdir())[:4]
    with pytest.raises(ImageError, match=r"bad\.jpg") as raised:
        trained().predict([*good[:3], tmp_path / "bad.jpg", good[3]])
    labels = trained().predict(good).labels
    assert raised.value.results.labels == [*labels[:3], "", labels[3]]
    assert list(trained().predict([*good, tmp_path / "bad.jpg"], skip_bad=True).failures) == [4]


def test_threads_get_the_answers_of_one_thread(trained, scenes):
    folders = sorted(scenes.iterdir()) * 3
    with ThreadPoolExecutor(6) as pool:
        for folder, found in zip(folders, pool.map(trained().predict, folders), strict=True):
            assert (found.probabilities == trained().predict(folder).probabilities).all()


def test_threads_can_load_models_at_once(run):
    # In a process of its own, since the fault that this guards against is a crash.
    script = (
        "import sys, sceneadapt; from concurrent.futures import ThreadPoolExecutor\n"
        "print(len(list(ThreadPoolExecutor(4).map(sceneadapt.load, sys.argv[1:] * 80))))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, run], text=True) == "80\n"


def test_a_generator_that_refills_its_buffer_is_read_as_it_is_consumed(trained, scenes):
    arrays = [cv2.imread(str(path))[..., ::-1] for path in sorted(scenes.glob("*/*"))[::6]]

    def frames():
        buffer = np.empty_like(arrays[0])
        for buffer[:] in itertools.cycle(arrays):
            yield buffer

    assert next(trained().stream(frames())).labels[:60] == trained().predict(arrays).labels


def test_a_missing_path_loses_no_other(trained, scenes):
    found = trained().predict(["nowhere.png", scenes / "water/water_0000.png"], skip_bad=True)
    assert (found.statuses, found.labels) == (["unreadable", "ok"], ["", "water"])


@pytest.mark.parametrize("options", [{}, {"bands": (1, 2, 3)}])
def test_a_bands_first_array_is_told_to_transpose(trained, options):
    with pytest.raises(ImageError, match="moveaxis"):
        trained().predict(np.ones((2, 3, 32, 32), np.uint8), **options)


def test_wrong_types_raise_the_library_s_own_error(trained, scenes, tmp_path):
    for call in (
        lambda: sceneadapt.load(None),
        lambda: sceneadapt.predict(5, scenes),
        lambda: trained().predict({"a": 1}),
        lambda: trained().predict(scenes, max_accuracy_drop="much"),
        lambda: trained().predict(scenes, band=1),
        lambda: sceneadapt.evaluate(trained(), scenes, split=1),
        lambda: sceneadapt.export(trained(), None),
        lambda: sceneadapt.map_scene(trained(), np.ones((9, 9, 3)), tmp_path / "map.tif"),
    ):
        with pytest.raises(sceneadapt.SceneAdaptError):
            call()


def test_a_classifier_pickles_with_its_budget(trained, scenes):
    again = pickle.loads(pickle.dumps(sceneadapt.load(trained().path, early_exit=False)))
    expected = trained().predict(scenes / "town", early_exit=False)
    assert (again.predict(scenes / "town").probabilities == expected.probabilities).all()


FORK = """
import gc, multiprocessing, sys, sceneadapt
run, folder = sys.argv[1:]
classifier, freed = sceneadapt.load(run), sceneadapt.load(run)
expected = freed.predict(folder).labels + classifier.predict(folder).labels
del freed; gc.collect()

def work(_):
    return classifier.predict(folder).labels + sceneadapt.load(run).predict(folder).labels

with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map_async(work, range(4)).get(60) == [expected] * 4
"""


def test_a_classifier_works_in_a_forked_child(run, scenes):
    subprocess.run([sys.executable, "-c", FORK, run, scenes / "town"], check=True, timeout=90)


def test_predictions_index_iterate_and_give_their_top_classes(trained, scenes, command, run):
    found = trained().predict([scenes / "town", np.zeros((32, 32, 3), np.uint8)])
    assert [one.label for one in found] == found.labels
    assert (found[3].path, found[-1].status, found[-1].confidence) == (
        found.paths[3],
        "empty",
        None,
    )
    assert found[2:4].paths == found[[2, 3]].paths == found.paths[2:4]
    (first, second), *_, none = found.top(2)
    assert [first[1], second[1]] == pytest.approx(np.sort(found.probabilities[0])[:-3:-1], abs=1e-6)
    assert (first[0], none) == (found.nearest[0], [])
    frame = found.to_pandas(top=2)
    assert (frame.shape, frame["nearest_2"][0]) == ((61, 9), second[0])
    printed = command("predict", run, found.paths[0], "--top", 2).stdout.splitlines()
    assert (printed[0], printed[1].split(",")[7]) == (",".join(frame.columns), second[0])
