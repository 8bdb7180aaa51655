blueprint:
  name: Tell me when a render falls back
  description: Sends a notification, with the cause, when hostd gives a render to the CPU because the GPU could not take it.
  domain: automation
  homeassistant:
    min_version: 2026.10.0
  input:
    encoder:
      name: Encoder event
      description: The box's event entity named Encoder.
      selector:
        entity:
          filter:
            integration: hostd
            domain: event
    tell:
      name: How to tell you
      description: By default, a notification in Home Assistant. Your own actions can use `title` and `message` in templates.
      default:
        - action: persistent_notification.create
          data:
            title: "{{ title }}"
            # A notification is Markdown, and this text comes from ffmpeg and from jobs' names.
            message: |-
              {{ message | regex_replace('([][<>*_`~&\\\\])', '\\\\\\1') }}
      selector:
        action:

mode: queued
max: 50

triggers:
  - trigger: event.received
    target:
      entity_id: !input encoder
    options:
      event_type: cpu_fallback

conditions:
  - "{{ trigger.to_state.attributes.kind == 'render' }}"

actions:
  - variables:
      title: "{{ trigger.to_state.attributes.name }} fell back to the CPU"
      message: >-
        {% set fallback = trigger.to_state.attributes %}
        Job {{ fallback.job_id }} goes to {{ fallback.encoder or 'the CPU' }}
        ({{ fallback.cause | replace('_', ' ') }}): {{ fallback.detail }}
  - sequence: !input tell
