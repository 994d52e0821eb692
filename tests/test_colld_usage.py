"""colld's command line."""
import pytest


@pytest.mark.parametrize("words, complaint", [
    ("-version", "option -version is unknown"),
    ("--key k -node n0", "option -node is unknown"),
    ("--key k -x", "option -x is unknown"),
    ("--nonsense", "option --nonsense is unknown"),
    ("--key k --node", "option --node needs a value"),
])
def test_a_wrong_option_is_named(words, complaint, build, run):
    result = run(build / "bin" / "colld", *words.split())
    assert result.returncode == 2
    assert complaint in result.stderr
