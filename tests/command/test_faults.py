"""The ways in which people lose days of training under the stock trainers, each through the real command."""

import json
import re
import signal
import socket
import sys

import psutil
import pytest
import torch
import yaml

from tests.command.test_bridge_runs import PAY_RISES, scripted
from tests.running.test_agents_in_runs import small
from tests.running.test_direct_loop import assert_only_whole_scripted_episodes
from tests.running.test_learner import files
from tests.support import reading, wine
from tests.support.commands import Learn, behavior, free_ports
from tests.support.optional import HAS_MLAGENTS
from tests.support.running import api_train
from unity_bridge import BridgeError
from unity_bridge.cli.main import main
from unity_bridge.networks.optimizer import Adam

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
MOCK = ("--env", "mock:Scripted")


def after(code):
    """The command, in a process that has first run this."""
    ours = "import sys; sys.argv.insert(1, 'train'); from unity_bridge.cli.main import main"
    start = "from mlagents.trainers.learn import main" if HAS_MLAGENTS else ours
    return [sys.executable, "-c", f"{code}\n{start}\nmain()"]


def checkpoint_of(run, name="Scripted"):
    return torch.load(run.folder / name / "checkpoint.pt", weights_only=True)


@posix_only
def test_a_run_survives_being_ended_and_killed_and_no_player_outlives_it(tmp_path):
    config = {**scripted(max_steps=10**7, checkpoint_interval=2000), "environment_parameters": PAY_RISES}
    run = Learn(tmp_path, config, *MOCK).wait_for("Step: 1200.")
    run.process.terminate()
    step = checkpoint_of(run.finish())["step"]
    assert step >= 1200

    # The second player never connects, so nothing tells it that the trainer has gone.
    port = free_ports()
    flags = ("--resume", "--num-envs", 2, "--base-port", port, "--env-args", "--fault", f"absent:{port + 1}")
    run = Learn(tmp_path, config, *MOCK, *flags).wait_for(f"Step: {step // 2000 * 2000 + 3200}.")
    run.process.kill()
    assert "is in lesson 'high'" in run.finish(code=-signal.SIGKILL).output

    (run.folder / "run_logs" / "training_status.json").unlink()
    api_train(tmp_path, config | scripted(max_steps=checkpoint_of(run)["step"] + 1600), resume=True)
    found = reading.scalars(run.folder / "Scripted" / "canonical")
    lessons = reading.values(found["train/lesson/pay"])
    assert lessons == sorted(lessons)
    for curve in (found["train/updates"], reading.scalars(run.folder / "Scripted")["Policy/Learning Rate"]):
        assert reading.steps(curve) == sorted(set(reading.steps(curve)))


@posix_only
def test_no_failed_resume_touches_the_good_files(tmp_path, caplog, monkeypatch):
    """A cut-off checkpoint, other `hidden_units`, a full disk and a divergence; and SAC's temperature and opponents."""
    settings = small("bridge_sac") | {"checkpoint_interval": 400, "self_play": {"save_steps": 200}}

    def config(**changes):
        return {"behaviors": {"Scripted": settings | changes}, "environment_parameters": {"teams": 2}}

    first = api_train(tmp_path, config())
    saved, latest = checkpoint_of(first), first.folder / "Scripted" / "checkpoint.pt"
    latest.write_bytes(latest.read_bytes()[:5000])
    before = files(first.folder)

    def assert_untouched():
        assert files(first.folder) == before
        assert "Scripted" in yaml.safe_load((first.folder / "configuration.yaml").read_bytes())["behaviors"]

    with pytest.raises(BridgeError, match="hidden_units was 16 and is now 32"):
        api_train(tmp_path, config(max_steps=2000, network_settings={"hidden_units": 32, "num_layers": 1}), resume=True)
    assert_untouched()
    full_disk = after("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))")
    error = Learn(tmp_path, config(max_steps=2000), *MOCK, "--resume", command=full_disk).finish(code=1).error
    assert re.search(r"Could not write .*\.pt: .* what was saved before is unchanged", error)
    assert_untouched()
    # Clipped gradients and Adam keep any real run from this, so the optimiser is broken on purpose.
    with monkeypatch.context() as patch, pytest.raises(BridgeError, match="diverged"):
        patch.setattr(Adam, "_descend", lambda self, *_: self.flat.div_(0))
        api_train(tmp_path, config(max_steps=2000), resume=True)
    assert_untouched()

    caplog.clear()
    resumed = checkpoint_of(api_train(tmp_path, config(max_steps=1010), resume=True))  # too few for an update
    assert "Going back to" in caplog.text
    assert (
        resumed["agent"]["temperature.log_alpha"].tolist() == saved["agent"]["temperature.log_alpha"].tolist() != [0, 0]
    )
    pools = [[each["tensors"] for each in one["around"]["self_play"]["pool"]] for one in (saved, resumed)]
    assert len(pools[0]) > 2
    torch.testing.assert_close(pools[1][: len(pools[0])], pools[0], rtol=0, atol=0)


