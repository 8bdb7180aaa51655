"""print_unit.py user|system: prints the unit that `hostd setup` would write, without its slow search for servers."""

import sys

from hostd._paths import StateDir, default_config
from hostd.setup.templates import unit_text

if __name__ == "__main__":
    print(unit_text(default_config(), StateDir.find(), run_as="owner" if sys.argv[1] == "system" else None))
