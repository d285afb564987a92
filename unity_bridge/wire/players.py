"""Starting, connecting, watching and restarting the Unity players of a run."""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from unity_bridge.common.errors import PlayerError, SceneError
from unity_bridge.experience.reports import Report
from unity_bridge.experience.steps import Actions
from unity_bridge.wire import codec
from unity_bridge.wire.codec import Connection
from unity_bridge.wire.packages import warn_if_it_cannot_load_models
from unity_bridge.wire.ports import free_addresses
from unity_bridge.wire.process import PlayerProcess
from unity_bridge.wire.server import Call, open_servers
from unity_bridge.wire.side_channels import Engine, parameters_in
from unity_bridge.wire.user_channels import Outbox, UserChannels
from unity_bridge.wire.watchdog import Watchdog

log = logging.getLogger(__name__)

EDITOR_PORT = 5004
MAX_MESSAGE_BYTES = 2**30
_WATCH_SECONDS = 0.2
_QUIT_SECONDS = 5.0
_SILENT_SECONDS = 20.0  # After this long without a message, the user gets a hint about why a player may be silent.
_NO_FIRST_DECISION = (
    "No agent has asked for a decision. Add a Decision Requester to each agent, or call RequestDecision(), and set "
    "its Behavior Type to Default."
)
_NO_MORE_DECISIONS = (
    "The scene hangs or is paused, or no agent asks for a decision any more. If agents are disabled or destroyed, "
    "bring them back; if a script calls RequestDecision(), check that it still does."
)


@dataclass(frozen=True)
class LaunchOptions:
    """How to run the players; the fields follow `mlagents-learn`'s flags."""

    build: str | None  # None means the Editor.
    numbers: Sequence[int] = (0,)
    base_port: int = 5005
    seed: int = 0
    num_areas: int = 1
    env_args: list[str] = field(default_factory=list)
    no_graphics: bool = False
    no_graphics_monitor: bool = False
    engine: Engine = field(default_factory=Engine)
    timeout_wait: float = 60  # 0 waits for ever.
    max_lifetime_restarts: int = 10  # For this field and the next, -1 means no limit.
    restarts_rate_limit_n: int = 1
    restarts_rate_limit_period_s: float = 60
    log_folder: Path | None = None
    listen: list[str] | None = None
    env: str | None = None  # This is `--env` in a form that another machine can look up.
    ports: Mapping[int, int] | None = None  # If given, each player's port comes from here and not from `base_port`.

    def deadline(self) -> float:
        """Return the `time.monotonic()` at which a wait for a player that begins now times out."""
        return time.monotonic() + (self.timeout_wait or math.inf)

    def port(self, number: int) -> int:
        """Return the port that the player with this number connects to."""
        if self.ports is not None:
            return self.ports[number]
        return EDITOR_PORT if self.build is None else self.base_port + number

    def is_headless(self, number: int) -> bool:
        """Tell whether the player with this number is started without graphics."""
        return self.no_graphics or (self.no_graphics_monitor and number != 0)

    def require_free_ports(self) -> None:
        """Raise PlayerError if a player's port cannot be listened on."""
        for number in self.numbers:
            free_addresses(self.listen, self.port(number))


class EditorStopped(Exception):
    """Play mode ended and was not begun again: the ordinary end of training in the Editor."""


@dataclass
class _Player:
    """The state of one player, which is kept when its process restarts."""

    number: int
    outbox: Outbox
    process: PlayerProcess | None = None
    connection: Connection | None = None
    running: bool = False  # This is true once the player has been sent its first reset.
    has_reported: bool = False  # This is true once it has sent a step since its latest greeting.
    has_ever_run: bool = False
    call: Call | None = None
    deadline: float = math.inf
    answered_at: float = math.inf
    outgoing: bytes = b""
    first_parameters: bytes = b""  # These are the environment parameters that were sent with its first reset.
    restarts: list[float] = field(default_factory=list)

    @property
    def is_lingering(self) -> bool:
        if self.process is None:
            return self.running
        return self.connection is not None and self.process.exit_code is None


