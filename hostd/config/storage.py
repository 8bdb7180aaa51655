"""The config's `storage`."""

from hostd._validation import Model


class StorageConfig(Model):
    pass
