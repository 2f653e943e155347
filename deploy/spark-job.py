"""What spark-submit starts. It takes the options of `cdi-monitor stream`."""

import sys

from monitor.cli import main

sys.exit(main(["stream", *sys.argv[1:]]))
