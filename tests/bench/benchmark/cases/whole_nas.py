"""The cases in which one section of the conf file serves thousands of the NAS's exports."""

from ..figures import Figure, at_most, under
from ..routes import PROXY, Route, no_server
from ..whole_nas import FEW, MANY, many_exports
from .common import Case

FIGURES = (
    Figure("peak memory, MB", "peak_mb", under(100)),
    Figure("NAS calls while idle", "idle_calls", at_most(0), summary=max),
    Figure("export lists fetched", "export_lists"),
    Figure("mount and first read, ms", "mount_ms"),
    Figure("CPU-ms for each export", "cpu_ms"),
    Figure(f"x that with {FEW}", "growth.cpu_ms", at_most(1.5)),
    Figure("KB for each export", "kb_each"),
    Figure(f"x those with {FEW}", "growth.kb_each", at_most(1.5)),
    Figure("restart, s", "restart_s"),
)


def _case(name: str, title: str, nested: bool) -> Case:
    routes = (Route(PROXY.name, no_server),)
    return Case(name, title, (), None, many_exports(nested), FIGURES, routes, rounds=1, slow=nested)


CASES = (
    _case("whole-nas", f"mount {MANY:,} exports below a prefix", nested=False),
    _case("nested-exports", f"mount {MANY:,} exports that are nested in another", nested=True),
)
