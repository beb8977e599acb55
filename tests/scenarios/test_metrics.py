"""What Prometheus gets, and that the manual, the alert rules and the dashboard agree with it."""

import contextlib
import json
import re
import shutil
import subprocess
import urllib.parse
from pathlib import Path

import pytest

from conftest import cannot_run
from harness import protocol as p
from harness.blocks import cache
from harness.conf import export, section
from harness.memcached import Memcached, wait_for_tier
from harness.prometheus import ADDRESS, Scrape, get
from harness.redis import Redis
from harness.service import Service
from harness.wait import WAIT_TIMEOUT, wait_until

TOP = Path(__file__).parents[2]
MONITORING = TOP / "scripts/monitoring"
PROMETHEUS = "127.0.0.1:9090"


@pytest.fixture(autouse=True)
def tools():
    if not (shutil.which("prometheus") and shutil.which("promtool")):
        cannot_run("they need prometheus and promtool")


def promtool(*arguments, text=None):
    command = ["promtool", *arguments]
    done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=WAIT_TIMEOUT)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def proxy(lab, link):
    """A daemon with every feature that has metrics turned on."""
    limit = section("limit host", rate="1G", iops=100000)
    shared = export("/data", link, cluster_name="fleet"), Memcached(lab, 1, Redis(lab)).conf()
    proxy = lab.proxy(*shared, cache(lab.disk()), limit, metrics=ADDRESS)
    wait_for_tier(proxy)
    wait_until(lambda: "\nnfsplus_link_round_trip" in Scrape().text, "a round trip")
    return proxy


def dashboard_queries():
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel.get("targets", [])]


def test_the_values_are_those_of_the_status(proxy, link, nfs):
    file = nfs.create("secret-name")
    nfs.write(file, 0, bytes(3000))
    nfs.ok(p.READ, handle=file, count=200)
    nfs.lookup(nfs.root, "absent")
    wait_until(lambda: Scrape().value("nfsplus_export_errors_total", status="NOENT"), "a scrape")
    scrape, status = Scrape(), proxy.status()
    value = scrape.value
    promtool("check", "metrics", text=scrape.text)
    assert "secret-name" not in scrape.text
    assert value("nfsplus_build_info", version=status["version"]) == 1
    assert value("nfsplus_workers_alive") == 1
    assert value("nfsplus_warnings") == len(status["warnings"])
    assert value("nfsplus_buffers_limit_bytes") == 256 << 20
    assert value("nfsplus_export_calls_total", export="/data", procedure="WRITE") == 1
    assert value("nfsplus_export_written_bytes_total") == 3000
    assert value("nfsplus_export_read_bytes_total") == 200
    assert value("nfsplus_link_written_bytes_total", server=link.address, local="127.0.0.1") == 3000
    assert [value("nfsplus_link_state", state=state) for state in ("up", "down")] == [1, 0]
    times, name = status["exports"][0]["latency"]["nas"], "nfsplus_export_call_duration_seconds"
    assert value(f"{name}_count", source="nas") == value(f"{name}_bucket", source="nas", le="+Inf")
    assert value(f"{name}_count", source="nas") == times["count"] == 4
    assert value(f"{name}_sum", source="nas") == pytest.approx(times["sum_s"])
    for bound, count in times["buckets"]:
        assert value(f"{name}_bucket", source="nas", le=f"{bound:g}") == count

    def round_trips_agree():
        seconds = Scrape().value("nfsplus_link_round_trip_seconds")
        return seconds == pytest.approx(proxy.link(link)["rtt_ms"] / 1000, rel=0.9)

    wait_until(round_trips_agree, "the round trip to be in seconds")


def test_label_values_are_escaped(lab, link):
    name = "/a,b\\c{é}"
    lab.proxy(export(name, link, path="/data"), metrics=ADDRESS)
    scrape = Scrape()
    promtool("check", "metrics", text=scrape.text)
    assert scrape.value("nfsplus_export_health", export=name, health="ok") == 1


def test_every_metric_has_a_value_and_is_in_the_manual(proxy):
    scrape = Scrape()
    assert scrape.families.keys() <= {name.removesuffix("_sum") for name, _, _ in scrape.samples}
    rows = [
        f"| `{name}` | {family.type} | {', '.join(family.labels)} | {family.help} |"
        for name, family in scrape.families.items()
    ]
    manual = (TOP / "doc/metrics.md").read_text()
    assert re.findall(r"^\| `(?:nfsplus|process)_.*", manual, re.MULTILINE) == rows


@pytest.mark.parametrize("file", ["alerts.yml", "dashboard.json"])
def test_the_series_in_use_exist(proxy, file):
    text = (MONITORING / file).read_text().replace('\\"', '"')
    selectors = re.findall(r"\b((?:nfsplus|process)_\w+)(?:\{(.*?)\})?", text)
    samples = Scrape().samples
    assert len(selectors) > 10
    for name, matchers in selectors:
        series = [labels for found, labels, _ in samples if found == name]
        assert series, f"there is no {name}"
        for label, words in re.findall(r'(\w+)[=!~]+"([^"$]*)"', matchers):
            assert set(words.split("|")) <= {labels[label] for labels in series}


def test_every_alert_passes_its_case_and_is_in_the_manual():
    promtool("test", "rules", MONITORING / "alerts.test.yml")
    alerts, cases, manual = (
        set(re.findall(r"Nfsplus\w+", file.read_text()))
        for file in (
            MONITORING / "alerts.yml",
            MONITORING / "alerts.test.yml",
            TOP / "doc/monitoring.md",
        )
    )
    assert alerts == cases == manual != set()


def query(expression):
    """Returns the values of a PromQL expression, or none while Prometheus starts."""
    try:
        status, text = get(f"/api/v1/query?query={urllib.parse.quote(expression)}", PROMETHEUS)
    except ConnectionRefusedError:
        return []
    assert status in (200, 503), f"{expression}: {text}"
    results = json.loads(text)["data"]["result"] if status == 200 else []
    return [float(result["value"][1]) for result in results]


def test_a_real_prometheus_gives_percentiles_and_fills_the_dashboard(proxy, nfs, tmp_path):
    job = {"job_name": "nfsplus", "static_configs": [{"targets": [ADDRESS]}]}
    conf = {
        "global": {"scrape_interval": "500ms"},
        "rule_files": [str(MONITORING / "alerts.yml")],
        "scrape_configs": [job],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(conf))
    file = nfs.create("file")
    prometheus = Service(
        "prometheus",
        f"--config.file={tmp_path}/prometheus.yml",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address={PROMETHEUS}",
    )
    buckets = 'nfsplus_export_call_duration_seconds_bucket{source="nas"}'
    median = f"histogram_quantile(0.5, rate({buckets}[1m])) > 0"

    def measured():
        nfs.write(file, 0, b"data")
        nfs.lookup(nfs.root, "absent")
        return query(median)

    with contextlib.ExitStack() as stack:
        stack.callback(prometheus.kill)
        wait_until(measured, "Prometheus to see calls")
        assert 10e-6 < query(median)[0] < 1
        variables = {"$__rate_interval": "1m", "$instance": ".*", "$export": ".*"}
        for expression in dashboard_queries():
            filled = re.sub(r"\$\w+", lambda match: variables[match[0]], expression)
            # A healthy daemon has nothing for the panels that leave zeros out.
            assert query(filled.removesuffix(" > 0")), f"nothing for {expression}"
