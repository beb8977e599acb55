"""Adaptive routing infers each directory's owner from latencies, and `--view` shows the result."""

import json

import pytest

from harness import protocol as p
from harness.conf import export, rule
from harness.wait import wait_until

# Far above what a loaded machine adds to the quickest of a few calls, and below a hedge's delay.
NON_OWNER_DELAY = 0.02

each_cache = pytest.mark.parametrize("cache", ["yes", "no"])


class OwningNodes:
    """Three nodes, each of which is slow to answer about a directory that it does not own."""

    def __init__(self, lab, owners, *rules, cache="no"):
        """`owners` maps each directory to a link's index, or to None if all are equally slow."""
        self.links = lab.links(3)
        self.owners = dict(owners)
        for directory in owners:
            lab.nas.put(f"/data/{directory}/f", b"")
        direct = lab.direct()
        self._directories = {direct.find(name + end): name for name in owners for end in ("", "/f")}
        for index, link in enumerate(self.links):
            link.replies.delay(
                NON_OWNER_DELAY, lambda call, index=index: self._is_not_owner(call, index)
            )
        conf = export("/data", *self.links, cache=cache, link_timeout="30s")
        self.proxy = lab.proxy(conf, *rules, threads=2)
        self._nfs = self.proxy.mount()
        self._files = {directory: self._nfs.find(f"{directory}/f") for directory in owners}

    def _directory_of(self, call):
        if call.procedure == p.LOOKUP:
            return self._directories.get(call.args.dir)
        return self._directories.get(call.args.handle) if call.procedure == p.GETATTR else None

    def _is_not_owner(self, call, index):
        directory = self._directory_of(call)
        return directory is not None and self.owners[directory] != index

    def work(self, rounds):
        """Returns how many calls each node got, by directory."""
        marks = [len(link.log) for link in self.links]
        for _ in range(rounds):
            for file in self._files.values():
                self._nfs.attrs(file)
        got = [[self._directory_of(s.call) for s in k.log[m:]] for k, m in zip(self.links, marks)]
        return {directory: [seen.count(directory) for seen in got] for directory in self.owners}

    def learned(self):
        return {directory["path"]: directory for directory in self.proxy.view()["learned"]}

    def learn(self):
        node_of = {node["servers"][0]: node["node"] for node in self.proxy.view()["nodes"]}

        def is_known():
            self.work(20)
            learned = self.learned()
            return all(
                learned[f"/data/{directory}"]["owners"] == [node_of[self.links[index].address]]
                for directory, index in self.owners.items()
            )

        wait_until(is_known, "the owners to be learned")

    def assert_calls_reach_owners(self):
        for directory, counts in self.work(100).items():
            assert counts[self.owners[directory]] >= 90, (directory, counts)


@each_cache
def test_each_directory_goes_to_its_owner_with_few_calls_to_other_nodes(lab, cache):
    nodes = OwningNodes(lab, {"a": 0, "b": 1, "c/d/e": 2}, cache=cache)
    nodes.learn()
    nodes.assert_calls_reach_owners()


@each_cache
def test_it_follows_a_directory_that_moves(lab, cache):
    nodes = OwningNodes(lab, {"a": 0, "b": 1}, cache=cache)
    nodes.learn()
    nodes.owners["a"] = 2
    nodes.learn()
    nodes.assert_calls_reach_owners()


@each_cache
def test_a_directory_and_its_parent_have_different_owners(lab, cache):
    nodes = OwningNodes(lab, {"a": 0, "a/b": 1}, cache=cache)
    nodes.learn()
    nodes.assert_calls_reach_owners()


@each_cache
def test_no_owner_is_invented_where_all_nodes_are_alike(lab, cache):
    nodes = OwningNodes(lab, {"a": None}, cache=cache)
    wait_until(lambda: nodes.work(20) and nodes.learned()["/data/a"]["complete"], "the times")
    # A link that happens to measure slow rests for a while, but an owner would keep the calls.
    wait_until(lambda: min(nodes.work(30)["a"]) >= 5, "each node to get its share")
    directory = nodes.learned()["/data/a"]
    assert directory["owners"] == [] and len(directory["times"]) == 3


@pytest.mark.threaded
def test_a_learned_owner_that_is_down_is_left(lab):
    nodes = OwningNodes(lab, {"a": 0})
    nodes.learn()
    nodes.links[0].refuse()
    nodes.proxy.wait_for(nodes.links[0], "down")
    assert sum(nodes.work(10)["a"][1:]) >= 10


def test_a_rule_outranks_what_the_times_say(lab):
    nodes = OwningNodes(lab, {"a": 0}, rule("/data/a", servers="127.0.0.12"))
    assert nodes.work(20)["a"] == [0, 20, 0]
    assert "/data/a" not in nodes.learned()


@each_cache
def test_the_table_and_the_json_keep_names_as_text(lab, cache):
    owned = rule("/data/r", servers="127.0.0.12-13")
    nodes = OwningNodes(lab, {"a\x1b[2J\n\\": 0}, owned, cache=cache)
    name = r"/data/a\x1b[2J\x0a\\"
    wait_until(lambda: nodes.work(20) and nodes.learned()[name]["owners"] == [1], "the owner")
    for program, *words in (["nfsplus-status"], ["nfsplus", "status"]):
        done = nodes.proxy.run(program, *words, "--view")
        lines = done.stdout.splitlines()
        assert done.returncode == 0
        assert lines[:10] == [
            "/data  routing: adaptive",
            "NODE  STATE  SERVERS",
            "1     up     127.0.0.11",
            "2     up     127.0.0.12",
            "3     up     127.0.0.13",
            "",
            "OWNERS BY RULE    DIRECTORY",
            "2,3               /data/r",
            "",
            "OWNERS INFERRED    FASTEST    OTHERS      CALLS  DIRECTORY",
        ]
        owner, fastest, _, others, _, calls, path = lines[10].split()
        assert (owner, path) == ("1", name) and int(calls) >= 20
        assert float(fastest) < NON_OWNER_DELAY * 1000 <= float(others)
        assert all(len(line) <= 80 and line.isprintable() for line in lines)


def test_only_root_is_told_the_names_of_directories_in_use(lab):
    nodes = OwningNodes(lab, {"secret": 0})
    nodes.learn()
    table, text = (
        nodes.proxy.run_as_nobody("nfsplus-status", "--view", *more).stdout
        for more in ([], ["--json"])
    )
    assert "(not named)" in table and "secret" not in table + text
    assert {directory["path"] for directory in json.loads(text)["exports"][0]["learned"]} == {None}


def test_view_without_a_daemon_or_with_another_command(lab):
    daemon = lab.daemon(export("/data", "127.0.0.11"))
    assert daemon.run("nfsplus-status", "--view").returncode == 3
    done = daemon.run("nfsplus", "datasets", "--view")
    assert done.returncode == 64 and "--view is for status" in done.stderr
