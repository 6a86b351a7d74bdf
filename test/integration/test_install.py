"""What `make install` and `make package` deliver, used outside the checkout."""

import re

import pytest

from support import BIN, master, run

BUILD = BIN.parent

APP_CMAKE = """
cmake_minimum_required(VERSION 3.16)
project(app CXX)
find_package(blaster 0.1 REQUIRED)
add_executable(app app.cpp)
target_link_libraries(app PRIVATE blaster::client)
"""

APP = """
#include <blaster/client.hpp>
#include <iostream>

int main(int, char** arguments) {
  using namespace blaster::client;
  Client client{{.urls = {arguments[1]}}};
  auto scores = client.subscribe(Subscribe{.topic = "scores/#"});
  client.call(Publish{.topic = "scores/final", .data = "3:0"});
  std::cout << scores.next().data;
}
"""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    stage = tmp_path_factory.mktemp("stage")
    install = ["cmake", "--install", BUILD, "--prefix", "/opt/b", "--component", "blaster"]
    run(install, env={"DESTDIR": str(stage)})
    assert [path.name for path in stage.iterdir()] == ["opt"]
    return stage / "opt/b"


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    run(["cpack", "--config", BUILD / "CPackConfig.cmake"], cwd=folder, timeout=300)
    (package,) = folder.glob("blaster_*.deb")
    run(["dpkg-deb", "--raw-extract", package, folder / "root"])
    return folder / "root"


def pass_a_message_and_a_job(cluster, bin, settings):
    """Between two nodes that have the delivered settings file, and a topology added to it."""
    properties = settings.read_text() + cluster.clusternode("heron", master("NEWS"))
    heron, frodo = (cluster.start(id, properties, bin=bin) for id in ("heron", "frodo"))
    frodo.wait_for_link(heron)
    frodo.blaster("--domain", "NEWS", "pub", "score", "We win")
    assert "We win" in heron.blaster("--domain", "NEWS", "get", "score").stdout
    heron.blaster("--domain", "NEWS", "enqueue", "videos", "clip.mp4")
    assert "clip.mp4" in frodo.blaster("--domain", "NEWS", "pull", "videos").stdout


def test_installed_nodes_pass_a_message_and_a_job(cluster, prefix):
    settings = prefix / "share/doc/blaster/xmlBlaster.properties"
    pass_a_message_and_a_job(cluster, prefix / "bin", settings)


def test_packaged_nodes_pass_a_message_and_a_job(cluster, deb):
    pass_a_message_and_a_job(cluster, deb / "usr/bin", deb / "etc/blaster/xmlBlaster.properties")


def test_a_program_outside_the_tree_builds_against_the_client(prefix, node, tmp_path):
    if re.search(rb"__[at]san_init", (BIN / "blaster").read_bytes()):
        pytest.skip("a sanitized library links only into a sanitized program")
    (tmp_path / "CMakeLists.txt").write_text(APP_CMAKE)
    (tmp_path / "app.cpp").write_text(APP)
    run(["cmake", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", "."], cwd=tmp_path, timeout=120)
    run(["ninja"], cwd=tmp_path, timeout=300)
    assert run([tmp_path / "app", node.url]).stdout == "3:0"


def test_completion_is_installed_for_bash_and_zsh(prefix):
    script = prefix / "share/bash-completion/completions/blaster"
    assert run(["bash", "-c", 'source "$0" && complete -p blaster', script]).stdout
    zsh = prefix / "share/zsh/vendor-completions/_blaster"
    assert zsh.read_text().startswith("#compdef blaster")


def test_the_package_has_its_service_settings_and_dependencies(deb):
    control = (deb / "DEBIAN/control").read_text()
    assert "libsqlite3-0" in control and "libxerces-c" in control
    assert (deb / "DEBIAN/conffiles").read_text() == "/etc/blaster/xmlBlaster.properties\n"
    assert (deb / "usr/lib/cmake/blaster/blaster-config.cmake").exists()
    assert (deb / "usr/share/bash-completion/completions/blaster").exists()

    unit = (deb / "lib/systemd/system/blaster.service").read_text().splitlines()
    assert {"User=blaster", "ProtectSystem=strict", "NoNewPrivileges=yes"} <= set(unit)
    (start,) = (line.removeprefix("ExecStart=") for line in unit if line.startswith("ExecStart="))
    run([*(f"{deb}{word}" if word.startswith("/") else word for word in start.split()), "-check"])
