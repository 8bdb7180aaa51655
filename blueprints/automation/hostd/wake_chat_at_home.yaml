blueprint:
  name: Wake chat when I get home
  description: Wakes or starts a model server as you arrive, so that your first question does not wait for it to load.
  domain: automation
  homeassistant:
    min_version: 2026.10.0
  input:
    people:
      name: Who
      selector:
        entity:
          multiple: true
          filter:
            domain: person
    service:
      name: Service
      description: The service's Awake switch, or its Running switch if it is stopped rather than put to sleep.
      selector:
        entity:
          filter:
            integration: hostd
            domain: switch

max_exceeded: silent

triggers:
  - trigger: state
    entity_id: !input people
    not_from: [home, unknown, unavailable]
    to: home

conditions:
  - condition: state
    entity_id: !input service
    state: "off"

actions:
  - action: switch.turn_on
    target:
      entity_id: !input service
