"""What compilers make of the library: the same bits on aarch64 and older CPUs, and vector code."""
import platform
import re

import pytest

from cluster import ROOT
from needs import need

CROSS_COMPILER = ("clang-22", "--target=aarch64-linux-gnu")

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")


def output_of(run, *command):
    # The flags of an enclosing make, such as a sanitizer's, are not meant for these builds.
    result = run(*command, cwd=ROOT, env={"MAKEFLAGS": ""}, timeout=100)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def objects(build, pattern):
    return [build / "obj" / source.relative_to(ROOT).with_suffix(".o")
            for source in sorted(ROOT.glob(pattern))]


def link_digest(run, compiler, build, program):
    output_of(run, *compiler, "-std=c23", "-D_GNU_SOURCE", "-O2", "-static", "-I.",
              "tests/portable/digest.c", "tests/unit/fold_values.c",
              *objects(build, "libcoll/core/kernel*.c"), "-o", program)
    return program


@pytest.fixture(scope="module")
def native_program(run, build, tmp_path_factory):
    return link_digest(run, ["cc"], build, tmp_path_factory.mktemp("native") / "digest")


@pytest.fixture(scope="module")
def native_digests(run, native_program):
    digests = output_of(run, native_program).splitlines()
    assert len(digests) > 100
    return digests


@pytest.fixture(scope="module")
def cross_build(run, tmp_path_factory):
    need(CROSS_COMPILER[0])
    need("aarch64-linux-gnu-ld")
    build = tmp_path_factory.mktemp("aarch64")
    output_of(run, "make", "-j2", f"BUILD={build}", "CC=" + " ".join(CROSS_COMPILER),
              "CFLAGS=-O2", *objects(build, "libcoll/core/*.c"),
              *objects(build, "libcoll/client/*.c"))
    return build


def test_aarch64_gives_the_same_bits(run, cross_build, native_digests):
    need("qemu-aarch64")
    program = link_digest(run, CROSS_COMPILER, cross_build, cross_build / "digest")
    assert output_of(run, "qemu-aarch64", program).splitlines() == native_digests


@pytest.mark.parametrize("cpu", ["qemu64", "Haswell", "Haswell,-f16c"])
def test_older_x86_gives_the_same_bits(run, cpu, native_program, native_digests):
    """An instruction that the emulated CPU lacks would end the program."""
    need("qemu-x86_64")
    emulated = output_of(run, "qemu-x86_64", "-cpu", cpu, native_program)
    assert emulated.splitlines() == native_digests


def test_a_long_block_is_summed_without_a_loop_over_its_vectors(run, build):
    """Such a loop costs every kernel a quarter of its speed."""
    code = output_of(run, "objdump", "--disassemble=sum_f32_blocks",
                     *objects(build, "libcoll/core/kernel_avx2.c"))
    assert len(re.findall(r"vaddps.*%ymm", code)) >= 4
