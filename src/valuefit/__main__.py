"""`python -m valuefit`"""

import sys

from valuefit.cli.main import main

sys.exit(main())
