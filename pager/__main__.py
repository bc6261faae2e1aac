"""`python -m pager` is the `ctxpager` command."""

import sys

from pager.cli import main

sys.exit(main())
