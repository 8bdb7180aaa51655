"""Model files: finding and checking them, the memory that they need, and their pages in the cache.

Whatever here touches a file can block for good on a dead NAS, so the daemon leaves that to `hostd.models.reader`.
"""
