"""Prometheus metrics. Anyone may read them, so each label comes from a fixed set of our own."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import generate_latest

from homeiq_executor.events import CallChanged, Event, Finished
from homeiq_executor.record import Record
from homeiq_executor.schemas import (
    Decided,
    ErrorKind,
    Health,
    HealthStatus,
    PoolFigures,
    PoolReport,
    SandboxState,
)
from homeiq_executor.telemetry import log
from homeiq_executor.telemetry.spool import Spool

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"})
_HUNG_UP = 499  # nginx's name for it, which dashboards know
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    def __init__(self) -> None:
        registry = self._registry = CollectorRegistry()
        ProcessCollector(namespace="executor", registry=registry)
        self._requests = Counter(
            "http_requests", "HTTP requests", ("method", "path", "status"), registry=registry
        )
        self._durations = Histogram(
            "http_request_duration_seconds",
            "Time from a request's headers to its reply",
            ("method", "path"),
            buckets=_BUCKETS,
            registry=registry,
        )
        self._runs = Counter(
            "executor_runs", "Code that was sent to a sandbox", ("outcome",), registry=registry
        )
        self._phases = Histogram(
            "executor_phase_seconds",
            "Time spent in each phase of a run",
            ("phase",),
            buckets=_BUCKETS,
            registry=registry,
        )
        self._tool_calls = Counter(
            "executor_tool_calls", "Tool calls", ("effect", "outcome"), registry=registry
        )
        self._approvals = Counter(
            "executor_approvals", "Questions to the owner", ("state",), registry=registry
        )
        self._waiting = Gauge(
            "executor_approvals_waiting", "Questions that are open", registry=registry
        )
        self.phone_connected = Gauge(
            "executor_phone_connected",
            "1 while Home Assistant can pass questions to a phone",
            registry=registry,
        )
        # Prometheus sees no increase in a series that is born at 1, so these start at 0.
        for outcome in ("success", "abandoned", *get_args(ErrorKind)):
            self._runs.labels(outcome)
        for state in ("asked", *get_args(Decided)):
            self._approvals.labels(state)
        for status in (200, 401, 429, 500, 503):
            self._requests.labels("POST", "/execute", status)

    def observe(self, event: Event) -> None:
        match event:
            case Finished(record) if record.origin.method:
                self._add_request(record)
            case Finished(record) if record.origin.trigger:
                self._add_run(record)
            case CallChanged(state=state) if event.is_about_its_question:
                self._approvals.labels(state).inc()
                self._waiting.inc(1 if state == "asked" else -1)

    def _add_request(self, record: Record) -> None:
        origin = record.origin
        method = origin.method if origin.method in _METHODS else "other"
        self._requests.labels(method, origin.route, origin.status or _HUNG_UP).inc()
        self._durations.labels(method, origin.route).observe(record.seconds)
        self._add_run(record)

    def _add_run(self, record: Record) -> None:
        if record.reached_sandbox:
            self._runs.labels(record.outcome).inc()
        for phase, seconds in record.origin.phases.items():
            self._phases.labels(phase).observe(seconds)
        for call in record.calls:
            self._tool_calls.labels(call.entry.effect or "unknown", call.entry.outcome).inc()

    def text(self, health: Health, pool: PoolReport, audit: Spool) -> bytes:
        return generate_latest(_Scrape(self._registry, health, pool, audit))


@dataclass(frozen=True)
class _Scrape:
    """What has been counted, and what is read off the service at this moment."""

    counted: CollectorRegistry
    health: Health
    pool: PoolReport
    audit: Spool

    def collect(self) -> Iterator[Metric]:
        for family in self.counted.collect():
            family.samples = [s for s in family.samples if not s.name.endswith("_created")]
            yield family
        yield from self._states()
        yield from self._figures()
        if self.pool.packages:
            yield from _packages(self.pool.packages)

    def _states(self) -> Iterator[Metric]:
        info = GaugeMetricFamily("executor_info", "Always 1", labels=("version", "isolation"))
        info.add_metric((self.health.version, self.health.isolation), 1)
        health = GaugeMetricFamily(
            "executor_health", "1 for the status that /health gives", labels=("status",)
        )
        for status in get_args(HealthStatus):
            health.add_metric((status,), int(status == self.health.status))
        sandboxes = GaugeMetricFamily("executor_sandboxes", "Sandboxes", labels=("state",))
        for state in get_args(SandboxState):
            sandboxes.add_metric((state,), sum(vm.state == state for vm in self.pool.vms))
        yield from (info, health, sandboxes)

    def _figures(self) -> Iterator[Metric]:
        pool, audit = self.pool, self.audit
        gauge, counter = GaugeMetricFamily, CounterMetricFamily
        for kind, name, meaning, value in (
            (gauge, "pool_target", "Sandboxes that should be ready", pool.target),
            (gauge, "queued", "Requests that wait for a run slot", pool.queued),
            (gauge, "snapshot_age_seconds", "Age of the VM snapshot", pool.snapshot_age_seconds),
            (counter, "pool_hits", "Runs that found a sandbox ready", pool.hits),
            (counter, "pool_misses", "Runs that waited for a sandbox", pool.misses),
            (counter, "pool_failures", "Sandboxes that failed before a run", pool.failures),
            (gauge, "audit_failing", "1 while the audit log is in trouble", bool(audit.trouble)),
            (gauge, "audit_held_bytes", "Audit lines that wait in memory", audit.held_bytes),
            (counter, "audit_lost_lines", "Audit lines that found no room", audit.lost),
            (counter, "log_lost_lines", "Log lines that found no room", log.lost_lines()),
        ):
            if value is not None:
                yield kind(f"executor_{name}", meaning, value=float(value))


def _packages(pool: PoolFigures) -> Iterator[Metric]:
    """The second pool has names of its own, so that queries on the first keep their meaning."""
    sandboxes = GaugeMetricFamily(
        "executor_packages_sandboxes", "Sandboxes with packages", labels=("state",)
    )
    for state in get_args(SandboxState):
        sandboxes.add_metric((state,), sum(vm.state == state for vm in pool.vms))
    yield sandboxes
    gauge, counter = GaugeMetricFamily, CounterMetricFamily
    for kind, name, meaning, value in (
        (gauge, "loaded", "1 once the packages' template has started", pool.loaded),
        (gauge, "pool_target", "Sandboxes with packages that should be ready", pool.target),
        (counter, "pool_hits", "Runs with packages that found a sandbox ready", pool.hits),
        (counter, "pool_misses", "Runs with packages that waited for a sandbox", pool.misses),
        (counter, "pool_failures", "Sandboxes with packages that failed early", pool.failures),
    ):
        yield kind(f"executor_packages_{name}", meaning, value=float(value))
