"""collctl import, on files that the tests write. What it prints is read back as a daemon would."""
import collections
import itertools
import json
import math
import random
import resource

import pytest

TREE = """# two racks
SwitchName=top Switches=leaf[1-2]
SwitchName=leaf1 Nodes=rack1-n[08-10]-ib
SwitchName=leaf2 Nodes=rack2-n[1-2]-ib,\\
gpu.example.org
"""
FACTORY = "MT4123 ConnectX6   Mellanox Technologies"


class Imported:
    def __init__(self, answer, topology):
        self.config, self.topology = answer["config"], topology
        self.kind, self.hosts, self.notes = topology["kind"], topology["hosts"], answer["notes"]
        self.cables = [(link["from"], link["to"]) for link in topology["links"]]

    def noted(self, words):
        return [item for note in self.notes if words in note["text"] for item in note["items"]]

    def rates(self, a, b):
        return sorted(link["bytes_per_second"] * 8 / 1e9 for link in self.topology["links"]
                      if {link["from"], link["to"]} == {a, b})


@pytest.fixture
def source(tmp_path):
    def write(text):
        (tmp_path / "source").write_bytes(text.encode())
        return tmp_path / "source"
    return write


@pytest.fixture
def imported(collctl, source, tmp_path):
    def call(form, text, *options):
        answer = json.loads(collctl("--json", "import", form, source(text), *options))
        (tmp_path / "fabric.conf").write_text(answer["config"])
        return Imported(answer, json.loads(
            collctl("--json", "topology", "--fabric", tmp_path / "fabric.conf")))
    return call


def dump(cables, descriptions=None, seed=0):
    """What ibnetdiscover prints for (a, b[, speed]) cables. Names that start with s are switches;
    any other has an adapter for each of its cables."""
    guids, ports, records = {}, collections.Counter(), collections.defaultdict(list)

    def plug(name):
        ports[name] += 1
        if name[0] == "s":
            device, port, text = name, ports[name], f"MF0;{name}:MQM8700/U1"
        else:
            device, port, text = (name, ports[name]), 1, f"{name} mlx5_{ports[name] - 1}"
        guid = guids.setdefault(device, f"{0xabc000 + len(guids):016x}")
        return "S" if name[0] == "s" else "H", guid, (descriptions or {}).get(name, text), port

    for a, b, *speed in cables:
        for near, far in itertools.permutations([plug(a), plug(b)]):
            own, other = (f"({end[1]}) " if end[0] == "H" else "" for end in (near, far))
            records[near[:3]].append(f'[{near[3]}]{own}\t"{far[0]}-{far[1]}"[{far[3]}]{other}\t\t# '
                                     f'"{far[2]}" lid 7 {speed[0] if speed else "4xHDR"}\n')
    texts = [f'vendid=0x2c9\ndevid=0x101b\n{"switch" if kind == "S" else "ca"}guid=0x{guid}\n'
             f'{"Switch" if kind == "S" else "Ca"}\t40 "{kind}-{guid}"\t\t# "{text}"\n'
             + "".join(lines) for (kind, guid, text), lines in records.items()]
    random.Random(seed).shuffle(texts)
    return "#\n# Topology file\n#\n\n" + "\n".join(texts)


def fat_tree(down, up, copies, seed=0):
    """Its cables, with names that give nothing away."""
    names = collections.defaultdict(iter(random.Random(seed).sample(range(10**6), 10**5)).__next__)
    cables = []
    for level in range(len(down)):
        for below in itertools.product(*map(range, up[:level] + down[level:])):
            for digit in range(up[level]):
                above = below[:level] + (digit,) + below[level + 1:]
                cables += [(f"{'s' if level else 'n'}{names[level, below]}",
                            f"s{names[level + 1, above]}")] * copies[level]
    return cables


