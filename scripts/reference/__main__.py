import sys

from scripts.reference import FOLDER, PAGES
from scripts.reference.config import undescribed_keys

for name, page in PAGES.items():
    (FOLDER / name).write_text(page(), encoding="utf-8")
if keys := undescribed_keys():
    print(f"config.yaml has no comment on these keys; add one to each: {', '.join(keys)}", file=sys.stderr)
