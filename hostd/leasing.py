"""The old name of `hostd.client.leasing`, which programs may have imported."""

from hostd.client.leasing import Lease, lease

__all__ = ["Lease", "lease"]
