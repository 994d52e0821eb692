"""The inputs from which each fuzz target starts."""
from pathlib import Path

ETC = Path(__file__).resolve().parents[2] / "etc"

FABRIC = """nodes = ("a[1-2]", { name = "b[1-2]"; address = "2001:db8::[1-2]"; port = 7500; });
transport = "tcp"; networks = ["2001:db8::/32"]; /* a comment */
topology = { kind = "mesh"; dims = [2, 2]; over = "switched"; latency = "5us"; overhead = "1us"; };
rules = ({ collective = "alltoall"; algorithm = "direct"; concurrent_sends = 2; });
"""
COLLD = """node = "n0"; fabric = "f"; key = "k"; socket = "s"; state_dir = "d";
detour_after = "500ms"; dead_after = "4s"; admin_group = "root";
user_memory = "4GiB"; user_groups = 100; user_connections = 10;
"""
SLURM = [
    "SwitchName=a Nodes=n[1-2] LinkSpeed=1\nSwitchName=b \\\n Nodes=\"n3 n4\" # a comment\n"
    "SwitchName=x Switches=a,b\nSwitchName=y Level=1 Switches=a,b\nInclude more\n",
    "BlockName=a Nodes=n[1-2]\nBlockName=b Nodes=n3\nRingName=n3 Nodes=n[3-5]\nBlockSizes=2,4\n",
]
DUMP = """switchguid=0x1(1)
Switch 8 "S-1" # "MF0;leaf:SX/U1" base port 0 lid 1 lmc 0
[1] "H-a"[1](a) # "n1 HCA-1" lid 2 4xEDR
[2] "H-b"[1](b) # "n2 mlx5_0" lid 3 4xEDR
[3][ext 3] "S-2"[1] # "other" lid 4 4xEDR
[4] "R-d"[1](d) # "router" lid 6 1xSDR
Switch 8 "S-2" # "other" base port 0 lid 4 lmc 0
[2] "H-c"[1](c) # "localhost HCA-1" lid 5 4x???
Ca 1 "H-a" # "n1 HCA-1"
[1](a) "S-1"[1] # lid 2 lmc 0 "MF0;leaf:SX/U1" lid 1 4xEDR
"""
RECORD = ('{"epoch": 1, "time": 2, "change": "push", "by": "a", "drained": ["n0"], '
          '"config_bytes": 3}\nnewold')
TRAFFIC = [
    "# ranks 9\n0 1 4096 2 p2p\n1 2 1.5e3 1 collective\n2 3 7\n3 0 7 # a ring\n",
    '\ufeffsource;destination;bytes\r\n"0";5;10\r\n5;11;20;\r\n', "0,1,5\r1,2,5\r",
    "E\t0\t1\t30 bytes\t3 msgs sent\t0,3\nR\t0\t2\t8 bytes\t1 msgs sent\nD\tW\tprocs: 0,1\n",
]
ENVIRONMENTS = [
    "COLL_RANK=1 COLL_SIZE=4 COLL_JOB=a COLL_SOCKET=/d/0.sock COLL_DEAL=2:/d",
    "RANK=1 WORLD_SIZE=2 MASTER_ADDR=localhost MASTER_PORT=1 TORCHELASTIC_RUN_ID=x",
    "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2 PMIX_NAMESPACE=7",
    "PMI_RANK=0 PMI_SIZE=2 MPI_LOCALNRANKS=2 COLL_TIMEOUT=1.5s -p 1",
    "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 SLURM_JOB_ID=1 SLURM_STEP_ID=0",
]


def parsers():
    texts = [
        [FABRIC, *(path.read_text() for path in sorted(ETC.glob("examples/*.conf")))],
        ["switched:4", "mesh:2x3", "torus:4x4", "fat-tree:4x4", "fat-tree:2x2x2"],
        [COLLD],
        ["n[0-3,12],rack[01-04]-n[1-2]-ib login"],
        ["4096", "1.5 MiB", "2GB", "100Gbit", "12.5GB/s", "100 Gbps", "2.5us", "1s"],
        ["0123456789abcdef" * 4 + "\n"],
        [words.replace(" ", "\n") for words in ENVIRONMENTS],
        SLURM,
        [DUMP],
        [RECORD],
        TRAFFIC,
        ["stencil:4x3", "stencil:2x3x4,periodic,corners", "cg:32", "bt:9", "lu:12", "mg:8", "ft:4"],
    ]
    return [bytes([parser]) + text.encode() for parser, some in enumerate(texts) for text in some]


