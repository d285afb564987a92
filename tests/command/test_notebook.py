"""The Colab notebook, in a real kernel."""

import json
import os
import re
import sysconfig
from unittest import mock

import pytest

from tests.command.test_bridge_runs import SHORT_PLAYOFF
from tests.support.commands import ROOT, behavior, free_ports
from tests.support.optional import HAS_MLAGENTS, from_mlagents
from tests.support.running import api_train

PACE = {"hyperparameters": {"steps_per_update": 3}}


def pushed(folder, monkeypatch):
    """The model card, after ML-Agents' own command has done all but talk to the Hub."""
    command = from_mlagents("mlagents.utils.push_to_hf")
    monkeypatch.setattr(command, "HfApi", hub := mock.Mock())
    monkeypatch.setattr("sys.argv", ["push", "--run-id", "colab", "--local-dir", str(folder), "--repo-id", "me/it"])
    command.main()
    assert hub().upload_folder.call_args.kwargs["folder_path"] == folder
    return (folder / "README.md").read_text("utf-8")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_notebook_balances_the_ball_and_leaves_a_folder_for_the_hub(tmp_path, monkeypatch):
    nbclient, nbformat = map(pytest.importorskip, ("nbclient", "nbformat"))  # Wine has only part of the dev group
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"])
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(ROOT / "notebooks" / "colab.ipynb", 4)
    for cell in notebook.cells:  # a seed and a fixed pace, so that the result does not follow the machine's speed
        cell.source = cell.source.replace(
            "--run-id colab --no", f"--seed 1 --base-port {free_ports()} --run-id colab --no"
        ).replace("    max_steps:", f"    threaded: false\n    overrides: {PACE}\n    max_steps:")
        cell.source = cell.source.replace("behaviors:", f"bridge: {SHORT_PLAYOFF}\nbehaviors:")
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    output = "".join(each.get("text", "") for cell in notebook.cells for each in cell.get("outputs", ()))
    assert "[ERROR]" not in output
    assert float(re.search(r"mean_reward ([\d.]+)", output)[1]) > 90, output
    assert (tmp_path / "colab.zip").is_file()
    if HAS_MLAGENTS:
        assert "**bridge_auto** Agent playing **3DBall**" in pushed(tmp_path / "results" / "colab", monkeypatch)


def test_a_run_on_default_settings_can_be_pushed_too(tmp_path, monkeypatch):
    folder = api_train(tmp_path, {"default_settings": behavior(max_steps=200)}).folder
    assert "**bridge_ppo** Agent playing **Scripted**" in pushed(folder, monkeypatch)
    assert json.loads((folder / "config.json").read_bytes())["behaviors"]["Scripted"]["max_steps"] == 200