class Players:
    """An EnvPool of Unity players, or of the Editor.

    Creating it starts the players. Each report from `receive()` must be answered with one `send()` or `reset()`.
    """

    def __init__(self, launch: LaunchOptions, parameters: bytes = b"", channels: UserChannels | None = None) -> None:
        self.waited_seconds = 0.0
        self.launch = launch
        self.renders_no_cameras = launch.build is not None and any(map(launch.is_headless, launch.numbers))
        self._parameters, self._channels = parameters, channels or UserChannels()
        self._players = {number: _Player(number, self._channels.new_outbox()) for number in launch.numbers}
        self._servers = open_servers({number: launch.port(number) for number in launch.numbers}, launch.listen)
        self._lost: list[int] = []
        self._next_watch = 0.0
        self._packages: set[str] = set()
        self._silence_hint = _NO_FIRST_DECISION
        self._hints_given: set[str] = set()
        self._watchdog = None if launch.build is None else Watchdog()
        try:
            for player in self._players.values():
                self._start(player)
        except BaseException:
            self.close()
            raise

    @property
    def numbers(self) -> list[int]:
        """The numbers of the players, without those that have used up their restarts."""
        return list(self._players)

    def set_parameters(self, parameters: bytes) -> None:
        """Send these encoded environment parameters to every player, including those that start later."""
        self._parameters = parameters
        for player in self._players.values():
            player.outgoing = parameters

    def receive(self) -> tuple[list[Report], list[int]]:
        """Return the reports that are ready, and the players whose open episodes have been lost.

        This waits only briefly, so both lists may be empty. It also handles handshakes, timeouts and restarts.
        """
        start = time.perf_counter()
        calls = self._servers.receive(_WATCH_SECONDS)
        self.waited_seconds += time.perf_counter() - start
        reports = [report for call in sorted(calls, key=lambda call: call.player) if (report := self._handle(call))]
        if start >= self._next_watch:
            self._next_watch = start + _WATCH_SECONDS
            self._watch()
        lost, self._lost = self._lost, []
        return [report for report in reports if report.player not in lost], lost

    def send(self, number: int, actions: Mapping[str, Actions]) -> None:
        """Answer a player's report with actions for each behaviour that asked for a decision."""
        player = self._players[number]
        assert player.connection is not None
        self._reply(player, player.connection.step(actions, player.outgoing + self._channels.take(player.outbox)))

    def reset(self, number: int) -> None:
        """Answer a player's report by resetting its scene, with the current environment parameters."""
        player = self._players[number]
        assert player.connection is not None
        self._reply(player, player.connection.reset(self._parameters + self._channels.take(player.outbox)))

    def close(self) -> None:
        """Tell each player to quit at its next call, kill those that do not, and close the servers."""
        try:
            for player in self._players.values():
                if player.call is not None:
                    self._tell_to_quit(player)
            deadline = time.monotonic() + _QUIT_SECONDS
            while time.monotonic() < deadline and any(player.is_lingering for player in self._players.values()):
                for call in self._servers.receive(0.02):
                    if caller := self._players.get(call.player):
                        caller.call = call
                        self._tell_to_quit(caller)
        finally:
            for player in self._players.values():
                if player.process is not None:
                    player.process.end(0)
            if self._watchdog is not None:
                self._watchdog.close()
            self._servers.close()

    def _tell_to_quit(self, player: _Player) -> None:
        self._reply(player, codec.CLOSE_MESSAGE)
        player.running = False

    def _start(self, player: _Player) -> None:
        launch, number = self.launch, player.number
        player.deadline = launch.deadline()
        if launch.build is None:
            log.info(
                "Listening on port %d. Start training by pressing the Play button in the Unity Editor.", EDITOR_PORT
            )
            return
        no_graphics = launch.is_headless(number)
        log_file = launch.log_folder / f"Player-{number}.log" if launch.log_folder else None
        player.process = PlayerProcess(launch.build, launch.port(number), no_graphics, log_file, launch.env_args)
        if self._watchdog is not None:
            self._watchdog.watch(player.process.pid)

    def _reply(self, player: _Player, content: bytes) -> None:
        assert player.call is not None
        player.call.reply(content)
        player.call, player.outgoing = None, b""
        player.deadline, player.answered_at = self.launch.deadline(), time.monotonic()

    def _handle(self, call: Call) -> Report | None:
        """Return the report in a player's message, or answer the message here and return None."""
        if len(call.content) > MAX_MESSAGE_BYTES:
            raise SceneError(
                f"Player {call.player} sent a message of {len(call.content) / 2**20:,.0f} MiB, and the limit is "
                f"{MAX_MESSAGE_BYTES / 2**20:,.0f} MiB. Use fewer agents per player, or compress their images."
            )
        player = self._players.get(call.player)
        if player and player.connection and player.has_reported and player.call is None:
            # The call is stored first, so that `close` can answer it if a user's channel raises.
            player.call, player.deadline = call, math.inf
            if report := player.connection.read_packed(call.content):
                return report
            player.call = None
        message = codec.parse(call.content)
        greets = bool(message.unity_output.rl_initialization_output.communication_version)
        if player is None or player.call is not None or (player.connection is None and not greets):
            call.reply(codec.CLOSE_MESSAGE)  # The caller is a process that was given up, or a second one on this port.
            return None
        player.call, player.deadline = call, math.inf
        if message.header.status != codec.OK:
            self._handle_loss(player, "quit")
        elif greets:
            if player.running:  # The Editor began Play mode again without closing the connection.
                self._lost.append(player.number)
            player.connection = Connection(player.number, message, self._channels.deliver)
            player.running = player.has_reported = False
            if (package := player.connection.package_version) not in self._packages:
                self._packages.add(package)
                warn_if_it_cannot_load_models(package)
            self._reply(player, player.connection.welcome(self.launch.seed + player.number, self.launch.num_areas))
        elif player.connection is not None and not player.running:
            log.info(
                "Connected to player %d (com.unity.ml-agents %s).", player.number, player.connection.package_version
            )
            player.running = player.has_ever_run = True
            messages = self._parameters + self._channels.initial + self._channels.take(player.outbox)
            player.first_parameters = parameters_in(messages)
            # The engine's settings are sent only here, because Unity sets the resolution anew whenever they arrive.
            self._reply(player, player.connection.reset(self.launch.engine.encode() + messages))
        elif player.connection is not None:
            report, is_first = player.connection.read(message), not player.has_reported
            player.has_reported, self._silence_hint = True, _NO_MORE_DECISIONS
            if not (is_first and player.first_parameters):
                return report
            # Unity handles the first reset before a script can call RegisterCallback. So these episodes may have
            # begun without the parameters: send them again, and start over.
            messages = player.first_parameters + player.outgoing + self._channels.take(player.outbox)
            self._reply(player, player.connection.reset(messages))
        return None

    def _watch(self) -> None:
        """Find the players that have exited or timed out, and warn of those that have long been silent."""
        now, hint = time.monotonic(), self._silence_hint
        for player in list(self._players.values()):
            who = "The Editor" if player.process is None else f"Player {player.number}"
            if player.process is not None and player.process.exit_code is not None:
                self._handle_loss(player, f"exited with code {player.process.exit_code}")
            elif now > player.deadline:
                verb = "answer" if player.connection else "connect"
                what = f"did not {verb} within {self.launch.timeout_wait:g} s (--timeout-wait)"
                if player.running and hint == _NO_FIRST_DECISION:
                    excerpt = "" if player.process is None else player.process.log_excerpt()
                    raise PlayerError(f"{who} connected, but {what}. {hint}{excerpt}")
                self._handle_loss(player, what, f" {hint}" if player.running else "")
            elif player.running and player.call is None and now > player.answered_at + _SILENT_SECONDS:
                if hint not in self._hints_given:
                    log.warning("%s has been silent for %g s. %s", who, _SILENT_SECONDS, hint)
                self._hints_given.add(hint)

    def _handle_loss(self, player: _Player, what: str, hint: str = "") -> None:
        """Restart a lost player if the limits allow, or else drop it. Raise PlayerError if it was the last."""
        if player.call is not None:
            self._reply(player, codec.CLOSE_MESSAGE)
        was_connected = player.connection is not None
        player.connection, player.running = None, False
        self._lost.append(player.number)
        if player.process is None:
            self._handle_editor_loss(player, what, was_connected, hint)
            return
        player.process.end(_QUIT_SECONDS if what == "quit" else 0)
        message, excerpt = f"Player {player.number} {what}.", hint + player.process.log_excerpt()
        alone = len(self._players) == 1
        if alone and not player.has_ever_run:
            raise PlayerError(
                f"{message} It needs an agent of Behavior Type Default and, with no display, --no-graphics.{excerpt}"
            )
        if self._may_restart(player):
            log.warning("%s Restarting it.%s", message, excerpt)
            player.restarts.append(time.monotonic())
            self._start(player)
            return
        message += " It has used up its restarts (--max-lifetime-restarts, --restarts-rate-limit-n)."
        if alone:
            raise PlayerError(message + excerpt)
        del self._players[player.number]
        log.warning("%s The others go on without it.%s", message, excerpt)

    def _handle_editor_loss(self, player: _Player, what: str, was_connected: bool, hint: str) -> None:
        if was_connected:
            what = "left Play mode" if what == "quit" else what
            log.info("The Editor %s.%s Press Play to go on, or Ctrl+C to finish.", what, hint)
            player.deadline = self.launch.deadline()
        elif player.has_ever_run:
            raise EditorStopped
        else:
            raise PlayerError(
                f"The Editor {what}. Press Play once the trainer is listening, in a scene with an agent whose "
                "Behavior Type is Default. If http_proxy, https_proxy or grpc_proxy is set, Unity uses that proxy even "
                "for localhost: set no_proxy=localhost, and start Unity Hub and the Editor again."
            )

    def _may_restart(self, player: _Player) -> bool:
        launch = self.launch
        recent = sum(time.monotonic() - then < launch.restarts_rate_limit_period_s for then in player.restarts)
        return not (
            0 <= launch.max_lifetime_restarts <= len(player.restarts) or 0 <= launch.restarts_rate_limit_n <= recent
        )