@wine.lists_sockets
@wine.sends_large_messages
@wine.sends_ctrl_break
def test_one_sound_player_is_enough_whatever_it_sends_and_is_called(tmp_path):
    """The second crashes again and again, and the third never connects. `threaded` is on."""
    port, name = free_ports(), "../../team/red"
    faults = [f"{fault}:{port}" for fault in ("nan@20", "huge@40", "nan-reward@61", "large@80")]
    faults += [f"crash@5:{port + 1}", f"absent:{port + 2}"]
    flags = ["--num-envs", 3, "--base-port", port, "--timeout-wait", 8, "--env-args", "--behavior-name", name]
    settings = behavior(max_steps=10**7, threaded=True, network_settings={"normalize": True})
    config = {"behaviors": {name: settings}, "bridge": {"stop": {"minutes": 5}}}
    run = Learn(tmp_path, config, *MOCK, *flags, "--step-ms", 10, *(x for f in faults for x in ("--fault", f)))
    run.wait_for("The others go on without it")
    listening = psutil.Process(run.process.pid).net_connections()
    addresses = {each.laddr.ip.removeprefix("::ffff:") for each in listening if each.status == psutil.CONN_LISTEN}
    run.wait_for("The others go on without it").wait_for("Mean Reward")
    run.process.send_signal(signal.SIGINT if sys.platform != "win32" else signal.CTRL_BREAK_EVENT)
    run.finish()

    assert {"127.0.0.1"} <= addresses <= {"127.0.0.1", "::1"}
    assert re.search(r"Player 1 exited with code 70.*Player-1\.log, ends:(\n.*)+?Fault: crash", run.output)
    assert "Player 2 did not connect within 8 s" in run.output
    assert [run.output.count(f"{source} held NaN") for source in ("[2]", "its reward")] == [1, 1]
    assert "Fault: large" in (run.folder / "run_logs" / "Player-0.log").read_text("utf-8")
    assert {path.name for path in tmp_path.iterdir()} == {"config.yaml", "results"}
    folder = "..%2F..%2Fteam%2Fred"
    assert_only_whole_scripted_episodes(reading.scalars(run.folder / folder / "canonical"))
    assert checkpoint_of(run, folder)["agent"]["actor.normalizer.scales.0.mean"].max() < 1
    main(["check", str(run.folder / f"{folder}.onnx")])


def test_a_port_in_use_does_not_use_up_the_run_id_and_a_hung_player_is_restarted(tmp_path, caplog):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(BridgeError, match=f"Port {port} is in use"):
            api_train(tmp_path, scripted(), base_port=port)
    run = api_train(tmp_path, scripted(), timeout_wait=6, env_args=["--fault", "hang@202"])
    assert "Player 0 did not answer within 6 s" in caplog.text
    assert_only_whole_scripted_episodes(reading.scalars(run.folder / "Scripted" / "canonical"))
    status = json.loads((run.folder / "run_logs" / "training_status.json").read_bytes())
    assert status["Scripted"]["stop_reason"] == "it has reached max_steps"


def test_a_runs_own_configuration_gives_its_weights_again_with_two_players(tmp_path, caplog):
    settings = small("bridge_sac") | {"network_settings": {"normalize": True, "hidden_units": 8}}
    config = {"behaviors": {"Workshop": settings}, "bridge": {"lockstep": True}}
    first = api_train(tmp_path, config, "mock:Workshop", num_envs=2)
    weights, saved = checkpoint_of(first, "Workshop")["agent"], first.folder / "configuration.yaml"
    assert f"Seed {yaml.safe_load(saved.read_bytes())['env_settings']['seed']}." in caplog.text
    again = api_train(tmp_path, saved, None, force=True, env_args=["--step-ms", 3])
    torch.testing.assert_close(checkpoint_of(again, "Workshop")["agent"], weights, rtol=0, atol=0)
