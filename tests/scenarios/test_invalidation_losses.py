"""Catching up on the news, and checking everything where some may have been lost."""

from pathlib import Path

import pytest

from harness.caching import epoch, for_free, populate
from harness.invalidation import STREAM, TURN, Peer
from harness.redis import Engine
from harness.wait import outlast, wait_until

FIXTURES = Path(__file__).parent / "format-1"


@pytest.fixture
def engine(lab, nas):
    nas.put("/data/file")
    engine = Engine(lab, password="secret")
    engine.key_file.write_text(bytes(range(32)).hex())
    return engine


@pytest.fixture
def writer(lab, engine):
    return Peer(lab, engine)


@pytest.fixture
def reader(lab, engine):
    reader = Peer(lab, engine)
    assert reader.size("file") == 0
    reader.set_canary()
    return reader


def wait_until_published(node):
    wait_until(lambda: not node.news["backlog"] and not node.news["owes_recheck"], "the news to go")


def test_both_sides_catch_up_after_a_lost_connection(engine, writer, reader):
    writer.cut_off()
    reader.cut_off()
    writer.append("file")
    writer.wait_for_warning("other hosts have not heard")
    reader.wait_for_warning("this host has not heard")
    assert reader.size("file") == 0 and reader.news["out_of_touch_s"] >= 1
    writer.allow("on")
    wait_until_published(writer)
    reader.allow("on")
    reader.wait_for_size("file", 1)
    reader.wait_for("following")
    assert reader.news["gaps"] == 0 and "has not heard" not in str(reader.daemon.status())


def test_a_clean_restart_catches_up_and_keeps_the_rest(nas, engine, writer, reader):
    populate(nas.path("/data/sets"), 20)
    reader.daemon.run("nfsplus", "refresh", "localhost:/data")
    seen = epoch(reader.nfs, reader.nfs.find("sets"))
    assert reader.size("file") == 0
    reader.daemon.stop()
    writer.append("file")
    wait_until_published(writer)
    with engine.nodes[0].stopped():
        outlast(0.5)
        reader.start()
        assert reader.size("file") == 1
    reader.wait_for("following")
    sets = reader.nfs.find("sets")
    with for_free(reader.link):
        assert epoch(reader.nfs, sets) == seen
    assert reader.news["rechecks"] == 0


def test_a_restart_without_the_engine_checks_everything(engine, reader):
    reader.daemon.stop()
    engine.kill()
    reader.start()
    wait_until(lambda: reader.news["rechecks"] == 1, "it to stop waiting for the engine")
    assert reader.has_rechecked()
    with for_free(reader.link):
        reader.has_rechecked()


@pytest.mark.parametrize("loss", [("XTRIM", STREAM, "MAXLEN", 1), ("DEL", STREAM)])
def test_a_gap_has_the_node_check_everything(engine, writer, reader, loss):
    reader.allow("-xrange")
    writer.append("file")
    wait_until_published(writer)
    engine.run(*loss)
    reader.allow("+xrange")
    reader.wait_for_recheck()
    reader.hear_from(writer)
    assert reader.size("file") == 1 and reader.news["gaps"] == 1
    assert not reader.news["owes_recheck"]


def test_a_refused_entry_has_all_check_everything(writer, reader):
    writer.allow("-xadd")
    writer.append("file")
    writer.wait_for_warning("NOPERM")
    writer.allow("+xadd")
    reader.wait_for_recheck()
    assert reader.size("file") == 1 and writer.news["publish_failures"] > 0


def test_a_stop_publishes_what_is_pending(writer, reader):
    reader.hear_from(writer)
    writer.append("file")
    writer.daemon.stop()
    reader.wait_for_size("file", 1)
    writer.start()
    reader.hear_from(writer)
    assert not reader.has_rechecked() and not writer.news["owes_recheck"]


def test_news_left_at_a_stop_is_made_up_for_at_the_start(writer, reader):
    writer.cut_off()
    writer.append("file")
    writer.daemon.stop()
    assert "other hosts may miss some changes" in writer.daemon.log
    writer.allow("on")
    writer.start()
    reader.wait_for_recheck()
    assert reader.size("file") == 1


