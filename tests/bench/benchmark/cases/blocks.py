"""The cases of the block cache. Every byte that loadgen reads is verified."""

from .. import blocks, synthetic
from ..datasets import Dataset
from ..drivers import load
from ..epochs import Model
from ..figures import Figure, at_least, at_most, under
from ..routes import CACHE_DIR, DIRECT, PROXY, Conf
from ..synthetic import Tree
from .common import (
    BIG,
    BYTES_PER_FILE,
    FOUR,
    RATE,
    SMALL,
    STEADY_RATE,
    UNSHAPED,
    Case,
    share_of_links,
    speedup,
)

BOTH = (DIRECT, PROXY)
MIB = 2**20

# These differ only in their paths and their bytes.
IMAGES = Dataset("first", "110000", files=3000, parent="images", digits=5)
SIBLING = Dataset("second", "110000", files=3000, parent="images", digits=6)
UNRELATED = Dataset("third", "110000", files=3000, parent="photos", digits=7)

SHARDS = Dataset("shards", "143000000", files=4)
TINY = Dataset("tiny", "3000", files=8000)

# The rates are the real ones. RetinaNet has fewer files; ResNet-50 has fewer and smaller shards,
# and smaller batches, so that an epoch still has many steps.
RETINANET = Model(Dataset("retinanet", "323000", files=480), 323_000, 505, batch=12)
RESNET = Model(Dataset("resnet", "11500000", files=16), 115_000, 205e6 / 115_000, batch=40)

