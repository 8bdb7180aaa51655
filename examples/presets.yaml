# A config with two presets and a schedule, which need no files of yours:
#   hostd serve --config examples/presets.yaml
#   hostd preset title-card caption="Happy birthday" look=night
presets:
  title-card:
    description: A caption on a plain background, saved in your home folder
    kind: render
    params:
      caption: text
      look: {choices: {day: skyblue, night: "#14213d"}, default: day}
      seconds: {type: number, minimum: 1, maximum: 60, default: 4}
    spec:
      output: ~/title-card-{{now}}.mp4
      scenes:
        - color: "{{look}}"
          duration: "{{seconds}}"
          caption: "{{caption}}"

  disk-report:
    description: Log how full the disks are
    kind: command
    params:
      heading: {type: text, default: Disks}
    command: [sh, -c, 'printf "%s\n" "$HOSTD_PARAM_HEADING" && df -h']
    memory: 64MiB
    priority: 2

schedules:
  weekly-report:
    preset: disk-report
    cron: "30 6 * * mon"
    params: {heading: Disks on Monday}
    catch_up: 12h
