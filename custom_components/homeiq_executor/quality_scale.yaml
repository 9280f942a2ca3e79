# Our own reading of Home Assistant's quality scale. Home Assistant grades no custom integration, so
# the manifest claims no level. The docs are docs/integration.md.
rules:
  # Bronze
  action-setup: done
  appropriate-polling: done
  brands:
    status: done
    comment: The icon is in the folder `brand`.
  common-modules: done
  config-flow: done
  config-flow-test-coverage: done
  dependency-transparency:
    status: exempt
    comment: It needs no library beyond Home Assistant's own.
  docs-actions: done
  docs-conditions:
    status: exempt
    comment: It provides no condition.
  docs-high-level-description: done
  docs-installation-instructions: done
  docs-removal-instructions: done
  docs-triggers:
    status: exempt
    comment: It provides no trigger.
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
    comment: It has no options.
  docs-installation-parameters: done
  entity-unavailable: done
  integration-owner:
    status: todo
    comment: The manifest names no code owner.
  log-when-unavailable: done
  parallel-updates: done
  reauthentication-flow: done
  test-coverage:
    status: done
    comment: The tests run in a real Home Assistant. CI does not measure their coverage.

  # Gold
  devices: done
  diagnostics: done
  discovery:
    status: exempt
    comment: The service does not announce itself, and by default listens on loopback alone.
  discovery-update-info:
    status: exempt
    comment: There is no discovery.
  docs-data-update: done
  docs-examples: done
  docs-known-limitations: done
  docs-supported-devices:
    status: exempt
    comment: It connects to a service, and to no device.
  docs-supported-functions: done
  docs-troubleshooting: done
  docs-use-cases: done
  dynamic-devices:
    status: exempt
    comment: There is one device. A new program's entities are added to it with no reload.
  entity-category: done
  entity-device-class: done
  entity-disabled-by-default:
    status: exempt
    comment: No entity is noisy or rarely wanted. Images and trigger sensors exist only where they apply.
  entity-translations: done
  exception-translations:
    status: done
    comment: The cause that a message quotes is the service's own, in English.
  icon-translations: done
  reconfiguration-flow: done
  repair-issues: done
  stale-devices:
    status: exempt
    comment: There is one device. A Repair deletes the entities of programs that are gone.
