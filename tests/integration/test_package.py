"""What gets installed works away from the checkout."""

import re
import subprocess

from tests.integration.helpers import create_numbers
from tests.integration.watching import printed, request
from tests.support.system import LOOPBACK, ROOT, Process, free_port, wait_for
from tests.support.walferry import program

BUILD = program().parent


def output_of(*command):
    done = subprocess.run(command, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def replicate_with(prefix, ferry, source):
    """With no variable to lead it to the checkout or to a cached engine."""
    def installed(*arguments):
        process = Process([prefix / "bin/walferry", *arguments], ferry.folder / "installed.log",
                          env={"PATH": "/usr/bin:/bin"})
        ferry.processes.append(process)
        return process

    create_numbers(source)
    listen = f"{LOOPBACK}:{free_port()}"
    running = installed("run", "--source", source.url, "--listen", listen)
    clickhouse = running.wait_for_log(r"curl http://(\S+)")[1]
    password = (ferry.folder / "walferry-data/password").read_text().strip()
    login = {"X-ClickHouse-User": "default", "X-ClickHouse-Key": password}
    source.run("INSERT INTO t VALUES (10, 10)")
    query = f"/?query=SELECT+count(),sum(v)+FROM+{source.name}.t_current"
    wait_for(lambda: request(clickhouse, query, headers=login) == (200, "4\t10\n"),
             "the table to be copied")
    assert request(listen, "/uPlot.iife.min.js")[0] == 200
    assert running.terminate() == 0
    assert printed(installed("--version")).startswith("walferry ")


def test_the_debian_packages_replicate_a_table(ferry, source, folder):
    output_of("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder / "packages")
    [main] = folder.glob("packages/walferry_*.deb")
    [engine] = folder.glob("packages/walferry-engine_*.deb")
    assert "libpq5" in output_of("dpkg-deb", "--field", main, "Depends")
    for package in (main, engine):
        output_of("dpkg-deb", "--extract", package, folder / "root")
    assert (folder / "root/usr/lib/systemd/system/walferry.service").is_file()
    assert (folder / "root/usr/share/doc/walferry/operations.md").is_file()
    replicate_with(folder / "root/usr", ferry, source)


def test_cmake_install_replicates_a_table(ferry, source, folder):
    output_of("cmake", "--install", BUILD, "--prefix", folder / "prefix")
    replicate_with(folder / "prefix", ferry, source)


def test_the_kubernetes_configuration_is_one_that_runs(ferry, source, clickhouse):
    text = (ROOT / "deploy/kubernetes/walferry.toml").read_text()
    text = re.sub(r'"https://.*"', f'"{clickhouse.url}"\nstate_database = "{ferry.name}"', text)
    text = re.sub(r'"postgres://.*"', f'"{source.url}"\ndatabase = "{source.name}"', text)
    ferry.config_file.write_text(text)
    create_numbers(source)
    printed(ferry.spawn("run", "--once", "--listen", ferry.config["listen"],
                        env={"WALFERRY_TOKEN": "0123456789abcdef"}))
    ferry.wait_until_equal("t")
