"""make install into a private prefix, and what users do with the result."""
import os
import re
import signal
import socket
from pathlib import Path

import pytest

from cluster import PATIENCE, ROOT, Cluster, switched

EXAMPLE = "share/doc/colld/examples/allreduce.c"


def succeed(run, *command, **options):
    result = run(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.fixture(scope="module")
def prefix(build, run, tmp_path_factory):
    """Staged, and then moved to its place, as a package manager would."""
    home = tmp_path_factory.mktemp("install")
    succeed(run, "make", "-s", "-C", ROOT, "install", f"BUILD={build}", f"PREFIX={home}/prefix",
            f"DESTDIR={home}/the stage", timeout=110)
    assert not (home / "prefix").exists()
    return Path(f"{home}/the stage{home}/prefix").rename(home / "prefix")


def verbs(collctl):
    return set(re.findall(r"^  (\w\S*)", collctl("--help"), re.M))


def declared():
    return set(re.findall(r"^\w.*\b(coll_\w+)\(", (ROOT / "libcoll/include/coll.h").read_text(),
                          re.M))


def test_the_library_exports_its_header_and_nothing_else(prefix, run):
    assert "[libcoll.so.0]" in succeed(run, "readelf", "-d", prefix / "lib/libcoll.so")
    for options in ["-D", prefix / "lib/libcoll.so.0"], ["-g", prefix / "lib/libcoll.a"]:
        assert set(re.findall(r" \w (\w+)", succeed(run, "nm", "--defined-only", *options))) \
            == declared()


def test_adapters_find_libcoll_in_another_libdir(build, run, tmp_path):
    succeed(run, "make", "-s", "-C", ROOT, "install-mpi", f"BUILD={build}", f"PREFIX={tmp_path}",
            f"LIBDIR={tmp_path}/lib64")
    adapters = list(tmp_path.glob("lib/libcoll-*.so"))
    if not adapters:
        pytest.skip("no MPI is installed")
    assert succeed(run, "ldd", *adapters).count(f"libcoll.so.0 => {tmp_path}/") == len(adapters)


def test_pkg_config(prefix, run, tmp_path):
    succeed(run, "sh", "-ec", f"""cc {prefix / EXAMPLE} $(pkg-config --cflags --libs coll)
            {prefix}/bin/collrun -n 2 --topology switched:2 ./a.out""",
            env={"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}, cwd=tmp_path)


@pytest.mark.parametrize("language, standard", [("c", "c11"), ("c", "c23"), ("c++", "c++11"),
                                                ("c++", "c++23")])
def test_the_header_suits_a_program_s_own_standard(prefix, run, language, standard):
    succeed(run, "cc", "-x", language, f"-std={standard}", "-pedantic-errors", "-Wall", "-Wextra",
            "-Werror", "-fsyntax-only", prefix / "include/coll.h")


def test_an_old_compiler_is_refused_by_name(run, tmp_path):
    result = run("make", f"BUILD={tmp_path}", "CC=cc -w -U__GNUC__ -D__GNUC__=15", cwd=ROOT,
                 env={"MAKEFLAGS": ""})
    assert result.returncode != 0 and "is not GCC 16 or later" in result.stderr


def test_cmake(prefix, run, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 4.4)
        project(user C)
        find_package(coll 99 QUIET)
        if(coll_FOUND)
            message(FATAL_ERROR "version 99 was found")
        endif()
        find_package(coll 0.1 REQUIRED)
        foreach(kind coll static)
            add_executable(${{kind}} {prefix / EXAMPLE})
            target_link_libraries(${{kind}} coll::${{kind}})
        endforeach()""")
    succeed(run, "sh", "-ec", f"""cmake -DCMAKE_PREFIX_PATH={prefix} .; cmake --build .
            for kind in coll static; do {prefix}/bin/collrun -n 2 ./$kind; done""", cwd=tmp_path)


def test_everything_has_a_manual(prefix, run, collctl):
    def manual(*names):
        result = run("man", "--warnings", "-M", prefix / "share/man", *names,
                     env={"MANWIDTH": 80, "LC_ALL": "C.UTF-8"})
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    for program in (prefix / "bin").iterdir():
        page = manual(program.name)
        assert all(option in page for option in re.findall(r"--\w+", run(program, "--help").stdout))
    assert all(f"collctl {verb} [OPTION" in page for page in [manual("collctl")]
               for verb in verbs(collctl))
    assert "link_rate" in manual("fabric.conf")
    assert {"dead_after", "user_memory"} <= set(manual("colld.conf").split())
    assert "int coll_allreduce(" in manual("coll_allreduce")
    assert {page.stem for page in (prefix / "share/man/man3").iterdir()} == declared() | {"libcoll"}
    assert not [page.name for page in prefix.glob("share/man/*/*") if ".md>" in page.read_text()]


def test_completion(prefix, run, collctl):
    def complete(line):
        return set(succeed(run, "bash", "-c", """. "$0/share/bash-completion/completions/$1"
            COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
            _colld_complete "$0/bin/$1" "${@: -1}" "${@: -2:1}"
            echo "${COMPREPLY[@]}" """, prefix, *line.split(" ")).split())

    assert complete("collctl ") == complete("collctl --json ") == verbs(collctl)
    assert complete("collctl --socket ") == complete("collctl check ") == set()
    assert complete("collctl import ") == {"slurm", "ibnetdiscover"}
    assert complete("collctl --json import --ho") == {"--hosts"}
    assert complete("collrun --to") == {"--topology"} and complete("colld --v") == {"--version"}


def test_systemd_accepts_the_unit_and_finds_it_confined(prefix, run):
    unit = prefix / "lib/systemd/system/colld.service"
    assert "colld" not in succeed(run, "systemd-analyze", "verify", unit,
                                  env={"MANPATH": prefix / "share/man"})
    succeed(run, "systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


@pytest.mark.parametrize("abstract", [False, True])
def test_the_daemon_reports_to_its_service_manager(build, monkeypatch, abstract):
    with Cluster(build, switched(1), start=False) as cluster, \
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        path = f"{cluster.directory}/notify"
        manager.bind("\0" * abstract + path)
        manager.settimeout(PATIENCE)
        monkeypatch.setenv("NOTIFY_SOCKET", "@" * abstract + path)
        monkeypatch.setenv("WATCHDOG_USEC", "100000")
        cluster.start(0)
        assert [manager.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        os.kill(cluster.daemons[0].pid, signal.SIGTERM)
        while (message := manager.recv(99)) == b"WATCHDOG=1":
            pass
        assert message == b"STOPPING=1" and cluster.daemons.pop(0).wait(PATIENCE) == 0
