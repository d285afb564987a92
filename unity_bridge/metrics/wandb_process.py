"""This process is the only code that imports wandb. It reads the run's arguments and then its rows as JSON lines.

With `--settings` it prints W&B's mode and whether it has a key, and connects to nothing.
"""

import base64
import io
import json
import os
import sys
from typing import Any

INIT_SECONDS = 20
# These outrank W&B's environment variables and files.
_ALWAYS = {"console": "off", "silent": True, "init_timeout": INIT_SECONDS, "save_code": False, "disable_code": True}
# Unless told otherwise, W&B records the host's name, the hardware, paths, installed packages and the git commit.
_NOTHING_ABOUT_THE_MACHINE = {
    "host": "",
    "disable_git": True,
    "sagemaker_disable": True,
    "x_disable_machine_info": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}


def _start(wandb: Any, arguments: dict[str, Any]) -> Any:
    settings = _ALWAYS if arguments.pop("describes_machine") else _ALWAYS | _NOTHING_ABOUT_THE_MACHINE
    if arguments["mode"] == "online":
        try:
            run = wandb.init(**arguments, resume="allow", settings=settings)
            print(f"[INFO] W&B run: {run.url}", flush=True)
            return run
        except Exception as error:
            advice = "Logging offline, for `wandb sync`; a resumed run needs `wandb sync --append`."
            print(f"[WARNING] W&B is out of reach ({error}). {advice}", file=sys.stderr)
            wandb.teardown()
            arguments = {**arguments, "mode": "offline"}
    return wandb.init(**arguments, settings=settings)


def _has_key(wandb: Any) -> bool:
    if not hasattr(wandb, "api"):  # W&B has deprecated `api` in favour of this call, which older versions lack.
        return wandb.login(prompt=False, verify=False)
    try:
        return bool(wandb.api.api_key)
    except wandb.errors.AuthenticationError:  # The key is malformed, which `wandb.init` will explain to the user.
        return True


def _print_settings() -> None:
    import wandb

    settings = wandb.setup().settings
    has_key = bool(settings.api_key or settings.identity_token_file) or _has_key(wandb)
    print(json.dumps({"mode": settings.mode, "has_key": has_key}))
    wandb.teardown()


def _show(wandb: Any, run: Any, message: dict[str, Any]) -> None:
    if "model" in message:
        artifact = wandb.Artifact(f"model-{run.id}", "model", message["description"], {"env_step": message["step"]})
        artifact.add_file(message["model"])
        run.log_artifact(artifact)
        return
    if "gif" in message:
        media = wandb.Video(io.BytesIO(base64.b64decode(message["gif"])), format="gif")
    else:
        media = wandb.Table(columns=["level", "message"], data=message["lines"])
    run.log({"env_step": message["step"], message["tag"]: media})


def _serve() -> None:
    import wandb

    lines = sys.stdin.buffer
    run = _start(wandb, json.loads(lines.readline()))
    # W&B's own step drops lower steps and overwrites repeated ones, so the axis is an ordinary column.
    run.define_metric("env_step")
    run.define_metric("*", step_metric="env_step")
    for line in lines:
        if not line.strip() or not line.endswith(b"\n"):
            break
        if isinstance(message := json.loads(line), dict):
            _show(wandb, run, message)
            continue
        step, scalars, histograms = message
        drawn = {tag: wandb.Histogram(np_histogram=pair) for tag, pair in histograms.items()}
        run.log({"env_step": step, **scalars, **drawn})
    run.finish()
    wandb.teardown()


if __name__ == "__main__":
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ.pop("WANDB_PROJECT", None)  # The project comes as an argument, without characters that W&B refuses.
    try:
        _print_settings() if "--settings" in sys.argv else _serve()
    except Exception as failure:
        sys.exit(f"[WARNING] W&B: {type(failure).__name__}: {failure}")
