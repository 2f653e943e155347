"""Every benchmark of speed and size, or those named: `python -m benchmarks [NAME]...`"""

import subprocess
import sys

NAMES = ("kafka", "replay", "mmd", "daemon", "sizes", "calls", "soak")

for name in sys.argv[1:] or NAMES:
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