def shortest_ways(cables, hosts):
    """For each pair of hosts, how long the shortest ways are, and how many."""
    neighbours, found = collections.defaultdict(list), {}
    for a, b in cables:
        neighbours[a].append(b)
        neighbours[b].append(a)
    for host in hosts:
        seen, front, length = {host}, {host: 1}, 0
        while front:
            found.update({(host, end): (length, front[end]) for end in hosts if end in front})
            reached = collections.Counter()
            for vertex, ways in front.items():
                for neighbour in neighbours[vertex]:
                    reached[neighbour] += ways
            front = {vertex: ways for vertex, ways in reached.items() if vertex not in seen}
            seen, length = seen | set(front), length + 1
    return found


SMALL = [("n1", "s1"), ("n2", "s1"), ("n3", "s2"), ("s1", "s2"), ("s1", "s2")]


@pytest.mark.parametrize("down, up, copies", [
    ([4], [2], [1]), ([3, 4], [1, 2], [1, 3]), ([2, 3], [2, 2], [1, 1]),
    ([2, 3, 2], [1, 2, 3], [2, 1, 1]), ([2, 1, 2, 2], [1, 2, 1, 2], [1, 1, 2, 1])])
def test_a_fat_tree_is_recognised_and_a_recabled_one_keeps_its_ways(imported, down, up, copies):
    for seed in range(6):
        cables = fat_tree(down, up, copies, seed)
        draw = random.Random(seed)
        for _ in range(seed and 1 + seed % 2):
            i, j = draw.sample(range(len(cables) - 4, len(cables)), 2)
            j = draw.choice([j, max(j - 4, 0)])
            if cables[i][0] != cables[j][1] and cables[j][0] != cables[i][1]:
                cables[i], cables[j] = (cables[i][0], cables[j][1]), (cables[j][0], cables[i][1])
        result = imported("ibnetdiscover", dump(cables))
        assert len(result.hosts) == math.prod(down)
        assert shortest_ways(result.cables, result.hosts) == shortest_ways(cables, result.hosts)
        if seed == 0:
            assert [result.topology[key] for key in ("down", "up", "cables")] == [down, up, copies]
            assert not result.notes


def test_even_degrees_do_not_make_a_fat_tree(imported):
    ring = [(f"s{leaf}", f"s{4 + (leaf + step) % 4}") for leaf in range(4) for step in range(2)]
    cores = [(f"s{4 + middle}", f"s{8 + middle % 2}") for middle in range(4)]
    hosts = [(f"n{leaf}", f"s{leaf}") for leaf in range(4)]
    assert imported("ibnetdiscover", dump(hosts + ring + cores)).kind == "graph"


def test_rates_are_kept_and_slow_cables_named(imported):
    cables = fat_tree([2, 2], [1, 2], [1, 1])
    cables[0] += ("1xQDR",)
    cables[1] += ("4xFDR10 s=4 w=2",)
    cables[2] += ("4x???",)
    result = imported("ibnetdiscover", dump(cables))
    assert [result.rates(*cable[:2]) for cable in cables[:4]] == [[8], [40], [200], [200]]
    assert len(result.noted("slower")) == 2 and cables[2][0] in result.noted("unknown speed")[0]


def test_what_a_dump_cannot_give_is_reported(imported):
    odd = {"a": FACTORY, "b": "localhost HCA-1", "c": "Mellanox Technologies Aggregation Node",
           "d": 'evil"; nodes = "x', "s1": "Quantum", "s2": "Quantum"}
    text = dump(SMALL + [(name, "s1") for name in "abcd"] + [("s2", "s2"), ("disk", "s2")], odd)
    result = imported("ibnetdiscover", "ibwarn: [1] mad_rpc: failed\n" + text, "--hosts", "n[1-4]")
    assert result.hosts == ["n1", "n2", "n3"] and len(result.topology["switches"]) == 2
    assert [len(result.noted(words)) for words in ("name no host", "SHARP", "itself")] == [3, 1, 1]
    assert result.noted("no part of a dump") == ["line 1"]
    assert result.noted("not in --hosts") == ["disk"] and result.noted("not in the file") == ["n4"]


def test_a_dump_that_is_cut_short_is_noticed(imported):
    text = dump(SMALL)
    assert imported("ibnetdiscover", text[:text.rindex("vendid")]).noted("cut short")