HIT_PERCENT = 45
HALF = str(IMAGES.size // 2)


def conf(export: dict[str, str] | None = None, **cache: str) -> dict[str, dict[str, str]]:
    """The datasets are new, and a finite ttl trusts a file only as long as it was unchanged."""
    usual = {"cache": "yes", "read_only": "yes", "ttl": "forever", "dir_ttl": "forever"}
    disks = {"dirs": CACHE_DIR, "min_free": "1%"} if "disk_size" in cache else {}
    return {"export /data": usual | (export or {}), "cache": {"block_memory": "1G"} | disks | cache}


def training_case(name: str, title: str, model: Model, unit: str) -> Case:
    figures = tuple(
        figure
        for number in range(1, blocks.EPOCHS + 1)
        for figure in (
            Figure(f"epoch {number}, {unit}/s", f"epoch{number}.samples_per_s"),
            Figure("  accelerator use, %", f"epoch{number}.accelerator_percent"),
        )
    )
    title = f"{title}, listed, {model.loaders} loaders, {model.samples_per_s:,.0f} {unit}/s needed"
    return Case(
        name, title, FOUR, model.dataset, blocks.training(model), figures, BOTH, conf(), rounds=2
    )


def warmed_figures(name: str) -> tuple[Figure, ...]:
    return (
        Figure(f"{name}, MB/s", f"{name}.mb_per_s"),
        Figure("  x direct", f"{name}.mb_per_s", at_least(20), relative=True),
        Figure("  % from the NAS", f"{name}.nas_percent", under(1), summary=max),
        Figure("  % from the disk", f"{name}.disk_read_percent"),
    )


def half_case(tier: str, settings: Conf, *more: Figure) -> Case:
    return Case(
        f"half-{tier}",
        f"epochs 2 to {blocks.EPOCHS + 1} over files of 110 KB, listed, with {tier} for half",
        FOUR,
        IMAGES,
        blocks.steady_state(IMAGES),
        (Figure("hits, %", "hit_percent", at_least(HIT_PERCENT)), RATE, *more),
        (PROXY,),
        settings,
    )


def replacement_case(name: str, place: str, new: Dataset) -> Case:
    figures = (
        Figure(f"first epoch at {HIT_PERCENT}%", "epochs", at_most(4), summary=max),
        Figure("hits before, %", "old.hit_percent"),
        *(
            Figure(f"  in new epoch {number}", f"epoch{number}.hit_percent")
            for number in range(1, blocks.MAX_EPOCHS + 1)
        ),
    )
    title = f"a dataset {place} replaces one, both listed, with memory for half of one"
    drive = blocks.replacement(IMAGES, new, HIT_PERCENT)
    return Case(name, title, FOUR, IMAGES, drive, figures, (PROXY,), conf(block_memory=HALF), 2)


def warm_case(name: str, what: str, dataset: Dataset) -> Case:
    figures = (
        Figure("MB/s", STEADY_RATE.key),
        share_of_links((400,) * 4, at_least(90)),
        Figure("% left on the NAS", "after.nas_percent", under(1), summary=max),
    )
    title = f"nfsplus warm of {dataset.files:,} {what}, listed, into memory"
    return Case(name, title, FOUR, None, blocks.warming(dataset, BIG), figures, BOTH, conf())


# The caches are small, so that other memory cannot hide in what they leave unused.
METADATA_MIB = 16
BUFFERS_MIB = 32


def bounded(block_mib: int, metadata_mib: int, export: dict[str, str], **cache: str) -> Conf:
    sizes = {"block_memory": f"{block_mib}M", "metadata_memory": f"{metadata_mib}M"}
    proxy = {"buffers": f"{BUFFERS_MIB}M", "threads": "4"}
    return conf(export, **sizes, **cache) | {"proxy": proxy}


def peak(label: str, key: str, cache_mib: int) -> Figure:
    bound = (cache_mib + BUFFERS_MIB) * MIB / 1e6 + 50
    return Figure(label, key, under(bound), summary=max)


CHURN_MIB = 128
CHURNED = (SMALL, RESNET.dataset, TINY, RETINANET.dataset, IMAGES, RESNET.dataset, SMALL)


def churn_case(tier: str, block_mib: int, **cache: str) -> Case:
    return Case(
        f"churn-{tier}",
        f"files of 3 KB to 11 MB, listed, displace each other in {CHURN_MIB}M of {tier}, 4 workers",
        UNSHAPED,
        None,
        blocks.churn(CHURNED, CHURN_MIB * MIB),
        (
            peak("peak RSS, MB", "peak_rss_mb", block_mib + METADATA_MIB),
            # Without this, a cache that stored nothing would pass.
            Figure("times filled", "turnover", at_least(3), summary=min),
        ),
        (PROXY,),
        bounded(block_mib, METADATA_MIB, {}, **cache),
        rounds=1,
    )


def index_case(name: str, tree: Tree, block_mib: int) -> Case:
    ports = {"port": str(synthetic.PORT), "mount_port": str(synthetic.PORT)}
    metadata_mib = tree.files * BYTES_PER_FILE // MIB  # warm fails if the tree is evicted
    return Case(
        name,
        f"warm {tree.files:,} synthetic files of {tree.file_size:,} bytes to disk, and restart",
        UNSHAPED[:1],
        None,
        blocks.large_index(tree),
        (
            peak("peak RSS, MB", "filled.peak_rss_mb", block_mib + metadata_mib),
            peak("  once reloaded", "reloaded.peak_rss_mb", block_mib + metadata_mib),
            Figure("index a file, bytes", "filled.index_per_file"),
            Figure("disk a file, bytes", "filled.disk_per_file"),
            Figure("warm, s", "warm_s"),
            Figure("restart, s", "restart_s"),
        ),
        (PROXY,),
        bounded(block_mib, metadata_mib, ports, disk_size="8G"),
        rounds=1,
        tree=tree,
        slow=True,
    )


CASES = (
    training_case("retinanet", "training on files of 323 KB", RETINANET, "files"),
    training_case("resnet", "training on shards of 11.5 MB", RESNET, "samples"),
    Case(
        "warmed",
        "an epoch over files of 110 KB, listed: after nfsplus warm, at once after a restart, and "
        f"{blocks.PAUSE} s after another",
        FOUR,
        IMAGES,
        blocks.after_warm(IMAGES),
        (*warmed_figures("warmed"), *warmed_figures("restarted"), *warmed_figures("settled")),
        BOTH,
        conf(disk_size="2G"),
    ),
    half_case("memory", conf(block_memory=HALF)),
    half_case(
        "disk",
        # Data cached in memory would add to the half that the disk holds.
        conf(block_memory="64M", disk_size=HALF)
        | {"rule images": {"path": IMAGES.path, "tier": "disk"}},
        Figure("disk writes, % of reads", "disk_write_percent", under(5)),
        Figure("  in epoch 1", "fill_write_percent"),
    ),
    replacement_case("replace-sibling", "in a sibling directory", SIBLING),
    replacement_case("replace-other", "under another top directory", UNRELATED),
    Case(
        "cold-reader",
        "one reader of a cold file, 128 KiB at a time",
        FOUR,
        BIG,
        load(f"--work read --size 128K --depth 1 --count {BIG.size >> 17} --warm-up 0 --verify"),
        (RATE, speedup(at_least(3.5))),
        BOTH,
        conf(),
    ),
    Case(
        "prefetch",
        "a first epoch over files of 110 KB, listed, with prefetch and 4 loaders",
        FOUR,
        IMAGES,
        blocks.first_epoch(IMAGES, loaders=4),
        (
            Figure("files/s", "operations_per_s"),
            speedup(at_least(3)),
            Figure("NAS bytes, % of reads", "nas_percent"),
            Figure("round trip, ms", "round_trip_ms"),
        ),
        BOTH,
        conf({"prefetch": "yes"}),
        round_trip_ms=2,
    ),
    warm_case("warm-files", "files of 110 KB", IMAGES),
    warm_case("warm-shards", "shards of 143 MB", SHARDS),
    Case(
        "warm-beside",
        "a first epoch over files of 110 KB, listed, alone and beside a warm-up of shards",
        FOUR,
        None,
        blocks.beside_warm(IMAGES, SIBLING, SHARDS),
        (
            Figure("alone, files/s", "alone.operations_per_s"),
            Figure("  p99, ms", "alone.p99_ms"),
            Figure("beside, files/s", "beside.operations_per_s"),
            Figure("  p99, ms", "beside.p99_ms"),
            Figure("  % of alone", "kept_percent"),
        ),
        (PROXY,),
        conf(block_memory="2G"),
    ),
    churn_case("memory", CHURN_MIB),
    churn_case("disk", 32, disk_size=f"{CHURN_MIB}M"),
    index_case("million-blocks", Tree(1000, 1000, file_size=1000), 256),
)
