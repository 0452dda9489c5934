import pytest
from keras.optimizers.schedules import CosineDecay

from sceneadapt.spec.recipe import Recipe
from sceneadapt.spec.schedule import make_schedule


@pytest.mark.parametrize(
    ("recipe", "ends"),
    [
        ({"steps": 100}, [67, 100]),
        ({"steps": 5}, [5]),
        ({"epochs": 2}, [67, 134]),
        ({"epochs": 1, "validate_every": 30}, [30, 60, 67]),
    ],
)
def test_a_run_takes_exactly_the_steps_that_were_asked_for(recipe, ends):
    assert make_schedule(Recipe(**recipe), images=2130).round_ends == ends


def test_one_cycle_is_keras_s_cosine_decay_with_a_warm_up():
    ours = make_schedule(Recipe(steps=200), images=1)
    theirs = CosineDecay(1 / 25, 170, warmup_target=1, warmup_steps=30)
    for step in range(0, 200, 7):
        assert ours.share(step) == pytest.approx(float(theirs(step)), abs=1e-6)
