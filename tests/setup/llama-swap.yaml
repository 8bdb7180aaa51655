healthCheckTimeout: 300
globalTTL: 1800

macros:
  server: llama-server --port ${PORT} -c ${context}
  context: 8192

models:
  coder:
    macros: {context: 32768}
    cmd: |
      ${server} \
      # --no-mmap
      -m /models/coder.gguf
    aliases: [gpt-4o]
    filters: {stripParams: temperature}
  speech:
    cmd: docker run --rm --name ${MODEL_ID} -p 127.0.0.1:${PORT}:8000 my-tts
    cmdStop: docker stop ${MODEL_ID}
    checkEndpoint: /alive
    ttl: 90

hooks:
  on_startup:
    preload: [coder]
