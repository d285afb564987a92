import re

import pytest
import yaml

from tests.support.commands import ROOT
from tests.support.running import read_config
from unity_bridge.cli.main import main
from unity_bridge.common.errors import ConfigError
from unity_bridge.config.document import MAX_BYTES, read_text

BASE = """\
behaviors:
  Ball:  # café
    trainer_type: bridge_ppo
    hyperparameters:
      batch_size: 100
      buffer_size: 1000
    network_settings:
      normalize: false
      hidden_units: 64
    max_steps: 3000
"""


def mistake(text):
    with pytest.raises(ConfigError) as raised:
        read_config(text)
    return str(raised.value)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("3000", "3e3"),
        ("3000", "3_000"),
        ("3000", "03000"),
        ("3000", '"3000"'),
        ("false", '"False"'),
        ("false", "off"),
        ("bridge_ppo", "Bridge-PPO"),
    ],
)
def test_other_spellings_mean_the_same(old, new):
    assert read_config(BASE.replace(old, new)) == read_config(BASE)


@pytest.mark.parametrize(
    ("mark", "encoding"), [("", "utf-8"), ("", "cp1252"), *(("\ufeff", f"utf-{x}") for x in ("8", "16-le", "16-be"))]
)
def test_other_ways_of_saving_mean_the_same(tmp_path, mark, encoding):
    text = BASE.replace("Ball", "Bär€")
    (tmp_path / "c.yaml").write_bytes(
        (mark + text).replace("\n", "\r\n").replace("    max", "\xa0\xa0\xa0\xa0max").encode(encoding)
    )
    assert read_config(read_text(tmp_path / "c.yaml")) == read_config(text)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            "hidden_units",
            "hiden_units",
            r":9: unknown key 'hiden_units' under network_settings\. Did you mean 'hidden_units'",
        ),
        ("3000", "3,000", r":10: max_steps .* such as 3000"),
        ("3000", "3.000", r":10: max_steps .* 3000 or 3"),
        ("3000", "", r":10: max_steps .* empty"),
        ("3000", ".nan", r":10: max_steps must be a number"),
        ("false", "flase", r":8: normalize must be true or false"),
        (": 64", ": 0", r":9: hidden_units must be at least 1"),
        (": 64", ": 6.5", r":9: hidden_units must be a whole number"),
        (": 100\n", ": 5000\n", r":5: batch_size \(5000\) is larger than buffer_size \(1000\)"),
        ("buffer_size", "batch_size", r":6: 'batch_size' is set twice, on lines 5 and 6"),
        ("      hidden", "    hidden", r":9: .* belongs under network_settings"),
        ("bridge_ppo", "bridge_pppo", r":3: .* Did you mean 'bridge_ppo'"),
        ("bridge_ppo", "a2c", r":3: .* Did you mean 'bridge_a2c'"),
        ("bridge_ppo", "PPO", r":3: .* Did you mean 'ppo'"),
        ("bridge_ppo", "Sac", r":3: .* Did you mean 'sac'"),
        ("bridge_ppo", "POCA", r":3: .* Did you mean 'poca'"),
        ("bridge_ppo", "DQN", r":3: .* Did you mean 'bridge_dqn'"),
        ("    max_steps", "\tmax_steps", r":10: .* tab"),
        ("    max_steps: 3000", "    max_steps:3000\n    threaded: no", r":10: .* each colon"),
        ("    max_steps", "<<<<<<< HEAD\n    max_steps", r":10: a merge conflict"),
        ("max_steps: 3000", "self_play: {window: 0}", r":10: window must be at least 1"),
        ("max_steps: 3000", "reward_signals: {gail: {}}", r":10: gail needs the key 'demo_path'"),
        ("bridge_ppo", "bridge_gail", r":3: bridge_gail needs reward_signals: .gail"),
        ("hidden_units: 64", "memory: {memory_size: 7}", r":9: memory_size must be even"),
        ("hidden_units: 64", "vis_encode_type: cnn", r":9: vis_encode_type must be one of simple, nature_cnn"),
        ("behaviors", "behaviours", r":1: unknown section 'behaviours'\. Did you mean 'behaviors'"),
        ("behaviors:", "bridge: {wandb: {projekt: x}}\nbehaviors:", r":1: .* Did you mean 'project'"),
        ("3000", "!!python/object/apply:os.getcwd []", r":10: max_steps must be a single value"),
    ],
)
def test_a_mistake_is_named_with_its_line(old, new, expected):
    assert re.match(r"test\.yaml" + expected, mistake(BASE.replace(old, new)))


def test_pasted_spaces_are_cleaned_up_but_not_within_quotes(tmp_path):
    name = "敵\u3000A\u200b\xa0B"
    text = BASE.replace("  Ball:", f"\xa0\u200b\xa0'{name}':").replace(" 3000", f'\u30003000\n    init_path: "{name}"')
    (tmp_path / "c.yaml").write_text(text, "utf-8")
    settings = read_config(read_text(tmp_path / "c.yaml")).ours[name]
    assert (settings.init_path, settings.max_steps) == (name, 3000)


