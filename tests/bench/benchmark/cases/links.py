"""The cases with no cache: the use of several links, their failures, and floods."""

from ..drivers import checkpoint, idle, load, load_over_limit, removals
from ..figures import Figure, at_least, at_most, under
from ..outage import CUT_SECONDS, WATCH_SECONDS, cut_checkpoint, outage
from ..routes import DIRECT, FAILOVER_ROUTES, PROXY
from .common import (
    BIG,
    EIGHT,
    FOUR,
    P99,
    RATE,
    SLOW,
    SMALL,
    STEADY_RATE,
    UNEVEN,
    UNSHAPED,
    Case,
    cpu,
    share_of_links,
    speedup,
)

SMALL_TRANSFER = 64 << 10
SMALL_BUFFERS_MIB = 64
ONE_COMMIT = "--commit-every 64G --size 1M --depth 16 --warm-up 0"
FLOOD_BUFFERS_MIB = 64
FLOOD_CONF = {"proxy": {"buffers": f"{FLOOD_BUFFERS_MIB}M"}}
FLOOD = f"--size 1M --depth {8 * FLOOD_BUFFERS_MIB} --connections 8 --warm-up 0"
FLOOD_FIGURES = (
    Figure(
        "peak RSS, MB", "peak_rss_mb", under(FLOOD_BUFFERS_MIB * 2**20 / 1e6 + 50), summary=max
    ),
    RATE,
    Figure("JUKEBOX replies", "jukeboxes", summary=max),
)

OUTAGE_FIGURES = (
    Figure("busy links before", "busy_links", summary=min),
    Figure("reconnections", "reconnects", summary=max),
)

