# hostd's config. Every key is optional, and so is the file. After a change, run `hostd reload`; running jobs carry on.
#
# A size has a unit: G, Gi and GiB are binary, GB is decimal. A duration is like 90s, 10m or 2h.

# Where the TCP API listens, or `off`. Every call needs the token from `hostd token`. It is plain HTTP.
listen: 127.0.0.1:7411

# One address for the models of all the services below, such as 127.0.0.1:8080. It routes a request by its `model`.
gateway: "off"

# Beyond loopback, the gateway's callers need a hostd token.
gateway_token: true

memory:
  # Never granted, so that the box stays responsive. Default: 8GiB, or a fifteenth of a smaller machine.
  # floor: 8GiB

  # A CPU encode may use the floor down to here. Default: 1GiB, or the floor if that is less.
  # critical: 1GiB

# When memory falls toward `critical`, the guard steps in, and at last stops the job or the start that is running away.
# With dry_run it only records what it would do. It may also be off.
guard: "on"

# Whom to tell when a job fails or will be late, a service is down, the guard acts, or the box froze. Try it with `hostd notify test`.
notify:
  # urls: ["ntfy://HOST/TOPIC"]   # Apprise's, such as json://HOST/PATH for a webhook. No reply or log shows them
  # command: [./tell-me.sh]       # it gets the text on standard input, and the title in HOSTD_TITLE

# Past a count, hostd refuses more. Past a size or an age, it drops the oldest.
limits:
  queue: 5000          # unfinished jobs
  leases: 1000         # leases that are open or awaited, besides jobs' own
  listeners: 2000      # callers that follow events or a log, as each waiting `hostd run` does
  log: 64MiB           # one job's or service's log. Its first MiB and its end are kept
  all_logs: 4GiB       # all jobs' and services' logs. The oldest finished jobs' logs go first
  history: 90d         # how long a finished job's record is kept
  history_jobs: 50000  # how many are
  request_body: 100MiB     # one request that a gateway must read, as it does to find the model
  request_bodies: 256MiB   # all those that it holds at once. A request that would pass this waits

# How many may run at once.
slots:
  gpu: 2          # jobs started with --gpu
  nvenc: 3        # about three sessions saturate a GB10's one NVENC engine
  cpu_encode: 2   # encodes on the CPU, fallbacks included

# The program that `hostd ffmpeg` runs.
ffmpeg: ffmpeg

# A server that is not ready after this long is `stuck`, and holds up other work no longer.
start_timeout: 20m

# How long a cancelled job has between SIGTERM and SIGKILL.
stop_timeout: 10s

storage:
  # Limits on hostd's own reads from a mount, or from a folder in one. Give real paths, not links.
  # By default there is no cap, and 16 streams on an SSD, 8 on a NAS and 2 on a spinning disk.
  # mounts: {/mnt/nas: {streams: 8, bandwidth: 80MB/s}}

  # Before GPU work on a GB10, hostd evicts the cache of the models that it knows. Add all those in these folders.
  # model_folders: [~/models]

  # Run this if that does not free enough. With no command, hostd never drops all caches.
  # drop_caches: [sudo, -n, sysctl, vm.drop_caches=3]

# Jobs that a token or a schedule may run: `hostd preset title-card caption=Hello`. Paths start in this file's folder.
presets:
  # title-card:
  #   kind: render                 # or any other kind; the rest is that kind's request
  #   description: A title card    # shown to whoever runs it
  #   params: {caption: text}      # or integer, number, boolean, or {choices: [a, b]}
  #   spec: {output: "~/card-{{now}}.mp4", scenes: [{color: navy, caption: "{{caption}}"}]}

schedules:
  # weekdays:
  #   preset: title-card           # the one to run
  #   cron: "30 6 * * mon-fri"     # as cron reads it, in this box's time zone
  #   params: {caption: Good morning}   # values for its parameters
  #   timezone: Europe/Berlin      # Default: this box's
  #   catch_up: 1h                 # a run that downtime made this late still starts

# hostd finds vLLM, SGLang, TensorRT-LLM, Ollama, llama-server and ComfyUI by itself. List a server to name it, or to say what cannot be seen.
services:
  # coder:
  #   command: [llama-server, -m, ~/models/coder.gguf]
  #   on_demand: true              # a request starts it, and it gives way to other models and to brief jobs
  #   unload_after: 30m            # stop it once it has been idle this long. Default: only to make room
  #   aliases: [gpt-4o]            # more names for it at the gateway
  #   served_as: coder.gguf        # what its server is asked for under those names. Default: its only model
  #   in_gateway: true             # false leaves it out of the top-level gateway
  #
  # speech:
  #   command: [./tts, --port, "{{port}}"]
  #   health: /alive               # for a generic server: it is ready once this gives 2xx. Default: /health, or /v1/models
  #   stop_command: [./tts, --quit]   # run to stop it, before its command gets any signal
  #
  # embed:
  #   compose:                     # its compose service, by which hostd may start and stop it
  #     file: ~/stack/compose.yaml   # or a list of files
  #     service: embed             # its name in that file
  #     project: stack             # Default: compose's own choice
  #
  # pair:
  #   start_command: [./up.sh]     # in place of a command, one that may return before the server is up. It needs stop_command
  #   stop_command: [./down.sh]
  #   url: http://127.0.0.1:8888
  #
  # chat:
  #   kind: vllm                   # or sglang, trtllm, llamacpp, llamacpp-rpc, ollama, comfyui, generic. A launch implies it
  #   url: http://127.0.0.1:8000   # where it answers. A launch implies it, or else hostd picks a port
  #   container: vllm              # the container that it runs in. With no other way, hostd starts and stops it by that
  #   memory: 70GiB                # its share, where its command line does not say
  #   start_peak: 20GiB            # kept on top of the share while it starts. Default for vLLM: a sixth of the pool
  #   start_timeout: 20m           # in place of the one above
  #   model: Qwen/Qwen3-32B        # a path, id or name, if its command line does not say. Read ahead at each start
  #   api_key_file: ~/.vllm-key    # a file with the server's own API key
  #   api_key_env: VLLM_API_KEY    # or the variable in hostd's environment that holds that key
  #
  #   unit: vllm.service           # its systemd unit, by which hostd may start and stop it
  #   unit_scope: system           # or user
  #   command: [vllm, serve, Qwen/Qwen3-32B]   # to run it by: a list of words, which no shell reads. hostd fills in {{port}} and {{share}}
  #   cwd: ~/vllm                  # for the command. Default: your home
  #   env: {HF_HOME: /models}      # added to hostd's own, for the command
  #   autostart: false             # start it with hostd, in this file's order
  #   guard: false                 # true lets the guard also kill it while it serves, or when something else started it
  #   drain_timeout: 10m           # how long a stop waits for its running requests
  #
  #   lend:                        # without this or on_demand, it is never released
  #     by: stop                   # or sleep, which is its own sleep or unload
  #     after_idle: 5m             # it is lent only once it has been idle this long
  #     linger: 2m                 # how long a loan outlasts its last job, in case another follows
  #     max_swaps: 12              # loans in any 24 hours
  #     hours: [23:00-06:30]       # it may be lent then, whatever its forecast says
  #
  #   gateway: 127.0.0.1:8001      # one of its own, which passes its whole API through
  #   gateway_token: true          # beyond loopback, callers need a hostd token
  #   max_wait: 5m                 # a request that waits longer for memory gets a 503. A start or a turn does not count