def test_nodes_that_crash_together_cause_one_check(lab, engine, reader):
    crashed = [Peer(lab, engine) for _ in range(3)]
    rechecks = reader.news["rechecks"]
    engine.run("SET", TURN, "as if a node had just had its turn")
    for node in crashed:
        node.daemon.kill()
        node.start()
    for node in crashed:
        node.wait_for("following")
    assert not reader.has_rechecked()
    engine.run("DEL", TURN)
    reader.wait_for_recheck()
    for node in crashed:
        wait_until_published(node)
    reader.hear_from(crashed[0])
    assert reader.news["rechecks"] == rechecks + 1


def test_a_node_that_pays_for_another_checks_everything_too(engine, writer, reader):
    nodes = writer, reader
    engine.run("SET", TURN, "as if a node had just had its turn")
    for node in nodes:
        node.allow("-xadd")
        node.append("file")
        wait_until(lambda: node.news["owes_recheck"], "the entry to be refused")
        node.allow("+xadd")
    reader.hear_from(writer)
    writer.hear_from(reader)
    for node in nodes:
        node.set_canary()
        assert not node.has_rechecked()
    engine.run("DEL", TURN)
    for node in nodes:
        node.wait_for_recheck()


def test_format_1_is_read_and_what_is_not_has_everything_checked(engine, reader):
    entry = (FIXTURES / "news-entry").read_bytes()
    engine.run("XADD", STREAM, "*", "n", entry)
    reader.wait_for_recheck()
    assert (reader.news["changes_received"], reader.news["unreadable"]) == (7, 0)

    later = (FIXTURES / "news-entry-of-a-later-format").read_bytes()
    for fields in [("n", later), ("n", entry[:-1]), ("n", bytes(10000)), ("a", 1, "b", 2)]:
        reader.set_canary()
        engine.run("XADD", STREAM, "*", *fields)
        reader.wait_for_recheck()
    assert reader.news["unreadable"] == 4
    reader.wait_for_warning("the same key_file")


@pytest.mark.parametrize("witness", ["writer", "bystander"])
def test_a_failover_that_loses_news_has_all_check_everything(lab, nas, witness):
    """The reader's own place in the stream survives, so another node must tell it."""
    nas.put("/data/file")
    engine = Engine(lab, primaries=3, replicas=True, password="secret")
    writer, reader = Peer(lab, engine), Peer(lab, engine)
    bystander = Peer(lab, engine) if witness == "bystander" else None
    primary = engine.owner(STREAM)
    replica = engine.replicas[primary]
    assert reader.size("file") == 0
    reader.allow("-xrange")
    writer.allow("-xrange")
    wait_until(lambda: replica.run("DBSIZE") > 0, "the stream to be replicated")
    replica.run("CONFIG", "SET", "masterauth", "wrong")
    primary.run("CLIENT", "KILL", "TYPE", "replica")

    writer.append("file")
    wait_until_published(writer)
    if bystander:
        wait_until(lambda: bystander.news["changes_received"], "the bystander to hear")
        writer.daemon.kill()
    primary.kill()
    engine.fail_over(replica)
    reader.allow("+xrange")
    reader.wait_for_size("file", 1)
    assert reader.news["gaps"] == 0


def test_a_stream_whose_slot_moves_loses_nothing(lab, nas):
    nas.put("/data/file")
    engine = Engine(lab, primaries=2)
    writer, reader = Peer(lab, engine), Peer(lab, engine)
    source = engine.owner(STREAM)
    (target,) = set(engine.nodes) - {source}
    assert reader.size("file") == 0
    with engine.moving([source.run("CLUSTER", "KEYSLOT", STREAM)], source, target):
        writer.append("file")
        reader.wait_for_size("file", 1)
    writer.append("file")
    reader.wait_for_size("file", 2)
    assert reader.news["gaps"] == writer.news["publish_failures"] == 0
