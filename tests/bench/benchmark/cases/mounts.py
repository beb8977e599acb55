"""Programs on a real mount, beside the other ways to give them the same files."""

from dataclasses import replace

from mounted import programs

from .. import contents, mounts
from ..datasets import Links
from ..drivers import Driver
from ..figures import Figure, Target, at_least, at_most, under
from ..routes import CACHE_DIR, DIRECT, HAPROXY_16, PROXY, MountStyle, Route, no_server, proxy_with
from .common import FOUR, RATE, UNSHAPED, Case

# The guest has one CPU and slow system calls, so faster links would not be the limit.
LINKS: Links = (100,) * 4
MEBIBYTES = 96
LOADERS, FILE_SIZE = 8, 110_000
EPOCH_FILES, LARGE_EPOCH_FILES, SMALL_GUEST_MB = 800, 1600, 128
SAMPLED_PAGES = 300
READ_BACK_PAUSE = 4

MODEL = contents.one_file("model", MEBIBYTES)
TABLE = contents.one_file("table", 512)
IMAGES = contents.numbered_files("images", EPOCH_FILES, FILE_SIZE)
MANY_IMAGES = contents.numbered_files("many-images", LARGE_EPOCH_FILES, FILE_SIZE)

MOUNTED_DIRECT = replace(DIRECT, mount=MountStyle("nconnect=4"))
STOCK = replace(DIRECT, name="stock", mount=MountStyle("nconnect=16,fsc,nocto,actimeo=3600"))
MOUNTED_HAPROXY = replace(HAPROXY_16, mount=MountStyle("nconnect=16"))
SQUASHFS = replace(DIRECT, name="squashfs", mount=MountStyle("nconnect=4", packed=True))
WRITING_PEERS = (MOUNTED_DIRECT, STOCK, MOUNTED_HAPROXY)
PEERS = (*WRITING_PEERS, SQUASHFS)
# "stock" and "squashfs" do not see changes on the NAS, and this is the daemon on the same terms.
WITH_TTL = proxy_with("nfsplus-ttl", {"export /data": {"ttl": "forever", "dir_ttl": "forever"}})
TRUSTING = proxy_with("trust", {"cache": {"keep_written": "trust"}})
_DEFAULTS = {"export /data": {"cache": "yes"}}


def _case(
    name: str,
    title: str,
    drive: Driver,
    figures: tuple[Figure, ...],
    routes: tuple[Route, ...] = (*PEERS, PROXY),
) -> Case:
    return Case(name, title, LINKS, None, drive, figures, routes, _DEFAULTS, guest_mb=1024)


def _speed(
    target: Target | None = None, step: str = "", peers: tuple[Route, ...] = PEERS
) -> tuple[Figure, ...]:
    """Returns the figures of a program's run, or of a later step of it."""
    key = f"{step}." if step else ""
    names = tuple(peer.name for peer in peers)
    return (
        Figure(f"{step}, seconds".removeprefix(", "), f"{key}seconds"),
        Figure("  speed, x direct", f"{key}per_s", target, relative=True),
        Figure("  time, x the best peer", f"{key}seconds", at_most(1), relative=True, bases=names),
        Figure("  guest's CPU, s", f"{key}guest_cpu_s"),
        Figure("  proxy's CPU, s", f"{key}proxy_cpu_s"),
    )


def _fetched(target: Target | None = None, key: str = "fetched_per_byte") -> Figure:
    return Figure("  fetched, x wanted", key, target, summary=max)


def _calls(target: Target | None = None, key: str = "nas_calls") -> Figure:
    return Figure("  NAS calls, x direct", key, target, relative=True)


def _model(shares: int, ranks: int) -> Driver:
    wanted = MODEL.size * ranks // shares
    return mounts.cold(MODEL, programs.load_model, wanted, shares=shares, ranks=ranks)


def _samples(mapped: bool) -> Driver:
    wanted = SAMPLED_PAGES * programs.PAGE
    return mounts.cold(TABLE, programs.sample_pages, wanted, count=SAMPLED_PAGES, mapped=mapped)


_CAT = mounts.cold(MODEL, programs.read, size=128 << 10)
_EPOCH = {"files": EPOCH_FILES, "loaders": LOADERS, "seed": 1}