# Reads are verified wherever the links are the limit, so that it does not change the result.
CASES = (
    Case(
        "read",
        "1 MiB reads",
        FOUR,
        BIG,
        load("--work read --size 1M --depth 16 --verify"),
        (RATE, speedup(at_least(3.8)), P99, cpu()),
    ),
    Case(
        "files",
        "whole files of 110 KB",
        FOUR,
        SMALL,
        load("--work files --depth 16 --verify"),
        (Figure("files/s", "operations_per_s"), speedup(at_least(3.7)), P99, cpu()),
    ),
    Case(
        "write",
        "1 MiB writes to one file, COMMIT included",
        FOUR,
        None,
        load("--work write --file written --size 1M --depth 16"),
        (RATE, speedup(at_least(3.6)), P99, cpu()),
    ),
    Case(
        "read-64k",
        "1 MiB reads from a NAS that allows 64 KiB",
        FOUR,
        BIG,
        load_over_limit("--work read --verify", 8, SMALL_TRANSFER),
        (RATE, speedup(at_least(3.7)), cpu()),
        routes=(DIRECT, PROXY),
        max_transfer=SMALL_TRANSFER,
    ),
    Case(
        "write-64k",
        "1 MiB writes to one file on a NAS that allows 64 KiB, COMMIT included",
        FOUR,
        None,
        load_over_limit("--work write --file written --verify", 8, SMALL_TRANSFER),
        (RATE, speedup(at_least(3.6)), cpu()),
        routes=(DIRECT, PROXY),
        max_transfer=SMALL_TRANSFER,
    ),
    Case(
        "write-beyond-buffers",
        f"a file of 10 times buffers = {SMALL_BUFFERS_MIB}M, with one COMMIT at its end",
        FOUR,
        None,
        load(f"--work write --file written --count {10 * SMALL_BUFFERS_MIB} {ONE_COMMIT}"),
        (RATE, speedup(at_least(3.6)), P99),
        routes=(DIRECT, PROXY),
        conf={"proxy": {"buffers": f"{SMALL_BUFFERS_MIB}M"}},
    ),
    Case(
        "random",
        "random 4 KiB reads, 64 in flight",
        EIGHT,
        BIG,
        load("--work random-read --size 4K --depth 64 --verify"),
        (Figure("reads/s", "operations_per_s"), speedup(at_least(6.5)), P99, cpu()),
    ),
    Case(
        "uneven",
        "1 MiB reads, one link at a tenth of the rate",
        UNEVEN,
        BIG,
        load("--work read --size 1M --depth 16 --verify"),
        (STEADY_RATE, share_of_links(UNEVEN, at_least(90)), P99),
    ),
    Case(
        "one-writer",
        "one 1 MiB write at a time into a file that has its size, COMMIT included",
        FOUR,
        None,
        load("--work write --file written --file-size 32M --allocate --size 1M --depth 1 --verify"),
        (RATE, speedup(at_least(3)), P99),
        routes=(DIRECT, PROXY),
    ),
    Case(
        "one-appender",
        "one 1 MiB append at a time, which is never sliced, COMMIT included",
        FOUR,
        None,
        load("--work write --file written --size 1M --depth 1 --verify"),
        (RATE, speedup(at_least(0.95)), P99),
        routes=(DIRECT, PROXY),
    ),
    Case(
        "one-reader",
        "one 1 MiB read at a time",
        FOUR,
        BIG,
        load("--work read --size 1M --depth 1 --verify"),
        (RATE, speedup(at_least(3)), P99),
        routes=(DIRECT, PROXY),
    ),
    Case(
        "checkpoint",
        "8 ranks write 24 MiB each, COMMIT and RENAME, and read it back",
        (200,) * 8,
        None,
        checkpoint(8, "24M"),
        (
            Figure("write, MB/s", RATE.key),
            Figure("  x direct", RATE.key, at_least(7), relative=True),
            Figure("  longest COMMIT, ms", "max_commit_ms"),
            Figure("read, MB/s", "read_back.mb_per_s"),
            Figure("  x direct", "read_back.mb_per_s", at_least(7), relative=True),
            Figure("both, x direct", "both_mb_per_s", at_least(7), relative=True),
        ),
        routes=(DIRECT, PROXY),
        rounds=1,
    ),
    Case(
        "beside",
        "200 reads of 4 KiB a second beside 1 MiB reads",
        FOUR,
        BIG,
        load("--work read --size 1M --depth 16 --beside random-read --beside-rate 200 --verify"),
        (
            RATE,
            Figure("small p50, ms", "beside.p50_ms"),
            Figure("small p99, ms", "beside.p99_ms"),
            Figure("small p99, x direct", "beside.p99_ms", under(0.2), relative=True),
        ),
    ),
    Case(
        "remove",
        "REMOVE, one at a time, of names that the client has not looked up",
        UNSHAPED,
        None,
        removals(2000),
        (
            Figure("REMOVEs/s", "operations_per_s"),
            Figure("x direct", "operations_per_s", relative=True),
            P99,
        ),
        routes=(DIRECT, PROXY),
    ),
    Case(
        "cut-read",
        f"1 MiB reads, a busy link silent for {CUT_SECONDS} s, then watched for {WATCH_SECONDS} s",
        FOUR,
        BIG,
        outage("--work read --size 1M --depth 16 --verify", wait_for_return=True),
        (
            Figure("longest read, ms", "max_ms", at_most(120), summary=max),
            Figure("restored to data, s", "return_s", at_most(5), summary=max),
            *OUTAGE_FIGURES,
        ),
        routes=FAILOVER_ROUTES,
        rounds=1,
    ),
    Case(
        "three-links",
        "the reads of cut-read over the three links that it leaves, with no fault",
        FOUR[:3],
        BIG,
        load("--work read --size 1M --depth 16 --verify"),
        (Figure("median read, ms", "p50_ms"), Figure("longest read, ms", "max_ms", summary=max)),
        routes=(PROXY,),
    ),
    Case(
        "cut-read-shallow",
        "as cut-read, with 4 reads in flight",
        FOUR,
        BIG,
        outage("--work read --size 1M --depth 4 --verify"),
        (Figure("longest read, ms", "max_ms", at_most(120), summary=max), *OUTAGE_FIGURES),
        routes=(PROXY,),
    ),
    Case(
        "cut-write",
        f"1 MiB writes in order, read back, a busy link silent for {CUT_SECONDS} s",
        FOUR,
        None,
        # Too large to wrap, as a second pass would cover up a lost write.
        outage("--work write --file written --file-size 64G --size 1M --depth 16 --verify"),
        (
            Figure("longest write, ms", "max_ms", at_most(500), summary=max),
            Figure("longest COMMIT, ms", "max_commit_ms", summary=max),
            Figure("written again by the client", "rewrites", summary=max),
            *OUTAGE_FIGURES,
        ),
        routes=FAILOVER_ROUTES,
        rounds=1,
    ),
    Case(
        "cut-checkpoint",
        "160 MiB with one COMMIT at their end, a link silent from 114 MiB on",
        SLOW,
        None,
        cut_checkpoint(160, 114, f"--work write --file written {ONE_COMMIT}"),
        (
            Figure("sent, x the file", "sent_per_byte", at_most(1.3), summary=max),
            Figure("MiB sent before the cut", "cut_at_mib", summary=min),
            Figure("longest write, ms", "max_ms", summary=max),
            Figure("COMMIT, ms", "max_commit_ms", summary=max),
        ),
        routes=(PROXY,),
    ),
    Case(
        "idle",
        "memory with no client",
        FOUR,
        None,
        idle,
        (Figure("RSS, MB", "rss_mb", under(30), summary=max),),
        routes=(PROXY,),
        rounds=1,
    ),
    Case(
        "read-flood",
        f"reads of 8 times buffers = {FLOOD_BUFFERS_MIB}M, over 8 connections",
        SLOW,
        BIG,
        load(f"--work read --verify {FLOOD}"),
        FLOOD_FIGURES,
        routes=(PROXY,),
        conf=FLOOD_CONF,
        rounds=1,
    ),
    Case(
        "write-flood",
        f"writes of 8 times buffers = {FLOOD_BUFFERS_MIB}M, over 8 connections",
        SLOW,
        None,
        load(f"--work write --file written {FLOOD}"),
        FLOOD_FIGURES,
        routes=(PROXY,),
        conf=FLOOD_CONF,
        rounds=1,
    ),
)
