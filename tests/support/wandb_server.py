"""A stand-in for wandb's server, on loopback, for the real wandb client to talk to.

In a test, the `wandb_server` fixture starts one and points the `sweep` fixture's programs at it:

    wandb_server.script([Run("k3x9", "warm-sweep-1", {"width": 64}), ...])  # optional
    sweep(hurried(SOURCE))  # calls wandb.sweep, then wandb.agent(id, train, count=...)
    assert wandb_server.runs["k3x9"].summary["loss"] == 0.5

    path = wandb_server.add_sweep({"program": "train.py"}, [Run("k3x9"), ...])
    sweep([*HURRIED_WANDB, "agent", path])

A sweep with no script runs the grid of its parameters' values.

As a script, it runs a command against a new server and then lists the runs:

    scripts/lib/loopback-only python tests/support/wandb_server.py python my_sweep.py
"""

import gzip
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ENTITY = "team"
PROJECT = "tests"

# An agent asks for one run every five seconds, whatever the server does. These shorten that pause
# and change nothing else. Pass `count` to wandb.agent as well, or it idles for up to ten seconds
# after the last run.
_SHORTEN_PAUSES = (
    "import wandb.agents.pyagent, wandb.wandb_agent; "
    "wandb.agents.pyagent.Agent.HEARTBEAT_SLEEP_SECONDS = 0.05; "
    "wandb.wandb_agent.Agent.POLL_INTERVAL = 0.05"
)
HURRIED_WANDB = [sys.executable, "-c", f"{_SHORTEN_PAUSES}; import wandb.cli.cli as c; c.cli()"]


def hurried(source):
    """The program with the agent's pause shortened where it imports wandb. No line moves."""
    source, count = re.subn(r"(?m)^( *import wandb)$", rf"\1; {_SHORTEN_PAUSES}", source, count=1)
    assert count == 1, "The program has no line `import wandb`."
    return source


@dataclass
class Run:
    """A run: the first fields are its script, and the rest is what the client reported."""

    id: str
    name: str | None = None
    parameters: dict = field(default_factory=dict)
    # Asked at each heartbeat while the run is going, such as `(tmp_path / "ready").exists`.
    stop_when: Callable[[], bool] = lambda: False
    # The agent answers "stop" with SIGTERM or an exception, and "exit" with SIGKILL and its end.
    stop_with: str = "stop"

    sweep: str | None = None
    state: str = "pending"  # assigned, running, then finished, failed or killed
    exit_code: int | None = None
    config: dict = field(default_factory=dict)
    summary: dict = field(default_factory=dict)
    history: list = field(default_factory=list)


