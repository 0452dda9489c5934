import pytest

from sceneadapt.errors import SettingError
from sceneadapt.spec.inputs import InputSpec
from sceneadapt.spec.plan import choose_size, make_plan, settle_model
from sceneadapt.spec.recipe import make_recipe


def read(tmp_path, text, **settings):
    (tmp_path / "recipe.yaml").write_text(text, encoding="utf-8")
    return make_recipe(tmp_path / "recipe.yaml", **settings)


def test_values_are_read_as_people_type_them(tmp_path):
    recipe = read(
        tmp_path, "\ufeffLearning-Rate: 2e-4\r\nsplit: 8:1:1\nEffort: Quick\naugment: no\nsize:\n"
    )
    assert (recipe.learning_rate, recipe.split) == ((2e-4,), (8, 1, 1))
    assert (recipe.effort, recipe.augment, recipe.size) == ("quick", False, None)


def test_options_win_over_the_file_and_its_paths_count_from_it(tmp_path):
    recipe = read(tmp_path, "seed: 3\nepochs: 7\ngroups: levels.csv", seed=0, epochs=None)
    assert (recipe.seed, recipe.epochs, recipe.groups) == (0, 7, str(tmp_path / "levels.csv"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch: 3", "Unknown key 'epoch'. Did you mean epochs"),
        ("router:\n  colour: red", "Unknown key 'router.colour'"),
        ("epochs: 0", "epochs is '0'"),
        ("learning_rate: nan", "learning_rate is 'nan'"),
        ("epochs: 3\nepochs: 4", "epochs is given again on line 2"),
        ("a: &a [x, x]\nb: &b [*a, *a]\n*b : 1", "the key on line 2 is no name"),
        ("epochs: 100000000", "less than or equal to 10000"),
        ("- epochs", "key: value"),
        ("", "key: value"),
    ],
)
def test_a_mistake_names_its_key(tmp_path, text, message):
    with pytest.raises(SettingError, match=message):
        read(tmp_path, text)


def test_a_saved_recipe_reads_back_the_same(tmp_path):
    recipe = make_plan(settle_model(make_recipe(None), None), "ab", InputSpec(size=160), 500).recipe
    assert read(tmp_path, recipe.to_yaml()) == recipe


@pytest.mark.parametrize(("side", "size"), [(64, 128), (150, 150), (600, 192)])
def test_the_input_size_follows_the_images(side, size):
    assert choose_size(settle_model(make_recipe(None), None), side) == size


def test_a_width_that_loses_the_pretrained_weights_must_be_asked_for():
    with pytest.raises(SettingError, match="pretrained: false"):
        settle_model(make_recipe(None, width=0.5), None)