def test_the_order_of_a_dump_does_not_matter(imported):
    assert len({imported("ibnetdiscover", dump(SMALL, seed=seed)).config for seed in range(4)}) == 1


def test_hosts_cabled_to_each_other(imported):
    result = imported("ibnetdiscover", dump([("n1", "n2"), ("n1", "n2", "4xEDR")]))
    assert result.rates("n1", "n2") == [100, 200]


def test_a_slurm_tree_gets_the_uplinks_that_were_asked_for(imported):
    result = imported("slurm", TREE)
    assert result.hosts == ["rack1-n08-ib", "rack1-n09-ib", "rack1-n10-ib", "rack2-n1-ib",
                            "rack2-n2-ib", "gpu.example.org"]
    assert (result.topology["down"], result.topology["cables"]) == ([3, 2], [1, 3])
    assert not result.topology["rate_known"] and result.noted("count the cables")
    result = imported("slurm", TREE, "--oversubscription", "3:1", "--link-rate", "25GB/s")
    assert result.topology["cables"] == [1, 1] and set(result.rates(*result.cables[0])) == {200}


def test_slurm_without_a_root_and_with_a_node_under_two_leaves(imported):
    result = imported("slurm", """SwitchName=a Nodes=n[1-2] LinkSpeed=900
        SwitchName = n3 Nodes = "n2 n3"
        SwitchName=top Nodes=n4
        SwitchName=empty
        Include more.conf""")
    ways = shortest_ways(result.cables, result.hosts)
    assert [ways["n2", other][0] for other in ("n1", "n3", "n4")] == [2, 2, 4]
    assert result.noted("one was added") == ["a", "n3", "top"]
    assert result.noted("LinkSpeed") == ["a"] and result.noted("Include") == ["line 5"]
    assert "empty" in result.noted("on no way")


def test_blocks_are_grouped_by_their_sizes(imported):
    blocks = [f"BlockName=b{i} Nodes=n{i}_[0-1]\n" for i in range(8)]
    assert imported("slurm", "".join(blocks) + "BlockSizes=2,8,16,64").topology["down"] == [2, 4, 2]
    assert imported("slurm", "".join(blocks)).topology["down"] == [2, 8]
    assert imported("slurm", blocks[0]).kind == "switched"
    result = imported("slurm", "BlockSizes=2,4\n" + "".join(blocks[:3]))
    ways = shortest_ways(result.cables, result.hosts)
    assert [ways["n0_0", other][0] for other in ("n0_1", "n1_0", "n2_0")] == [2, 4, 6]


@pytest.mark.parametrize("none", ["", "Switches=", "Switches=(null)"])
def test_what_scontrol_prints(imported, none):
    result = imported("slurm", f"""SwitchName=s0 Level=0 LinkSpeed=1 Nodes=n[1-2] {none}
        SwitchName=s1 Level=0 LinkSpeed=1 Nodes=n[3-4]
        SwitchName=s2 Level=1 LinkSpeed=1 Nodes=n[1-4] Switches=s[0-1]""")
    assert result.topology["down"] == [2, 2]


@pytest.mark.parametrize("more", ["", "\nSwitchName=other Nodes=n3"])
def test_names_stay_text(imported, more):
    hosts = ['a";x="', "b\\", "@include", "/*", "c#d"]
    listed = ",".join(hosts).replace("\\", "\\\\").replace("#", "\\#")
    assert imported("slurm", f'SwitchName=s"/* Nodes={listed}{more}').hosts[:5] == hosts


SPELLINGS = [lambda text: text.replace("\n", "\r\n"), lambda text: "\ufeff" + text, str.rstrip,
             lambda text: text.replace(" ", "\t"), str.upper, str.lower,
             lambda text: text.replace("\n", "\r"), lambda text: text.replace("\n", "\r\r\n")]


@pytest.mark.parametrize("form, text", [
    ("slurm", TREE), ("slurm", TREE + "SwitchName=odd Nodes=x"),
    ("ibnetdiscover", dump(SMALL + [("a", "s1")], {"a": FACTORY}))], ids=["tree", "graph", "dump"])
