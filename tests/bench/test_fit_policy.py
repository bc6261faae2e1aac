import json
from importlib.resources import files

import numpy as np
from click.testing import CliRunner

from pager_bench import fit_policy
from pager_bench.generated import coding_loop


def test_the_fit_recovers_known_weights():
    random = np.random.default_rng(0)
    features = random.normal(size=(20_000, 2))
    uses = random.poisson(np.exp(-2 + features @ [0.8, -0.5]))
    weights = fit_policy.fit(fit_policy.Sample(features, uses, np.ones(len(uses))), ridge=0)
    assert np.allclose(weights, [-2, 0.8, -0.5], atol=0.05)


def test_the_script_writes_a_model_of_the_shape_that_ships(tmp_path):
    transcript, model = tmp_path / "run.json", tmp_path / "model.json"
    transcript.write_text(json.dumps(coding_loop(0).messages))
    result = CliRunner().invoke(fit_policy.main, [str(transcript), "-o", str(model)])
    assert result.exit_code == 0, result.output
    shipped = json.loads(files("pager.paging").joinpath("reuse.json").read_text())
    fitted = json.loads(model.read_text())
    assert {kind: list(weights) for kind, weights in fitted.items()} == {k: list(w) for k, w in shipped.items()}
    assert all(np.isfinite([*weights.values()]).all() for weights in fitted.values())