# The other targets read a few bytes of set-up, and then steps: a number and its arguments.

MESSAGE_KINDS = 23  # of daemon/cluster/messages.h
REQUEST_ADMIN, REQUEST_KINDS = 9, 13  # of libcoll/core/protocol.h


def short(value):
    return list(value.to_bytes(2, "little"))


def handshake():
    connect, answer, frame, raw, switch = range(5)
    offer, proposal, use = ([frame, 0, message, *short(length), 4, 1, 0, 0, 0]
                            for message, length in [(1, 1164), (2, 516), (3, 0)])
    traffic = [byte for kind, length in [(1, 0), (3, 40), (3, 5000), (4, 6000)]
               for byte in [frame, kind, 0, *short(length), 0]]
    # It has, wants and sends 30 bytes of epoch 2.
    traffic += [byte for message, length in [(0, 40), (1, 40), (2, 70)]
                for byte in [frame, 2, message, *short(length), 25, 2, *[0] * 23, 30]]
    dial = [connect, 1, 0, 0, answer, 0, answer, 0, *proposal]
    accept = [connect, 0, 0, 0, answer, 0, answer, 0, *offer]
    return [bytes([form, *opening, *(use if form & 2 else []), *traffic, raw, 3, 1, 2, 3])
            for form in range(16) for opening in (dial, accept, [*dial, switch, *accept])]


def calls(step):
    """Each collective, small and large, on f32."""
    return [[step, kind, 10, *short(count)] for kind in range(16) for count in (40, 50001)]


def frames():
    deliver, call, spoil, lose, repeat, forge, tick, link, leave, join = range(10)
    change = [1, 6, 14, 1, 0]
    scripts = [[*made, deliver, 2, spoil, *change, deliver, 20, repeat, 1, 0]
               for made in calls(call)]
    allreduce = calls(call)[7]
    scripts += [[*allreduce, deliver, 3, lose, 1, link, 0, tick, 3, link, 1, tick, 3, *allreduce],
                [*allreduce, deliver, 4, lose, 0, tick, 4, spoil, *change, tick, 2],
                [leave, 1, deliver, 30, join, 0, spoil, *change, deliver, 99, *allreduce],
                [join, 2, deliver, 1, spoil, *change, tick, 15],
                [link, 0, link, 2, tick, 15, join, 0, tick, 2, *allreduce]] * 3
    scripts += [[*allreduce, forge, 0, kind, 140, 8, *[1] * 8, tick, 2]
                for kind in range(MESSAGE_KINDS)]
    return [bytes([number % 3, *script]) for number, script in enumerate(scripts)]


def clients():
    request, post, ring, slot, board, table, tick, leave, join = range(9)
    scribbles = [[], [slot, 15, 3, 1, 1, 30], [slot, 1, 3, 3, 1, 40], [table, 0, 3, 1, 9, 20],
                 [board, 0, 0, 3, 0, 5, 0]]
    scripts = [[*made, *scribbles[number % 5], ring, 50, tick, 3]
               for number, made in enumerate(calls(post))]
    scripts += [[request, 0, form, kind, 24, *[0] * 8, 1, *[0] * 11, 2, 0, 0, 0, tick, 3]
                for kind in range(REQUEST_KINDS) for form in (0, 3, 4)]
    scripts += [[request, 0, 0, REQUEST_ADMIN, len(verb), *verb]
                for verb in (b"status", b"links", b"own-links", b"fabric", b"jobs", b"health",
                             b"top", b"view 0", b"config", b"record", b"standing", b"claim 1",
                             b"keys 1")]
    scripts += [[leave, 1, ring, 20, join, 0, ring, 50, *calls(post)[7], ring, 50]]
    # A call with 2^40 elements, and none for another node, once held the daemon up.
    found = [bytes.fromhex("c9ffffffc30301007ffeea2dd9e6010303012802000103030128023406031806")]
    return found + [bytes([n % 3, n // 2 % 4, *script]) for n, script in enumerate(scripts)]