def test_all_mistakes_come_together_in_the_order_of_the_file():
    text = BASE.replace("3000", "lots").replace("batch_size", "batchsize").replace("false", "maybe")
    assert re.findall(r"yaml:(\d+)", mistake(text)) == ["5", "8", "10"]


def test_defaults_reach_each_behaviour_but_hyperparameters_keep_to_their_trainer():
    config = read_config("""
default_settings: {trainer_type: sac, hyperparameters: {tau: 0.1}, network_settings: {hidden_units: 7}}
behaviors:
  007: {trainer_type: bridge_ppo, network_settings: {num_layers: 3}}
  On:
""")
    network = config.settings_for("007").network_settings
    assert (network.hidden_units, network.num_layers) == (7, 3)
    assert config.stock["On"]["hyperparameters"] == {"tau": 0.1}


def test_a_misspelt_behaviour_shows_both_names():
    with pytest.raises(ConfigError, match=r"named 'Balls'.*only for 'Ball'\. Did you mean 'Balls'"):
        read_config(BASE).settings_for("Balls")


def test_huge_and_self_repeating_files_are_refused(tmp_path):
    bomb = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}, *a{i - 1}]\n" for i in range(1, 30))
    assert "aliases" in mistake(bomb)
    assert "aliases" in mistake("a: &a [*a]")
    assert "nested" in mistake("[" * 2000)
    (tmp_path / "big.yaml").write_bytes(b" " * (MAX_BYTES + 1))
    with pytest.raises(ConfigError, match="KiB"):
        read_text(tmp_path / "big.yaml")


def test_configs_as_people_type_them(shared):
    def read(name):
        return read_config(read_text(shared / "configs" / name))

    for line in (shared / "configs" / "expected.tsv").read_text("utf-8").splitlines()[2:]:
        name, right = line.split("\t")
        try:
            settings = read(name).settings_for("3DBall")
        except ConfigError as error:
            assert "error" in right, name
            assert all(f":{number}:" in str(error) for number in re.findall(r"line (\d+)", right)), error
        else:
            assert right.startswith("same as"), name
            assert settings == read("clean.yaml").settings_for("3DBall")


@pytest.mark.parametrize(("folder", "count"), [("ppo", 19), ("sac", 12), ("imitation", 4), ("poca", 4)])
def test_unitys_configs_load_with_only_the_trainer_type_changed(shared, folder, count):
    texts = [read_text(path) for path in (shared / "unity" / "configs" / folder).glob("*.yaml")]
    assert len(texts) == count
    for text in texts:
        config = read_config(
            re.sub(r"trainer_type: (ppo|sac)", r"trainer_type: bridge_\1", text).replace(": poca", ": bridge_mappo")
        )
        assert not config.stock
        for name, written in yaml.safe_load(text)["behaviors"].items():
            settings = config.ours[name]
            assert {signal.name for signal in settings.signals} == set(written.get("reward_signals", ["extrinsic"]))
            assert all(bool(getattr(settings, key)) == (key in written) for key in ("self_play", "behavioral_cloning"))


def test_settings_with_every_section_read_back_as_they_were_written():
    text = BASE + "    self_play:\n    behavioral_cloning: {demo_path: x}\n    reward_signals:\n      rnd:\n"
    settings = read_config(text).ours["Ball"]
    assert ([signal.name for signal in settings.signals], settings.self_play.window) == (["rnd"], 10)
    assert read_config({"behaviors": {"Ball": settings.as_dict()}}).ours["Ball"] == settings


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("trainer_configs/*/*.yaml")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_init_writes_each_sample_under_any_behaviour_name(tmp_path, path):
    name, out = 'On: "#1" é', tmp_path / "mine.yaml"
    arguments = ["init", "--scene", path.parent.name, "--agent", path.stem, "--behavior", name, "--out", str(out)]
    main(arguments)
    settings = read_config(read_text(out)).ours[name]
    assert settings == next(iter(read_config(read_text(path)).ours.values()))
    assert (
        settings.trainer_type == f"bridge_{path.stem.split('-')[0]}" or path.stem in settings.reward_signals.learned()
    )
    with pytest.raises(SystemExit, match="--force"):
        main(arguments)


@pytest.mark.parametrize(
    ("content", "expected"),
    [(b"", "is empty"), (b"\xef\xbb\xbf", "is empty"), (BASE.encode("utf-16-be"), "save the file as UTF-8")],
)
def test_a_file_that_gives_no_text_says_what_to_do(tmp_path, content, expected):
    (tmp_path / "c.yaml").write_bytes(content)
    assert expected in mistake(read_text(tmp_path / "c.yaml"))


@pytest.mark.parametrize("encoding", ["shift_jis", "gbk", "cp1251"])
def test_a_comment_in_another_code_page_does_no_harm(tmp_path, encoding):
    comment = "настройки" if encoding == "cp1251" else "学習の設定、速度"
    (tmp_path / "c.yaml").write_bytes(BASE.replace("café", comment).encode(encoding))
    assert read_config(read_text(tmp_path / "c.yaml")) == read_config(BASE)