_COMPARISONS = (
    _case(
        "mount-read",
        f"one sequential reader of {MEBIBYTES} MiB",
        mounts.cold(MODEL, programs.read),
        (RATE, *_speed(at_least(3.9))),
    ),
    _case(
        "mount-cat",
        "the same in reads of 128 KiB, as cat and cp make them",
        _CAT,
        (RATE, *_speed(at_least(3.9))),
    ),
    _case(
        "mount-model",
        "that file, mapped and touched in shuffled runs of 3 MiB",
        _model(shares=1, ranks=1),
        (RATE, *_speed(at_least(3.6)), _fetched(at_most(1.05))),
    ),
    _case(
        "mount-rank",
        "one rank's share of it, the first quarter of each run",
        _model(shares=4, ranks=1),
        (RATE, *_speed(at_least(2.5)), _fetched(at_most(2))),
    ),
    _case(
        "mount-ranks",
        "eight ranks, each of which touches its eighth of each run",
        _model(shares=8, ranks=8),
        (RATE, *_speed(), _fetched(at_most(1.05))),
    ),
    _case(
        "mount-random",
        f"{SAMPLED_PAGES} reads of 4 KiB at random",
        _samples(mapped=False),
        (*_speed(), _fetched(at_most(2))),
    ),
    _case(
        "mount-epoch",
        f"a cold epoch of {EPOCH_FILES} files of 110 KB, {LOADERS} loaders",
        mounts.cold(IMAGES, programs.epoch, IMAGES.size, **_EPOCH),
        (RATE, *_speed(at_least(3.7))),
    ),
    replace(
        _case(
            "mount-second-epoch",
            f"a second epoch of {MANY_IMAGES.size >> 20} MiB, with {SMALL_GUEST_MB} MiB of RAM",
            mounts.second_epoch(MANY_IMAGES, LINKS, LARGE_EPOCH_FILES, LOADERS),
            (RATE, *_speed(), Figure("MB on the links", "link_mb")),
            (*PEERS, PROXY, WITH_TTL),
        ),
        guest_mb=SMALL_GUEST_MB,
        # The daemon is outside the guest, and gets the memory that it would have inside.
        conf=_DEFAULTS | {"cache": {"dirs": CACHE_DIR, "block_memory": f"{SMALL_GUEST_MB // 10}M"}},
    ),
    _case(
        "mount-checkpoint",
        f"write {MEBIBYTES} MiB and fsync; read it {READ_BACK_PAUSE} s later, caches dropped",
        mounts.checkpoint(MEBIBYTES, READ_BACK_PAUSE),
        (
            RATE,
            *_speed(at_least(3.6), peers=WRITING_PEERS),
            *_speed(step="again", peers=WRITING_PEERS),
            _fetched(at_most(0.05), "again.fetched_per_byte"),
        ),
        (*WRITING_PEERS, PROXY),
    ),
    _case(
        "mount-read-back",
        "the same, read at once",
        mounts.checkpoint(MEBIBYTES, 0),
        (
            Figure("write, seconds", "seconds"),
            Figure("read, seconds", "again.seconds"),
            _fetched(key="again.fetched_per_byte"),
        ),
        (PROXY, TRUSTING),
    ),
    _case(
        "mount-remove",
        "look up and remove 1,000 files",
        mounts.removals(1000),
        (*_speed(peers=WRITING_PEERS), _calls(at_most(1.1))),
        (*WRITING_PEERS, PROXY),
    ),
    _case(
        "mount-list",
        "ls -lR of 5,000 files in 50 directories; again with the kernel's caches dropped",
        mounts.twice(contents.tree("tree", 50, 100), programs.list_tree),
        (*_speed(), _calls(), *_speed(step="again"), _calls(key="again.nas_calls")),
        (*PEERS, PROXY, WITH_TTL),
    ),
    _case(
        "mount-import",
        "import NumPy and part of Python's library; again with the kernel's caches dropped",
        mounts.twice(contents.python_environment("python"), programs.import_modules),
        (*_speed(), *_speed(step="again")),
        (*PEERS, PROXY, WITH_TTL),
    ),
    _case(
        "mount-source",
        "unpack the daemon's source with tar, and remove it",
        mounts.unpack_and_remove,
        (
            *_speed(peers=WRITING_PEERS),
            _calls(),
            *_speed(step="remove", peers=WRITING_PEERS),
            _calls(key="remove.nas_calls"),
        ),
        (*WRITING_PEERS, PROXY),
    ),
)

# Each differs from the package's mount in one setting.
_TUNINGS = (
    PROXY,
    *(replace(PROXY, name=f"nconnect={n}", mount=MountStyle(f"nconnect={n}")) for n in (1, 16)),
    replace(PROXY, name="size=128K", mount=MountStyle("rsize=131072,wsize=131072")),
    *(
        replace(PROXY, name=f"ahead={size}K", mount=MountStyle(read_ahead_kb=size))
        for size in (128, 512, 4096)
    ),
)


def _tuning(name: str, title: str, drive: Driver, *steps: str, links: Links = LINKS) -> Case:
    figures = tuple(
        figure
        for key in ("", *(f"{step}." for step in steps))
        for figure in (
            Figure(f"{key}seconds".replace(".", ", "), f"{key}seconds"),
            Figure("  speed, x the package's", f"{key}per_s", relative=True, bases=(PROXY.name,)),
            Figure("  MB on the links", f"{key}link_mb"),
        )
    )
    return replace(_case(name, title, drive, figures, _TUNINGS), links=links, slow=True)


_CHANGES = Case(
    "mount-change",
    "30 changes on one host show to a program on another, with ttl = forever",
    UNSHAPED,
    None,
    mounts.changes_between_hosts(30, "nocto,actimeo=3600"),
    (
        Figure("median delay, ms", "p50_ms"),
        Figure("longest, ms", "max_ms", under(1000), summary=max),
        Figure("actimeo=3600: median, ms", "trusting.p50_ms"),
        Figure("actimeo=3600: longest, ms", "trusting.max_ms", under(1000), summary=max),
    ),
    (Route(PROXY.name, no_server),),
    rounds=1,
    guest_mb=1024,
)

CASES = (
    *_COMPARISONS,
    _CHANGES,
    _tuning("tune-read", "mount-read, twice", mounts.twice(MODEL, programs.read), "again"),
    _tuning("tune-cat", "mount-cat", _CAT),
    replace(
        _tuning("tune-uncached", "mount-cat with cache = no", _CAT, links=FOUR),
        conf={},
        round_trip_ms=5,
    ),
    _tuning("tune-model", "mount-model", _model(shares=1, ranks=1)),
    _tuning("tune-rank", "mount-rank", _model(shares=4, ranks=1)),
    _tuning("tune-mapped", "mount-random through a mapping", _samples(mapped=True), links=UNSHAPED),
    _tuning(
        "tune-epoch",
        "mount-epoch, twice",
        mounts.twice(IMAGES, programs.epoch, **_EPOCH),
        "again",
    ),
    _tuning("tune-checkpoint", "mount-checkpoint", mounts.checkpoint(MEBIBYTES, 0), links=UNSHAPED),
)
