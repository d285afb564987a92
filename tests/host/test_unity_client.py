"""What Unity's client needs, on the host loop."""

import select
import socket

from tests.support.commands import Learn, behavior


def test_a_player_gets_its_parameters_after_its_first_reset_and_avoids_the_proxy(tmp_path):
    config = {"behaviors": {"Scripted": behavior(max_steps=100)}, "environment_parameters": {"pay": 2}}
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        variables = {"UNITY_BRIDGE_LOOP": "host", "grpc_proxy": address, "no_proxy": ""}
        run = Learn(
            tmp_path, config, "--env", "mock:Scripted", "--env-args", "--fault", "proxy", env=variables
        ).finish()
        assert not select.select([proxy], [], [], 0)[0]
    lines = (run.folder / "run_logs" / "Player-0.log").read_text("utf-8").splitlines()
    assert [x for x in lines if x.startswith(("Parameter", "Reset"))] == [*["Parameter pay: 2"] * 2, "Reset"]