class WandbServer:
    """`runs` maps IDs to runs. `unanswered` lists the requests that it did not understand."""

    def __init__(self, folder):
        self.runs = {}
        self.unanswered = []
        self._folder = Path(folder)
        self._sweeps = {}
        self._script = None
        self._lock = threading.RLock()
        self._http = _HttpServer(("127.0.0.1", 0), _Handler)
        self._http.backend = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    @property
    def environment(self):
        """Points the client here, and turns off all that would reach any other address."""
        return {
            "WANDB_BASE_URL": self.url,
            "WANDB_API_KEY": "0" * 40,
            "WANDB_ENTITY": ENTITY,
            "WANDB_PROJECT": PROJECT,
            "WANDB_MODE": "online",
            "WANDB_ERROR_REPORTING": "false",  # and telemetry
            "WANDB_X_DISABLE_STATS": "true",  # and the probes of cloud metadata
            "WANDB_X_DISABLE_META": "true",
            "WANDB_X_DISABLE_MACHINE_INFO": "true",
            "WANDB_DISABLE_CODE": "true",
            "WANDB_DISABLE_GIT": "true",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
            # The agent starts its runs with whichever `python` it finds.
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()]),
            "NETRC": str(self._folder / "netrc"),
            **{f"WANDB_{k}DIR": str(self._folder) for k in ("", "CONFIG_", "CACHE_", "DATA_")},
        }

    def script(self, runs):
        """Sets the runs of the next sweep that a client creates."""
        self._script = list(runs)

    def add_sweep(self, config, runs=None):
        """Creates a sweep as wandb.sweep would, and returns its ENTITY/PROJECT/SWEEP."""
        with self._lock:
            name = f"sweep{len(self._sweeps) + 1}"
            self._sweeps[name] = config
            for run in _grid(name, config) if runs is None else runs:
                run.sweep = name
                self._add_run(run)
        return f"{ENTITY}/{PROJECT}/{name}"

    def stop(self, run_id):
        """Has the run's agent stop it at its next heartbeat."""
        self.runs[run_id].stop_when = lambda: True

    def answer(self, path, request):
        with self._lock:
            if path == "/graphql":
                return self._answer_query(request["query"], request.get("variables") or {})
            if match := re.fullmatch(r"/files/[^/]+/[^/]+/([^/]+)/file_stream", path):
                return self._take_stream(self.runs[match[1]], request)
            self.unanswered.append(path)
            return None

    def _add_run(self, run):
        run.name = run.name or f"calm-run-{len(self.runs) + 1}"
        self.runs[run.id] = run
        return run

    def _answer_query(self, query, variables):
        root = re.search(r"{\s*(\w+)", query)[1]
        resolve = getattr(self, "_resolve_" + re.sub("[A-Z]", r"_\g<0>", root).lower(), None)
        if resolve is None:
            self.unanswered.append(query)
            return {"errors": [{"message": f"The stand-in server does not know {root}."}]}
        return {"data": {root: resolve(variables)}}

    def _resolve_viewer(self, _):
        return {
            "id": "viewer",
            "entity": ENTITY,
            "username": ENTITY,
            "name": ENTITY,
            "email": None,
            "admin": False,
            "flags": "{}",
            "deletedAt": None,
            "teams": {"edges": []},
            "apiKeys": {"edges": []},
        }

    def _resolve_server_info(self, _):
        return {"features": []}

    def _resolve_project(self, variables):
        name = variables.get("sweep")
        sweep = name in self._sweeps and {
            "id": name,
            "name": name,
            "state": "RUNNING",
            "config": json.dumps(self._sweeps[name]),  # JSON is YAML
            "runs": {"edges": []},
        }
        return {"sweep": sweep or None, "run": {"stopped": False}}

    def _resolve_upsert_sweep(self, variables):
        import yaml  # comes with wandb

        path = self.add_sweep(yaml.safe_load(variables["config"]), self._script)
        self._script = None
        sweep = {"name": path.split("/")[-1], "project": _project(variables, "projectName")}
        return {"sweep": sweep, "configValidationWarnings": []}

    def _resolve_create_agent(self, variables):
        return {"agent": {"id": variables["sweep"]}}

    def _resolve_agent_heartbeat(self, variables):
        commands = self._commands(variables["id"], json.loads(variables["runState"]))
        return {"agent": {"id": variables["id"]}, "commands": json.dumps(commands)}

    def _commands(self, sweep, going):
        """At most one: an agent would drop a second, or start it beside the first."""
        for run in map(self.runs.get, going):
            if run.stop_when():
                run.state = "killed"
                return [{"type": run.stop_with, "run_id": run.id}]
        if going:
            return []
        for run in self.runs.values():
            if run.sweep == sweep and run.state == "pending":
                run.state = "assigned"
                args = {name: {"value": value} for name, value in run.parameters.items()}
                program = self._sweeps[sweep].get("program")
                return [{"type": "run", "run_id": run.id, "args": args, "program": program}]
        return [{"type": "exit"}]

    def _resolve_upsert_bucket(self, variables):
        run_id = variables.get("name") or variables["id"]
        run = self.runs.get(run_id) or self._add_run(Run(run_id))
        run.name = variables.get("displayName") or run.name
        if run.state in ("pending", "assigned"):
            run.state = "running"
        config = json.loads(variables.get("config") or "{}")
        run.config.update({key: item["value"] for key, item in config.items() if key != "_wandb"})
        run.summary.update(json.loads(variables.get("summaryMetrics") or "{}"))
        bucket = {
            "id": run.id,
            "name": run.id,
            "displayName": run.name,
            "sweepName": run.sweep,
            "project": _project(variables, "project"),
        }
        return {"bucket": bucket, "inserted": True}

    def _resolve_create_run_files(self, variables):
        files = [{"name": name, "uploadUrl": f"{self.url}/upload"} for name in variables["files"]]
        return {"runID": variables["run"], "uploadHeaders": [], "files": files}

    def _take_stream(self, run, request):
        files = request.get("files") or {}
        run.history += map(json.loads, files.get("wandb-history.jsonl", {}).get("content", []))
        for line in files.get("wandb-summary.json", {}).get("content", []):
            run.summary = json.loads(line)
        if request.get("complete"):
            run.exit_code = request.get("exitcode", 0)
            if run.state != "killed":
                run.state = "failed" if run.exit_code else "finished"
        return {"exitcode": None, "limits": {}}


def _project(variables, key):
    entity = variables.get("entityName") or variables.get("entity") or ENTITY
    return {"id": "project", "name": variables.get(key) or PROJECT, "entity": {"name": entity}}


def _grid(sweep, config):
    """Every combination of the parameters' values, where a range gives its two ends."""
    axes = {
        name: spec.get("values") or [spec[key] for key in ("value", "min", "max") if key in spec]
        for name, spec in config.get("parameters", {}).items()
    }
    points = itertools.islice(itertools.product(*axes.values()), config.get("run_cap"))
    return [
        Run(f"{sweep}run{number}", parameters=dict(zip(axes, point, strict=True)))
        for number, point in enumerate(points, 1)
    ]


class _HttpServer(ThreadingHTTPServer):
    def handle_error(self, request, client_address):
        # Clients are killed on purpose, in the middle of whatever they were sending.
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self._read_body()
        try:
            reply = self.server.backend.answer(self.path, json.loads(body))
        except (LookupError, ValueError) as error:
            # Without a refusal, the client would try again for minutes.
            self.server.backend.unanswered.append(f"{self.path}: {error!r}")
            reply = None
        self._reply(400 if reply is None else 200, reply)

    def do_PUT(self):
        self._read_body()
        self._reply(200, {})

    def log_message(self, *_):
        pass

    def _read_body(self):
        size = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(size)
        if len(body) < size:
            raise ConnectionAbortedError
        return gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body

    def _reply(self, status, value):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main(command):
    if not command or command[0].startswith("-"):
        sys.exit(f"Usage: {sys.argv[0]} COMMAND [ARG...]")
    with tempfile.TemporaryDirectory() as folder, WandbServer(folder) as server:
        exit_code = subprocess.call(command, env={**os.environ, **server.environment})
    for run in server.runs.values():
        summary = {key: value for key, value in run.summary.items() if not key.startswith("_")}
        print(f"wandb stand-in: {run.id} {run.name} {run.state} {summary}", file=sys.stderr)
    return exit_code if exit_code >= 0 else 128 - exit_code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
