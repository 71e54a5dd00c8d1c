import sys

from harness_runner.cli import main

sys.exit(main())
