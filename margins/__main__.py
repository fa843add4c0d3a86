"""`python -m margins` is the `margins` command."""

import sys

from margins._cli.main import main

sys.exit(main())