def test_spelling_makes_no_difference(imported, form, text):
    results = [imported(form, spell(text)) for spell in [str, *SPELLINGS]]
    assert len({json.dumps([each.config, each.notes]).lower() for each in results}) == 1


@pytest.mark.parametrize("form, text, says", [
    ("slurm", "\nSwitchName=a Nodse=n1", "source:2: unknown key 'Nodse'; did you mean 'Nodes'"),
    ("slurm", "\r\r\n\r\rSwitchName=a Nodse=n1", "source:4: unknown key"),
    ("slurm", "SwitchName=a Nodes=n1, n2", "source:1: 'n2' is not KEY=VALUE"),
    ("slurm", "SwitchName=a Nodes=n[2-1]", "source:1: the range 2-1 runs backward"),
    ("slurm", "SwitchName=a Nodes=n1\nSwitchName=A", "source:2: 'A' is already defined on line 1"),
    ("slurm", "SwitchName=a Switches=b\n\n", "source:1: the switch 'b' is not defined"),
    ("slurm", "SwitchName=t Switches=a\nSwitchName=a Switches=a Nodes=n", "'a' is below itself"),
    ("slurm", "SwitchName=a\nNodes=n1", "source:2: a line needs one SwitchName"),
    ("slurm", "BlockSizes=4,6", "a multiple of the one before"),
    ("slurm", "---\n- topology: a", "scontrol show topology"),
    ("slurm", "S\0w\0", "source:1: a NUL byte"),
    ("slurm", "", "no cabled host"),
    ("slurm", "SwitchName=a Nodes=n[0-99999999999]", "limit of 65536"),
    ("slurm", "SwitchName=a Nodes=n[1-65536]\nSwitchName=b Nodes=m", "source:2: 'm' goes past"),
    ("ibnetdiscover", TREE, "no Switch or Ca line"),
    ("ibnetdiscover", "CA 2 1 0x01 4x EDR - SW 1 1 0x02 ( 'n1 HCA-1' - 's' )", "without -p"),
    ("ibnetdiscover", 'Switch 8 "S-1"\n[1] "H-2', "source:2: this line lacks an id"),
    ("ibnetdiscover", 'Switch 8 "S-1"\n[1] "H-2"[1]\n[1] "H-3"[1]', "another cable on line 2"),
    ("ibnetdiscover", 'Switch 8 "S-1"\n[1] "H-2"[1] # "localhost"', "rdma-ndd"),
    ("ibnetdiscover", 'Ca 1 "H-1" # "a"\n[1] "S-2"[1]\nCa 1 "H-3" # "b"\n[1] "S-4"[1]',
     "no links lead from a to b"),
])
def test_bad_input(collctl, source, form, text, says):
    assert says in collctl("import", form, source(text), status=1)


def test_files_that_are_no_text_or_too_long(collctl, source, tmp_path):
    assert "Is a directory" in collctl("import", "slurm", tmp_path, status=1)
    assert "NUL" in collctl("import", "slurm", "/dev/zero", status=1)
    assert "limit of 4 MiB" in collctl("import", "slurm", source("x" * (5 << 20)), status=1)
    with open(source(TREE), "r+") as file:
        file.truncate(1 << 30)
    assert "limit of 256 MiB" in collctl("import", "slurm", tmp_path / "source", status=1)


def test_text_goes_to_standard_output_and_notes_to_standard_error(build, run, imported):
    result = run(build / "bin/collctl", "import", "slurm", "-", input=TREE)
    assert result.stdout == imported("slurm", TREE).config and "leaf1, leaf2" in result.stderr


def test_the_largest_cluster(collctl, source):
    lines = [f"SwitchName=l{i} Nodes=r{i}n[01-32]" for i in range(2048)]
    lines += [f"SwitchName=p{i} Switches=l[{i * 32}-{i * 32 + 31}]" for i in range(64)]
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    answer = json.loads(collctl("--json", "import", "slurm", source("\n".join(lines))))
    assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before < 10
    assert answer["hosts"] == 65536 and "down = [32, 32, 64]" in answer["config"]
