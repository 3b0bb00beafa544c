"""Starts engines in processes of their own, which worker.py serves, and times them in turns."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from workloads import Arrays

BURSTS = 5
# Long enough for one engine's idle threads to stop spinning before the next one's turn.
SETTLE_SECONDS = 0.1


class Worker:
    def __init__(self, engine: str, process: subprocess.Popen[str], result: Path) -> None:
        self.engine, self.process = engine, process
        self.first_seconds = float(self.ask(None))
        self.output = np.load(result).astype(np.float32)
        self.times: list[float] = []
        self.peak_mib = 0.0

    def ask(self, question: str | None) -> str:
        assert self.process.stdin is not None and self.process.stdout is not None
        if question is not None:
            print(question, file=self.process.stdin, flush=True)
        if answer := str(self.process.stdout.readline()):
            return answer
        raise subprocess.CalledProcessError(self.process.wait(), self.process.args)

    def finish(self) -> None:
        self.peak_mib = int(self.ask("")) / 2**20

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)


class Workers(ExitStack):
    """Those of one case. `module` has their engines."""

    def __init__(self, module: str, inputs: Arrays, threads: int, build: Path) -> None:
        super().__init__()
        self.module, self.threads, self.build = module, threads, build
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory()))
        np.savez(self.scratch / "inputs.npz", allow_pickle=False, **inputs)

    def start(
        self,
        python: Path | str,
        engine: str,
        model: Path,
        launcher: str | None = None,
        variables: dict[str, str] | None = None,
    ) -> Worker:
        """`launcher` is a module that runs the worker's module, and `variables` join its environment.

        The engine is started twice and the second one kept, so that no first result includes reading the
        model or a library from the disk. That would count against whichever engine came first.
        """
        modules = ["-m", launcher, "-m", self.module] if launcher else ["-m", self.module]
        search_path = {"PYTHONPATH": f"{self.build / 'python'}:{Path(__file__).parents[1]}"}
        files = [self.scratch / "inputs.npz", self.scratch / "result.npy"]
        command = [python, "-B", *modules, engine, model, str(self.threads), *files]
        environment = {**os.environ, **search_path, **(variables or {})}
        subprocess.run(command, input=b"\n", stdout=subprocess.DEVNULL, env=environment, check=True)
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
        )
        return Worker(engine, self.enter_context(process), files[1])

    def time_in_turns(self, workers: list[Worker], seconds: float) -> None:
        for _ in range(BURSTS):
            for worker in workers:
                time.sleep(0 if self.threads == 1 else SETTLE_SECONDS)
                worker.times += json.loads(worker.ask(str(seconds / BURSTS / len(workers))))
        for worker in workers:
            worker.finish()
