"""Starting, lending and stopping the services that the config names."""
