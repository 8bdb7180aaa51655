# Paste this into a new dashboard's raw configuration editor. It uses only built-in cards.
# Replace `spark` with your box's name, `chat` with a service's, and `morning_video` with a preset's.
views:
  - title: hostd
    icon: mdi:memory
    type: sections
    max_columns: 3
    sections:
      - type: grid
        cards:
          - {type: heading, heading: Memory}
          - {type: tile, entity: sensor.spark_grantable_memory, name: Grantable}
          - {type: tile, entity: sensor.spark_memory_pressure, name: Pressure}
          - type: history-graph
            hours_to_show: 24
            entities:
              - {entity: sensor.spark_available_memory, name: Available}
              - {entity: sensor.spark_grantable_memory, name: Grantable}
              - {entity: sensor.spark_promised_memory, name: Promised}
      - type: grid
        cards:
          - {type: heading, heading: Jobs}
          - {type: tile, entity: sensor.spark_jobs_running, name: Running}
          - {type: tile, entity: sensor.spark_jobs_waiting, name: Waiting}
          - type: entities
            entities:
              - {entity: sensor.spark_wait_reason, type: attribute, attribute: name, name: First in line}
              - {entity: sensor.spark_wait_reason, name: Why}
            visibility:
              - {condition: numeric_state, entity: sensor.spark_jobs_waiting, above: 0}
          - {type: tile, entity: sensor.spark_last_encoder, name: Last encoder}
          - {type: tile, entity: sensor.spark_cpu_fallbacks, name: CPU fallbacks}
          - {type: tile, entity: switch.spark_pause_admissions, name: Pause}
          - {type: tile, entity: button.spark_run_morning_video, name: Morning video, hide_state: true}
      - type: grid
        cards:
          - {type: heading, heading: Chat}
          - {type: tile, entity: sensor.chat_state, name: State}
          - {type: tile, entity: switch.chat_awake, name: Awake}
          - {type: tile, entity: sensor.chat_memory_used, name: Uses}
          - {type: tile, entity: sensor.chat_memory_share, name: Share}
          - {type: heading, heading: GPU}
          - {type: tile, entity: sensor.spark_gpu_0_load, name: Load}
          - {type: tile, entity: sensor.spark_gpu_0_temperature, name: Temperature}
          - {type: tile, entity: sensor.spark_gpu_0_power, name: Power}
