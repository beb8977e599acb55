"""The cases in which something very large leaves the caches, beside a stream of cached calls."""

from dataclasses import replace

from ..figures import Figure, at_most
from ..pauses import HUGE_DIRECTORY, OTHER_FILES, huge_file, huge_tree
from ..routes import PROXY
from ..synthetic import Tree
from .common import UNSHAPED, Case
from .metadata import life_cycle_case

AT_REST = Figure("pause at rest, ms", "quiet.max_ms", summary=max)


def pause(title: str, name: str) -> Figure:
    return Figure(f"pause {title}, ms", f"{name}.max_ms", at_most(50), summary=max)


def tree_case(name: str, what: str, tree: Tree) -> Case:
    case = life_cycle_case(name, tree, slow=True)
    return replace(
        case,
        title=f"refresh and drop {what}",
        drive=huge_tree,
        figures=(AT_REST, pause("refreshing", "refresh"), pause("dropping", "drop")),
        conf={**case.conf, "cache": {"metadata_memory": "2G"}},
    )


CASES = (
    Case(
        "huge-file",
        "a cached file of 100 GB, with 2 GiB of it in memory, changes or goes",
        UNSHAPED,
        OTHER_FILES,
        huge_file,
        (
            AT_REST,
            pause("replacing", "replaced"),
            pause("removing", "removed"),
            pause("after another host", "elsewhere"),
            pause("dropping", "dropped"),
        ),
        routes=(PROXY,),
        conf={
            "export /data": {"cache": "yes"},
            "rule bystanders": {"path": OTHER_FILES.path, "ttl": "forever", "dir_ttl": "forever"},
            "rule huge": {"path": f"/data/{HUGE_DIRECTORY}", "ttl": "0"},
            "cache": {"block_memory": "3G"},
        },
        rounds=1,
        slow=True,
    ),
    tree_case("huge-directory", "a directory of a million names", Tree(1, 1_000_000)),
    tree_case("huge-tree", "100,000 directories", Tree(100_000, 1)),
)
