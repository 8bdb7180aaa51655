run_preset:
  fields:
    preset:
      required: true
      example: morning-video
      selector:
        text:
    params:
      example: '{"caption": "Good morning"}'
      selector:
        object:
    config_entry_id: &box
      selector:
        config_entry:
          integration: hostd

cancel_job:
  fields:
    job_id:
      required: true
      example: "42"
      selector:
        text:
    config_entry_id: *box

hold_memory:
  fields:
    memory: &memory
      required: true
      example: 24GiB
      selector:
        text:
    gpu_memory: &gpu_memory
      example: 12GiB
      selector:
        text:
    duration:
      required: true
      example: "02:00:00"
      selector:
        duration:
    name:
      example: Game night
      selector:
        text:
    config_entry_id: *box

release_hold:
  fields:
    hold_id:
      required: true
      example: 9f3a77c1e2b0
      selector:
        text:
    config_entry_id: *box

check_fit:
  fields:
    memory: *memory
    gpu_memory: *gpu_memory
    config_entry_id: *box
