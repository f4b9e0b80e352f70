import subprocess
import sys

import pytest

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.documents.presets import IMAGE_VARIABLE, merge_options, preset_names

CONFIG = """
defaults:
  image: from-defaults
  env: [A=1]
presets:
  net:
    image: from-preset
    env: {B: 2}
    sidecar: [first=a, second=b]
  prod:
    context: [eu, us]
    no-target: true
"""


@pytest.fixture(autouse=True)
def config(write, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv(IMAGE_VARIABLE, raising=False)
    return write(CONFIG, "kubectl-safedebug/config.yaml")


def test_the_order_is_command_line_script_preset_environment_defaults(monkeypatch):
    assert merge_options({}, {})["image"] == "from-defaults"
    monkeypatch.setenv(IMAGE_VARIABLE, "from-environment")
    assert merge_options({}, {})["image"] == "from-environment"
    assert merge_options({"preset": "net"}, {})["image"] == "from-preset"
    assert merge_options({"preset": "net"}, {"image": "from-script"})["image"] == "from-script"
    assert merge_options({"preset": "net", "image": "typed"}, {"image": "from-script"})["image"] == "typed"


def test_lists_add_up_with_the_strongest_last():
    assert merge_options({"env": ("A=4",)}, {"env": ("C=3",), "preset": "net"})["env"] == ("A=1", "B=2", "C=3", "A=4")


def test_a_sidecar_that_is_named_again_is_replaced_in_its_place():
    merged = merge_options({"preset": "net", "sidecar": ("third=c", "first=mine")}, {})
    assert merged["sidecar"] == ("first=mine", "second=b", "third=c")


def test_a_typed_context_replaces_the_presets_so_that_no_other_cluster_is_touched():
    assert merge_options({"preset": "prod", "context": ("staging",)}, {})["context"] == ("staging",)


def test_a_typed_target_overrules_no_target():
    assert "no-target" not in merge_options({"preset": "prod", "target": "app"}, {})


def test_a_default_image_does_not_count_as_named_for_a_copy():
    merged = merge_options({"copy-to": "copy"}, {})
    assert (merged.get("image"), merged["default-image"]) == (None, "from-defaults")


def test_a_default_that_has_no_meaning_for_a_run_does_not_stop_it(write):
    write("defaults: {ttl: 60, same-node: true}", "kubectl-safedebug/config.yaml")
    assert merge_options({}, {}) == {"ttl": 60}
    assert merge_options({"direct": True}, {}) == {"direct": True}
    assert merge_options({"direct": True}, {}, maybe_node=True) == {"direct": True, "ttl": 60}
    assert merge_options({"copy-to": "x"}, {}) == {"copy-to": "x", "ttl": 60, "same-node": True}


def test_a_script_cannot_reach_a_forbidden_option_through_a_preset():
    with pytest.raises(UsageError, match="preset prod, which sets context"):
        merge_options({}, {"preset": "prod"})


def test_an_unknown_preset_names_the_file_and_the_nearest(config):
    with pytest.raises(UsageError, match=config) as caught:
        merge_options({"preset": "nett"}, {})
    assert caught.value.fix == "Did you mean net? It has: net, prod."


def test_a_mistake_in_the_config_file_is_named_with_its_line(write):
    write("presets:\n  a:\n    profle: general", "kubectl-safedebug/config.yaml")
    with pytest.raises(UsageError, match=r"config\.yaml, line 3: 'profle' is not a key of preset a"):
        merge_options({}, {})


def test_an_empty_config_file_sets_nothing(write):
    write("# nothing yet", "kubectl-safedebug/config.yaml")
    assert merge_options({"keep": True}, {}) == {"keep": True}


def test_a_second_config_file_is_not_ignored_in_silence(write):
    write("{}", "kubectl-safedebug/config.json")
    with pytest.raises(UsageError, match="two config files"):
        preset_names()


@pytest.mark.parametrize("relative", ["", "."])
def test_the_working_directory_is_never_a_source_of_configuration(write, tmp_path, monkeypatch, relative):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", relative)
    write("presets: {at-home: {}}", "home/.config/kubectl-safedebug/config.yml")
    assert preset_names() == ["at-home"]
    write(CONFIG, ".config/kubectl-safedebug/config.yaml")
    monkeypatch.setenv("HOME", ".")
    assert preset_names() == []


def test_without_a_config_file_yaml_is_not_imported(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "empty"))
    program = (
        "import sys, kubectl_safedebug.documents.presets as p; p.merge_options({}, {}); print('yaml' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
