# This project's own reading of the rules. Home Assistant grades only integrations in its core, so the manifest claims no tier.
rules:
  # Bronze
  action-setup: done
  appropriate-polling:
    status: exempt
    comment: The box pushes every update.
  brands:
    status: done
    comment: The icon is in brand/, as for any custom integration.
  common-modules: done
  config-flow: done
  config-flow-test-coverage: done
  dependency-transparency:
    status: todo
    comment: There are no dependencies. Core would want api.py and replies.py published as a library.
  docs-actions: done
  docs-conditions:
    status: exempt
    comment: There are no conditions.
  docs-high-level-description: done
  docs-installation-instructions: done
  docs-removal-instructions: done
  docs-triggers:
    status: exempt
    comment: There are no triggers but those of event entities.
  entity-event-setup: done
  entity-unique-id: done
  has-entity-name: done
  runtime-data: done
  test-before-configure: done
  test-before-setup: done
  unique-config-entry: done

  # Silver
  action-exceptions: done
  config-entry-unloading: done
  docs-configuration-parameters:
    status: exempt
    comment: There are no options.
  docs-installation-parameters: done
  entity-unavailable: done
  integration-owner:
    status: todo
    comment: The manifest names no code owner.
  log-when-unavailable: done
  parallel-updates: done
  reauthentication-flow: done
  test-coverage: done

  # Gold
  devices: done
  diagnostics: done
  discovery: done
  discovery-update-info: done
  docs-data-update: done
  docs-examples: done
  docs-known-limitations: done
  docs-supported-devices: done
  docs-supported-functions: done
  docs-troubleshooting: done
  docs-use-cases: done
  dynamic-devices: done
  entity-category: done
  entity-device-class: done
  entity-disabled-by-default: done
  entity-translations: done
  exception-translations:
    status: done
    comment: Where hostd gives a cause, that part stays in English.
  icon-translations: done
  reconfiguration-flow: done
  repair-issues:
    status: exempt
    comment: All that can be repaired from Home Assistant is a token or an address, and each has its flow.
  stale-devices:
    status: done
    comment: A service that is gone may come back, so the user deletes it.

  # Platinum
  async-dependency: done
  inject-websession: done
  strict-typing: done
