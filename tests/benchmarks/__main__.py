"""Run every benchmark, each in its own process: python -m tests.benchmarks [NAME ...]."""

import pkgutil
import subprocess
import sys
from pathlib import Path

found = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
failed = False
for name in sys.argv[1:] or [name for name in found if name not in ("__main__", "harness")]:
    print(f"\n## {name}\n", flush=True)
    failed |= subprocess.run([sys.executable, "-m", f"tests.benchmarks.{name}"]).returncode != 0
sys.exit(failed)
