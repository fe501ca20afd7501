import os

import pytest

import evalplan
from evalplan.errors import InputError, StageRefusedError
from evalplan.runner.engines.base import ModelSpec
from evalplan.runner.placement import check_loadable


def test_weights_saved_over_while_another_model_runs_are_not_loaded(lab):
    study = lab.study()
    # On a disk with a coarse clock, both writes could bear the same time.
    os.utime(study / "weights/1/config.json", (0, 0))

    class Trainer(evalplan.Progress):
        def generating(self, model):
            (study / "weights/1/config.json").write_text('{"accuracy": 1}')

    with pytest.raises(StageRefusedError, match=r"models\.poor: config\.json in .* changed"):
        evalplan.run_pilot(study, progress=Trainer())
    assert [spec.name for spec in lab.loads] == ["good"]


@pytest.mark.usefixtures("lab")
def test_a_folder_is_not_loaded_in_place_of_the_hubs_model(tmp_path, monkeypatch):
    (tmp_path / "org/model").mkdir(parents=True)
    spec = ModelSpec("m", "vllm", "org/model", revision="a" * 40)
    check_loadable(spec)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="in place of the hub's `org/model`"):
        check_loadable(spec)


def test_ray_cannot_keep_models_loaded(lab):
    with pytest.raises(InputError, match="--keep-loaded does not work with --ray"):
        evalplan.run_confirmation(lab.planned(), ray="local", keep_loaded=True)
